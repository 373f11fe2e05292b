package mqtt

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// retain has the publisher set a topic's retained value, and returns once that is stored.
func (f *specCase) retain(topic string, qos byte, payload string) {
	f.Helper()
	f.publisher().Publish(&packets.Publish{Topic: topic, QoS: qos, Retain: true, Payload: []byte(payload)})
	if qos == 0 { // It has no answer.
		rig.Eventually(f, topic+" has its value", func() bool { return strings.Join(f.a.Bodies(f.admin(), "topic:"+topic, ""), "") == payload })
	}
}

func TestRetainedMessages(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("a new subscription gets the last one after SUBACK, with the lower QoS", func(f *specCase) {
			for published := range byte(3) {
				for subscribed := range byte(3) {
					topic := fmt.Sprint(f.topic, "/", published, subscribed)
					f.retain(topic, 1, "replaced")
					f.retain(topic, published, "value")
					f.publisher().PublishText(topic, 1, "not retained")
					c := f.clean("door")
					c.Send(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: topic, QoS: subscribed}}})
					if first, isAnswer := rig.Must(c.TryRead()).(*packets.Suback); !isAnswer {
						f.Fatalf("%v comes before SUBACK", first)
					}
					f.expectFlags(c.Expect("value"), min(published, subscribed), true)
					f.expectNoMore(c, topic)
				}
			}
		})
		s.both("a wildcard gets those of all its topics", func(f *specCase) {
			payloads := numberedPayloads(600)
			var messages []*packets.Publish
			for i, payload := range payloads {
				messages = append(messages, &packets.Publish{Topic: f.topic + "/" + payload, QoS: byte(i % 2), Retain: true, Payload: []byte(payload)})
			}
			f.publishAtOnce(f.publisher(), messages...)
			rig.Eventually(f, "all are stored", func() bool { return len(f.a.Browse(f.admin(), "topic:"+f.topic+"/*", "")) == len(payloads) })
			f.retain(f.topic+"/deeper/x", 1, "unmatched")
			for qos := range byte(2) {
				c := f.subscriber("door", f.topic+"/+", qos)
				for payload, m := range f.expectInAnyOrder(c, payloads...) {
					if !m.Retain || m.Topic != f.topic+"/"+payload {
						f.Fatalf("it was sent %v", m)
					}
				}
				f.expectNoMore(c, f.topic+"/0")
			}
		})
		s.both("an empty one is delivered, and clears the value", func(f *specCase) {
			for qos := range byte(3) {
				f.retain(f.topic, 1, "value")
				present := f.subscriber("present", f.topic, 2)
				present.Expect("value")
				f.retain(f.topic, qos, "")
				f.expectFlags(present.Expect(""), qos, false)
				f.expectNoMore(f.subscriber("later", f.topic, 2), f.topic)
			}
		})
		s.both("subscribing again gets it again, and resuming does not", func(f *specCase) {
			for qos := range byte(2) {
				topic := fmt.Sprint(f.topic, "/", qos)
				f.retain(topic, qos, "value")
				c := f.persistent(topic)
				for range 2 {
					c.Subscribe(topic, 1)
					f.expectFlags(c.Expect("value"), qos, true)
				}
				c.Disconnect()
				f.expectNoMore(f.resumed(topic), topic)
			}
		})
		s.both("an unacknowledged one comes again with its flag", func(f *specCase) {
			f.retain(f.topic, 1, "value")
			c := f.persistent("door")
			c.Subscribe(f.topic, 1)
			c.Receive()
			f.expectFlags(f.resumed("door").Expect("value"), 1, true)
		})
		s.both("one with QoS 0 is not queued for a session that is away", func(f *specCase) {
			f.leaveSession("door", f.topic, 1)
			f.retain(f.topic, 0, "value")
			f.expectNoMore(f.resumed("door"), f.topic)
		})
		s.v5("retain handling says when it is sent", func(f *specCase) {
			for qos := range byte(2) {
				f.retain(f.topic, qos, "value")
				for handling, sent := range [][2]bool{{true, true}, {true, false}, {false, false}} {
					c := f.clean("door")
					for _, isSent := range sent {
						f.subscribeWith(c, 7, packets.SubOptions{Topic: f.topic, QoS: 1, RetainHandling: byte(handling)})
						if isSent {
							f.expectIdentifier(c.Expect("value"), 7)
						}
						f.expectNoMore(c, f.topic)
					}
				}
			}
		})
		s.v5("retain as published keeps the flag of a live message", func(f *specCase) {
			for subscribed := range byte(2) {
				c := f.clean("door")
				f.subscribeWith(c, 0, packets.SubOptions{Topic: f.topic, QoS: subscribed, RetainAsPublished: true, RetainHandling: 2})
				for qos := range byte(2) {
					for _, payload := range []string{"value", ""} {
						f.retain(f.topic, qos, payload)
						f.expectFlags(c.Expect(payload), min(qos, subscribed), true)
					}
					f.publish(qos, "plain")
					f.expectFlags(c.Expect("plain"), min(qos, subscribed), false)
				}
			}
		})
		s.v5("a subscription that overlaps an older one gets it once", func(f *specCase) {
			c := f.clean("door")
			f.subscribeWith(c, 1, packets.SubOptions{Topic: f.topic + "/#", QoS: 2})
			f.retain(f.topic, 2, "value")
			c.Expect("value")
			for qos := range byte(2) {
				f.subscribeWith(c, 2, packets.SubOptions{Topic: f.topic, QoS: qos})
				if m := c.Expect("value"); !m.Retain || m.QoS < qos {
					f.Errorf("it was sent %v", m)
				}
				f.expectNoMore(c, f.topic)
			}
		})
		s.both("messages with QoS 0 keep their order, retained or not", func(f *specCase) {
			subscribers := []*mqttrig.Client{f.subscriber("low", f.topic, 0), f.subscriber("high", f.topic, 1)}
			payloads := numberedPayloads(40)
			for range 5 {
				for i, m := range messagesLike(packets.Publish{Topic: f.topic}, payloads...) {
					m.Retain = i%10 == 3
					f.publisher().Send(m)
					if i%2 == 0 {
						f.publisher().Ping() // This spreads the messages over the time that a value takes to be stored.
					}
				}
				for _, c := range subscribers {
					c.Expect(payloads...)
				}
			}
		})
		s.both("a client that sets one with QoS 0 and then subscribes gets it", func(f *specCase) {
			c := f.clean("door")
			for i := range 10 {
				topic := fmt.Sprint(f.topic, "/", i)
				c.Send(
					&packets.Publish{Topic: topic, Retain: true, Payload: []byte(topic)},
					&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: topic, QoS: byte(i % 2)}}},
				)
				f.expectFlags(c.Expect(topic), 0, true)
			}
		})
		s.both("one with QoS 0 is stored although its publisher leaves at once", func(f *specCase) {
			for i := range 8 { // In a cluster, the topics are in several partitions.
				topic := fmt.Sprint(f.topic, "/", i)
				c := f.clean(topic)
				c.Send(&packets.Publish{Topic: topic, Retain: true, Payload: []byte("value")}, new(packets.Disconnect))
				c.Conn.Close()
				rig.Eventually(f, topic+" has its value", func() bool { return len(f.a.Browse(f.admin(), "topic:"+topic, "")) == 1 })
			}
		})
		s.both("a subscriber that joins a changing topic never goes back to an older value", func(f *specCase) {
			const changes = 40
			for round := range byte(8) {
				topic, published, subscribed := fmt.Sprint(f.topic, "/", round), round%2, round/2%2
				f.retain(topic, published, "0")
				c := f.clean("door")
				for i := 1; i <= changes; i++ {
					f.publisher().Send(&packets.Publish{Topic: topic, QoS: published, PacketID: uint16(i), Retain: true, Payload: []byte(strconv.Itoa(i))})
					if i == changes/2 {
						c.Send(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: topic, QoS: subscribed}}})
					}
				}
				for range changes * published {
					mqttrig.Await[*packets.Puback](f.publisher())
				}
				last := 0
				for m := c.Receive(); string(m.Payload) != "marker"; m = c.Receive() {
					value := rig.Must(strconv.Atoi(string(m.Payload)))
					if value < last {
						f.Fatalf("published with QoS %d and subscribed with %d, %d follows %d", published, subscribed, value, last)
					}
					if value == changes && last != changes {
						f.publisher().PublishText(topic, published, "marker")
					}
					last = value
				}
			}
		})
		s.both("Agents and MQTT clients share the values", func(f *specCase) {
			f.a.Send(f.admin(), "topic:"+f.topic, &agent.Message{Body: []byte("from Go"), Retain: true})
			f.expectFlags(f.subscriber("door", f.topic, 2).Expect("from Go"), 1, true)
			f.retain(f.topic, 0, "from MQTT")
			if m := f.a.Expect(f.a.Subscribe(f.admin(), "topic:"+f.topic, agent.SubscribeOptions{Retained: true}), "from MQTT"); !m.Retained {
				f.Errorf("the Agent gets %+v", m)
			}
		})
	})
}
