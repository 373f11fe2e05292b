package mqtt

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestQualityOfService(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("a subscriber gets the lower of the two, once", func(f *specCase) {
			for subscribed := range byte(3) {
				c := f.subscriber("door", f.topic, subscribed)
				for published := range byte(3) {
					f.publish(published, "first", "second")
					f.expectFlags(c.Expect("first", "second"), min(published, subscribed), false)
				}
				c.Disconnect()
			}
		})
		s.both("messages with one QoS keep their order", func(f *specCase) {
			payloads := numberedPayloads(150)
			for qos := range byte(3) {
				topic := fmt.Sprint(f.topic, "/", qos)
				subscribers := []*mqttrig.Client{f.subscriber("low", topic, 0), f.subscriber("high", topic, 2)}
				f.publishAtOnce(f.persistent(fmt.Sprint("sender", qos)), messagesLike(packets.Publish{Topic: topic, QoS: qos}, payloads...)...)
				for _, c := range subscribers {
					got := make([]string, len(payloads))
					for i := range got {
						got[i] = string(c.Receive().Payload)
					}
					if !slices.Equal(got, payloads) {
						f.Errorf("with QoS %d, the order is %q", qos, got)
					}
				}
			}
		})
		s.both("answers keep their order across topics", func(f *specCase) {
			f.subscriber("door", f.topic+"/#", 2)
			var messages []*packets.Publish
			for i := range 100 {
				messages = append(messages, &packets.Publish{Topic: fmt.Sprint(f.topic, "/", i), QoS: byte(1 + i%2), Retain: i%3 == 0})
			}
			f.publishAtOnce(f.persistent("sender"), messages...)
		})
		s.both("a payload may be empty, binary or as large as the limit", func(f *specCase) {
			c := f.subscriber("door", f.topic, 2)
			for qos := range byte(3) {
				for _, payload := range []string{"", "\x00\xff\xc3", strings.Repeat("x", f.a.Settings.Gateway.MaxBody)} {
					f.publish(qos, payload)
					c.Expect(payload)
				}
			}
		})
		s.both("a repeated message with QoS 2 is delivered once", func(f *specCase) {
			c := f.subscriber("door", f.topic, 2)
			for _, sender := range []*mqttrig.Client{f.clean("clean"), f.persistent("persistent")} {
				m := packets.Publish{Topic: f.topic, QoS: 2, PacketID: 7, Payload: []byte("once")}
				again := m
				again.Duplicate = true
				sender.Send(&m, &again)
				mqttrig.Await[*packets.Pubrec](sender)
				mqttrig.Await[*packets.Pubrec](sender)
				sender.Publish(&again)
				sender.Publish(&packets.Publish{Topic: f.topic, QoS: 2, PacketID: 7, Payload: []byte("next")})
				c.Expect("once", "next")
			}
		})
		s.both("a released packet id is free on the next connection", func(f *specCase) {
			c := f.subscriber("door", f.topic, 2)
			f.persistent("sender").Publish(&packets.Publish{Topic: f.topic, QoS: 2, PacketID: 7, Payload: []byte("first")})
			f.resumed("sender").Publish(&packets.Publish{Topic: f.topic, QoS: 2, PacketID: 7, Payload: []byte("second")})
			c.Expect("first", "second")
		})
		s.both("a clean start frees an unreleased packet id", func(f *specCase) {
			c := f.subscriber("door", f.topic, 2)
			sender := f.persistent("sender")
			sender.Send(&packets.Publish{Topic: f.topic, QoS: 2, PacketID: 7, Payload: []byte("first")})
			mqttrig.Await[*packets.Pubrec](sender)
			f.clean("sender", withSessionExpiry(60)).Publish(&packets.Publish{Topic: f.topic, QoS: 2, PacketID: 7, Payload: []byte("second")})
			c.Expect("first", "second")
		})
		s.both("a repeated message with QoS 1 is a new one, without the flag DUP", func(f *specCase) {
			c := f.subscriber("door", f.topic, 1)
			for range 2 {
				f.publisher().Publish(&packets.Publish{Topic: f.topic, QoS: 1, PacketID: 7, Duplicate: true, Payload: []byte("again")})
				if m := c.Expect("again"); m.Duplicate {
					f.Error("the publisher's flag has been passed on")
				}
			}
		})
		s.both("an unknown PUBREL is completed", func(f *specCase) {
			for _, c := range []*mqttrig.Client{f.clean("clean"), f.persistent("persistent")} {
				c.Send(&packets.Pubrel{PacketID: 9})
				if answer := mqttrig.Await[*packets.Pubcomp](c); answer.PacketID != 9 || answer.ReasonCode != f.byVersion(0, 0x92) {
					f.Errorf("the answer is %v", answer)
				}
			}
		})
		s.v5("a message that the subscriber declines does not come again", func(f *specCase) {
			c := f.persistent("door", withReceiveMaximum(1))
			c.Subscribe(f.topic, 2)
			f.publish(1, "one")
			f.publish(2, "two")
			c.Send(&packets.Puback{PacketID: c.Receive().PacketID, ReasonCode: 0x80})
			c.Send(&packets.Pubrec{PacketID: c.Receive().PacketID, ReasonCode: 0x80})
			f.expectNoMore(c, f.topic)
			c.Disconnect()
			f.expectNoMore(f.resumed("door"), f.topic)
		})
		s.both("acknowledgements may come in any order", func(f *specCase) {
			c := f.persistent("door")
			c.Subscribe(f.topic, 1)
			f.publish(1, "1", "2", "3")
			sent := []*packets.Publish{c.Receive(), c.Receive(), c.Receive()}
			c.Acknowledge(sent[1])
			c.Disconnect()
			f.publish(1, "4")
			f.resumed("door").Expect("1", "3", "4")
		})
		s.both("a message is delivered however many connections leave it unacknowledged", func(f *specCase) {
			f.leaveSession("door", f.topic, 1)
			f.publish(1, "held")
			for range f.a.Settings.Queues.Tries + 2 {
				c := f.resumed("door")
				c.Receive()
				f.cut(c)
			}
			f.resumed("door").Expect("held")
		})
	})
}

// expectSilence checks that the gateway writes nothing before its answer to a SUBSCRIBE. That has been through the client's queues.
func (f *specCase) expectSilence(c *mqttrig.Client) {
	f.Helper()
	c.Send(&packets.Subscribe{PacketID: c.NextID(), Subscriptions: []packets.SubOptions{{Topic: f.topic + "-unused", QoS: 1}}}, new(packets.Pingreq))
	for range 2 {
		p, err := c.TryRead()
		rig.Check(f, err)
		if m, isMessage := p.(*packets.Publish); isMessage {
			f.Fatalf("it was sent %q, want nothing", m.Payload)
		}
	}
}

func TestReceiveMaximum(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.v5("each acknowledgement makes room for one message", func(f *specCase) {
			c := f.clean("door", withReceiveMaximum(2))
			c.Subscribe(f.topic, 1)
			f.publish(1, "1", "2", "3", "4")
			first := c.Receive()
			c.Receive()
			f.expectSilence(c)
			c.Acknowledge(first)
			third := c.Receive()
			f.expectSilence(c)
			c.Acknowledge(third)
			c.Expect("4")
		})
		s.v5("a message with QoS 2 counts until PUBCOMP, and one with QoS 0 never", func(f *specCase) {
			c := f.clean("door", withReceiveMaximum(1))
			c.Subscribe(f.topic, 2)
			f.publish(2, "1", "2")
			id := c.Receive().PacketID
			c.Send(&packets.Pubrec{PacketID: id})
			mqttrig.Await[*packets.Pubrel](c)
			f.expectSilence(c)
			f.publish(0, "live")
			c.Expect("live")
			c.Send(&packets.Pubcomp{PacketID: id})
			c.Expect("2")
		})
		s.v5("it covers the session, its shared subscriptions and its inbox together", func(f *specCase) {
			c := f.clean("door", withReceiveMaximum(1))
			for _, filter := range []string{f.topic, "$share/group/" + f.topic, inboxFilter} {
				c.Subscribe(filter, 1)
			}
			f.publish(1, "copy")
			f.a.SendText(f.admin(), f.instance("door"), "mail")
			for range 3 {
				m := c.Receive()
				f.expectSilence(c)
				c.Acknowledge(m)
			}
		})
		s.v5("a lower one holds for what is delivered again", func(f *specCase) {
			c := f.persistent("door")
			c.Subscribe(f.topic, 2)
			f.publish(1, "1", "2")
			f.publish(2, "3", "4")
			sent := []*packets.Publish{c.Receive(), c.Receive(), c.Receive(), c.Receive()}
			c = f.resumed("door", withReceiveMaximum(1))
			for _, before := range sent {
				m := c.Receive()
				if m.PacketID != before.PacketID || !bytes.Equal(m.Payload, before.Payload) {
					f.Fatalf("%v comes again as %v", before, m)
				}
				f.expectSilence(c)
				c.Acknowledge(m)
			}
			f.expectNoMore(c, f.topic)
		})
		s.v5("it holds up no PUBREL", func(f *specCase) {
			c := f.persistent("door")
			c.Subscribe(f.topic, 2)
			f.publish(2, "unconfirmed", "confirmed")
			c.Receive()
			c.Send(&packets.Pubrec{PacketID: c.Receive().PacketID})
			mqttrig.Await[*packets.Pubrel](c)
			mqttrig.Await[*packets.Pubrel](f.resumed("door", withReceiveMaximum(1)))
		})
		s.v5("a large message does not stall a small one", func(f *specCase) {
			c := f.clean("door", withReceiveMaximum(1))
			c.Subscribe(f.topic, 1)
			large := strings.Repeat("x", 200<<10)
			f.publish(1, large, "small", large)
			c.Expect(large, "small", large)
		})
		s.v311("the gateway sends 1024 messages ahead", func(f *specCase) {
			c := f.subscriber("door", f.topic, 1)
			f.publishAtOnce(f.publisher(), messagesLike(packets.Publish{Topic: f.topic, QoS: 1}, numberedPayloads(1500)...)...)
			ids := make(map[uint16]bool)
			for range 1024 {
				ids[c.Receive().PacketID] = true
			}
			if len(ids) != 1024 || ids[0] {
				f.Errorf("the messages have %d packet ids", len(ids))
			}
			f.expectSilence(c)
		})
		s.v5("a publisher may use the gateway's again and again", func(f *specCase) {
			for _, qos := range []byte{1, 2, 1} {
				f.publishAtOnce(f.publisher(), messagesLike(packets.Publish{Topic: f.topic, QoS: qos}, numberedPayloads(1024)...)...)
			}
		})
		s.v5("a publisher that exceeds the gateway's is closed", func(f *specCase) {
			var all []packets.Packet
			for id := range uint16(1025) {
				all = append(all, &packets.Publish{Topic: f.topic, QoS: 2, PacketID: id + 1})
			}
			f.publisher().Send(all...)
			f.expectEnd(f.publisher(), 0x93, "receive maximum")
		})
	})
}
