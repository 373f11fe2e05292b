package mqtt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

func withMaximumPacketSize(size uint32) connectChange {
	return func(c *packets.Connect) { c.Properties.MaximumPacketSize = &size }
}

func withTopicAliases(count uint16) connectChange {
	return func(c *packets.Connect) { c.Properties.TopicAliasMaximum = &count }
}

func TestTopicAliases(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		aliased := func(topic string, alias uint16, qos byte) *packets.Publish {
			return &packets.Publish{Topic: topic, QoS: qos, Payload: []byte("message"), Properties: &packets.Properties{TopicAlias: &alias}}
		}
		s.v5("a publisher defines, uses and redefines them, and the subscriber sees none", func(f *specCase) {
			c := f.subscriber("door", f.topic+"/+", 2)
			for qos := range byte(3) {
				for _, step := range []struct {
					alias        uint16
					given, meant string
				}{{1, "/a", "/a"}, {64, "/b", "/b"}, {1, "", "/a"}, {64, "", "/b"}, {1, "/c", "/c"}, {1, "", "/c"}} {
					m := aliased("", step.alias, qos)
					if step.given != "" {
						m.Topic = f.topic + step.given
					}
					f.publisher().Publish(m)
					if got := c.Expect("message"); got.Topic != f.topic+step.meant || got.Properties.TopicAlias != nil {
						f.Errorf("%+v arrives as %v", step, got)
					}
				}
			}
		})
		s.v5("a publisher's end with its connection", func(f *specCase) {
			f.persistent("door").Publish(aliased(f.topic, 1, 1))
			c := f.resumed("door")
			c.Send(aliased("", 1, 0))
			f.expectEnd(c, 0x82, "stands for nothing")
		})
		s.v5("the gateway uses as many as the subscriber allows", func(f *specCase) {
			c := f.clean("door", withTopicAliases(2))
			c.Subscribe(f.topic+"/+", 1)
			topics := make(map[uint16]string)
			var shortened int
			for i := range 12 {
				topic := fmt.Sprint(f.topic, "/", i%3)
				f.publisher().PublishText(topic, byte(i%2), "message")
				m := c.Expect("message")
				if alias := m.Properties.TopicAlias; alias != nil {
					if m.Topic == "" {
						shortened++
					}
					m.Topic = cmp.Or(m.Topic, topics[*alias])
					topics[*alias] = m.Topic
				}
				if m.Topic != topic {
					f.Fatalf("a message to %s arrives as %v", topic, m)
				}
			}
			if !slices.Equal(slices.Sorted(maps.Keys(topics)), []uint16{1, 2}) || shortened == 0 {
				f.Errorf("the aliases are %v, and have shortened %d messages", topics, shortened)
			}
		})
		s.v5("a message that comes again has its topic", func(f *specCase) {
			c := f.persistent("door", withTopicAliases(2))
			c.Subscribe(f.topic, 1)
			f.publish(1, "defines", "uses")
			c.Expect("defines")
			c.Receive()
			c.Disconnect()
			if m := f.resumed("door", withTopicAliases(2)).Expect("uses"); m.Topic != f.topic {
				f.Errorf("it comes again as %v", m)
			}
		})
	})
}

func TestMaximumPacketSize(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		const limit = 100
		large := strings.Repeat("x", limit)
		s.v5("a message of one byte more is left out and counted", func(f *specCase) {
			awaitTooLarge := f.watchMetric("mooring_mqtt_too_large_total")
			c := f.persistent("door", withMaximumPacketSize(limit), withReceiveMaximum(1))
			c.Subscribe(f.topic, 2)
			for qos := range byte(3) {
				fits := large[len("\x30\x00\x00\x00\x00")+len(f.topic)+2*int(min(qos, 1)):]
				f.publish(qos, fits+"x", fits)
				c.Expect(fits)
			}
			awaitTooLarge(3)
			c.Disconnect()
			f.expectNoMore(f.resumed("door"), f.topic)
			f.a.ExpectStored(f.admin(), "queue:dead-letters")
		})
		s.v5("one from a mailbox or a shared subscription becomes a dead letter", func(f *specCase) {
			dead := f.a.Subscribe(f.admin(), "queue:dead-letters", agent.SubscribeOptions{})
			c := f.clean("door", withMaximumPacketSize(limit), withReceiveMaximum(1))
			c.Subscribe(inboxFilter, 1)
			c.Subscribe("$share/group/"+f.topic, 2)
			for _, send := range []func(){
				func() { f.a.SendText(f.admin(), f.instance("door"), large, "small") },
				func() { f.publish(1, large, "small") },
				func() { f.publish(2, large, "small") },
			} {
				send()
				c.Expect("small")
				if m := f.a.Expect(dead, large); !strings.Contains(m.DeadLetter.Reason, "at most 100") {
					f.Errorf("the dead letter has %+v", m.DeadLetter)
				}
			}
		})
		s.v5("a request that is too large fails at once", func(f *specCase) {
			f.clean("door", withMaximumPacketSize(limit)).Subscribe(inboxFilter, 1)
			_, err := f.admin().Request(f.a.Ctx, f.instance("door"), agent.Text(large))
			f.a.ExpectErrorText(err, "at most 100")
		})
		s.v5("an answer leaves out a text that would not fit", func(f *specCase) {
			c := f.clean("door", withMaximumPacketSize(30))
			if answer := c.SubscribeWith(nil, packets.SubOptions{Topic: "a*"}); answer.Reasons[0] != 0x8f || answer.Properties.ReasonString != "" {
				f.Errorf("the answer is %v", answer)
			}
			c.Send(&packets.Publish{Topic: "a*"})
			if end := c.AwaitEnd(); end == nil || end.ReasonCode != 0x90 || end.Properties.ReasonString != "" {
				f.Errorf("the end is %v", end)
			}
		})
		s.both("a payload over the gateway's limit is refused", func(f *specCase) {
			payload := make([]byte, f.b.Settings.Gateway.MaxBody+1)
			for qos := range byte(3) {
				f.expectPublishRefused(f.clean("door"), packets.Publish{Topic: f.topic, QoS: qos, Payload: payload}, 0x97, "gateway.max-body")
			}
		})
	}, func(s *server.Settings) { s.Gateway.MaxBody = 1000 })
}
