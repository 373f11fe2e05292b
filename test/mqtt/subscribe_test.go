package mqtt

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
)

// subscribeWith makes one subscription with options, and with an identifier unless that is 0.
func (f *specCase) subscribeWith(c *mqttrig.Client, identifier int, options packets.SubOptions) {
	f.Helper()
	properties := new(packets.Properties)
	if identifier != 0 {
		properties.SubscriptionIdentifier = &identifier
	}
	if answer := c.SubscribeWith(properties, options); !bytes.Equal(answer.Reasons, []byte{options.QoS}) {
		f.Fatalf("subscribing with %+v gives %v", options, answer)
	}
}

func (f *specCase) expectIdentifier(m *packets.Publish, want int) {
	f.Helper()
	if got := *cmp.Or(m.Properties.SubscriptionIdentifier, new(0)); got != want {
		f.Errorf("%q has the subscription identifier %d, want %d", m.Payload, got, want)
	}
}

// publishDuring has the publisher send payloads with QoS 0 or 1, half of them just before a change and half after it.
func (f *specCase) publishDuring(qos byte, payloads []string, change func()) {
	f.Helper()
	for i, m := range messagesLike(packets.Publish{Topic: f.topic, QoS: qos}, payloads...) {
		m.PacketID = f.publisher().NextID()
		f.publisher().Send(m)
		if i == len(payloads)/2 {
			change()
		}
	}
	for range len(payloads) * int(qos) {
		mqttrig.Await[*packets.Puback](f.publisher())
	}
}

// expectAtLeastOnce is expectInAnyOrder that lets any payload come again, also one from before.
func (f *specCase) expectAtLeastOnce(c *mqttrig.Client, payloads ...string) {
	f.Helper()
	for missing := slices.Clone(payloads); len(missing) > 0; {
		m, err := mqttrig.TryAwait[*packets.Publish](c)
		if err != nil {
			f.Fatalf("waiting for %.200q: %v", missing, err)
		}
		missing = slices.DeleteFunc(missing, func(payload string) bool { return payload == string(m.Payload) })
		c.Acknowledge(m)
	}
}

// A recordingConn keeps the bytes that are read from it.
type recordingConn struct {
	net.Conn
	read bytes.Buffer
}

func (c *recordingConn) Read(b []byte) (int, error) { return io.TeeReader(c.Conn, &c.read).Read(b) }

func TestSubscribing(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("SUBACK has a code for each filter, in order", func(f *specCase) {
			awaitRefused := f.watchMetric(`mooring_mqtt_refused_total{packet="subscribe"}`)
			c := f.clean("door")
			c.Send(&packets.Subscribe{PacketID: 700, Subscriptions: []packets.SubOptions{
				{Topic: f.topic + "/a", QoS: 2}, {Topic: "a*"}, {Topic: f.topic + "/b"}, {Topic: inboxFilter, QoS: 2}, {Topic: f.topic, QoS: 1},
			}})
			answer := mqttrig.Await[*packets.Suback](c)
			if want := []byte{2, f.byVersion(0x80, 0x8f), 0, 1, 1}; answer.PacketID != 700 || !bytes.Equal(answer.Reasons, want) {
				f.Errorf("the answer is %v, want the codes %x", answer, want)
			}
			awaitRefused(1)
			f.expectNoMore(c, f.topic)
		})
		s.both("the last of two equal filters in one packet counts", func(f *specCase) {
			for _, order := range [][2]byte{{0, 2}, {2, 0}} {
				c := f.clean("door")
				c.SubscribeWith(nil, packets.SubOptions{Topic: f.topic, QoS: order[0]}, packets.SubOptions{Topic: f.topic, QoS: order[1]})
				f.publish(2, "first", "second")
				f.expectFlags(c.Expect("first", "second"), order[1], false)
			}
		})
		s.both("overlapping subscriptions give one copy with their highest QoS", func(f *specCase) {
			for i := range byte(27) {
				levels := []byte{i % 3, i / 3 % 3, i / 9}
				topic := fmt.Sprint(f.topic, "/", i)
				c := f.clean("door")
				c.SubscribeWith(nil,
					packets.SubOptions{Topic: topic + "/#", QoS: levels[0]},
					packets.SubOptions{Topic: topic + "/x", QoS: levels[1]},
					packets.SubOptions{Topic: topic + "/+", QoS: levels[2]},
				)
				for _, qos := range []byte{0, 2} {
					f.publisher().Publish(&packets.Publish{Topic: topic + "/x", QoS: qos, Retain: true, Payload: []byte("retained")})
					f.publisher().PublishText(topic+"/x", qos, "plain")
					f.expectFlags(c.Expect("retained", "plain"), min(qos, slices.Max(levels)), false)
				}
			}
		})
		s.v5("that copy has all their identifiers", func(f *specCase) {
			conn := &recordingConn{Conn: f.b.Dial("mqtt")} // Paho's decoder keeps only one identifier.
			c := mqttrig.New(f, conn, f.version).Connect(mqttrig.Login("door", f.token))
			f.subscribeWith(c, 101, packets.SubOptions{Topic: f.topic})
			f.subscribeWith(c, 102, packets.SubOptions{Topic: f.topic + "/#", QoS: 1})
			f.subscribeWith(c, 103, packets.SubOptions{Topic: f.topic + "/+", QoS: 1})
			for qos := range byte(2) {
				conn.read.Reset()
				f.publish(qos, "both")
				c.Expect("both")
				if read := conn.read.String(); !strings.HasSuffix(read, "\x04\x0b\x65\x0b\x66both") {
					f.Errorf("with QoS %d, the packet is %q, want the identifiers 101 and 102", qos, read)
				}
			}
		})
		s.v5("subscribing again replaces or removes the identifier", func(f *specCase) {
			c := f.clean("door")
			for _, identifier := range []int{1, 268_435_455, 0} {
				f.subscribeWith(c, identifier, packets.SubOptions{Topic: f.topic, QoS: 1})
				for qos := range byte(2) {
					f.publish(qos, "message")
					f.expectIdentifier(c.Expect("message"), identifier)
				}
			}
		})
		s.v5("a session keeps its options and identifiers", func(f *specCase) {
			c := f.persistent("door")
			f.subscribeWith(c, 5, packets.SubOptions{Topic: f.topic, QoS: 1, NoLocal: true, RetainAsPublished: true})
			c = f.resumed("door")
			c.PublishText(f.topic, 1, "own")
			f.retain(f.topic, 1, "other")
			m := c.Expect("other")
			f.expectFlags(m, 1, true)
			f.expectIdentifier(m, 5)
		})
		s.both("a client gets its own messages", func(f *specCase) {
			c := f.subscriber("door", f.topic, 2)
			for qos := range byte(3) {
				c.PublishText(f.topic, qos, "own")
				c.Expect("own")
			}
		})
		s.v5("no local leaves out only the client's own messages", func(f *specCase) {
			for subscribed := range byte(3) {
				c, sibling := f.clean("door"), f.clean("sibling")
				f.subscribeWith(c, 0, packets.SubOptions{Topic: f.topic, QoS: subscribed, NoLocal: true})
				for qos := range byte(3) {
					c.PublishText(f.topic, qos, "own")
					c.Ping()
					sibling.PublishText(f.topic, qos, "other")
					c.Expect("other")
				}
			}
		})
		s.v5("an overlapping subscription without no local still gets them", func(f *specCase) {
			for _, levels := range [][2]byte{{2, 0}, {2, 1}, {0, 1}} {
				c := f.clean("door")
				f.subscribeWith(c, 1, packets.SubOptions{Topic: f.topic, QoS: levels[0], NoLocal: true})
				f.subscribeWith(c, 2, packets.SubOptions{Topic: f.topic + "/#", QoS: levels[1]})
				for qos := range byte(3) {
					c.PublishText(f.topic, qos, "first", "second")
					m := c.Expect("first", "second")
					f.expectFlags(m, min(qos, levels[1]), false)
					f.expectIdentifier(m, 2)
				}
			}
		})
		s.both("subscribing again changes the QoS", func(f *specCase) {
			c := f.persistent("door")
			for _, qos := range []byte{0, 1, 2, 1, 0, 2, 0} {
				c.Subscribe(f.topic, qos)
				f.publish(2, "first", "second")
				f.expectFlags(c.Expect("first", "second"), qos, false)
			}
		})
		for _, levels := range [][]byte{{0, 0}, {1, 1, 2, 1}} {
			s.both(fmt.Sprintf("subscribing again loses and repeats no message with the QoS %d", levels), func(f *specCase) {
				c := f.subscriber("door", f.topic, levels[0])
				payloads := numberedPayloads(60)
				for _, qos := range levels[1:] {
					f.publishDuring(1, payloads, func() { c.Subscribe(f.topic, qos) })
					f.expectInAnyOrder(c, payloads...)
				}
			})
		}
		for beside, suffix := range map[string]string{"alone": "/other", "beside an overlapping filter": "/#"} {
			s.both("subscribing again from or to QoS 0 loses no message "+beside, func(f *specCase) {
				c := f.subscriber("door", f.topic+suffix, 0)
				c.Subscribe(f.topic, 1)
				for i, payloads := range slices.Collect(slices.Chunk(numberedPayloads(240), 60)) {
					f.publishDuring(1, payloads, func() { c.Subscribe(f.topic, byte(i%2)) })
					f.expectAtLeastOnce(c, payloads...)
				}
			})
		}
		for round := range byte(8) {
			published, kept, added := round%2, round/2%2, round/4
			s.v5(fmt.Sprintf("QoS %d to a filter with QoS %d is not disturbed as one with QoS %d comes and goes", published, kept, added), func(f *specCase) {
				expect := func(c *mqttrig.Client, payloads ...string) { f.expectInAnyOrder(c, payloads...) }
				if min(published, added) > kept { // The messages change between a route and the queue, and may take both meanwhile.
					expect = f.expectAtLeastOnce
				}
				payloads := numberedPayloads(120)
				c := f.subscriber("door", f.topic+"/#", kept)
				f.publishDuring(published, payloads[:60], func() { c.Subscribe(f.topic, added) })
				expect(c, payloads[:60]...)
				f.publishDuring(published, payloads[60:], func() { c.Unsubscribe(f.topic) })
				expect(c, payloads[60:]...)
			})
		}
		s.both("unsubscribing removes only the same filter", func(f *specCase) {
			c := f.subscriber("door", f.topic+"/+", 1)
			c.Subscribe(f.topic+"/a", 1)
			c.Subscribe(f.topic, 1)
			answer := c.Unsubscribe(f.topic+"/#", f.topic+"/+", "a*")
			if f.isV5() && !bytes.Equal(answer.Reasons, []byte{0x11, 0, 0x8f}) {
				f.Errorf("the codes are %x", answer.Reasons)
			}
			for qos := range byte(2) {
				f.publisher().PublishText(f.topic+"/b", qos, "removed")
				f.publisher().PublishText(f.topic+"/a", qos, "kept")
				c.Expect("kept")
			}
			f.expectNoMore(c, f.topic)
		})
		s.both("deliveries that have begun are completed after unsubscribing", func(f *specCase) {
			c := f.persistent("door")
			c.Subscribe(f.topic, 2)
			f.publish(1, "1", "2")
			f.publish(2, "3", "4")
			sent := []*packets.Publish{c.Receive(), c.Receive(), c.Receive(), c.Receive()}
			c.Unsubscribe(f.topic)
			c.Acknowledge(sent[0])
			c.Acknowledge(sent[2])
			c.Disconnect()
			c = f.resumed("door")
			f.expectFlags(c.Expect("2"), 1, false)
			f.expectFlags(c.Expect("4"), 2, false)
			f.awaitHeld(f.sessionQueue("door"), 0)
		})
		s.v5("messages that have not been sent are dropped after unsubscribing", func(f *specCase) {
			c := f.clean("door", withReceiveMaximum(1))
			c.Subscribe(f.topic+"/old", 1)
			c.Subscribe(f.topic, 1)
			f.publisher().PublishText(f.topic+"/old", 1, "1", "2", "3")
			first := c.Receive()
			c.Unsubscribe(f.topic + "/old")
			c.Acknowledge(first)
			f.expectNoMore(c, f.topic)
		})
		s.both("a session has at most 256 filters with wildcards", func(f *specCase) {
			var filters []packets.SubOptions
			for i := range 256 {
				filters = append(filters, packets.SubOptions{Topic: fmt.Sprint(f.topic, "/", i, "/+"), QoS: 1})
			}
			c := f.persistent("door")
			if answer := c.SubscribeWith(nil, filters...); !bytes.Equal(answer.Reasons, bytes.Repeat([]byte{1}, 256)) {
				f.Fatalf("the answer is %v", answer)
			}
			f.expectSubscribeRefused(c, f.topic+"/#", 0x97, "256")
			f.expectNoMore(f.resumed("door"), f.topic+"/255/x")
		})
	})
}
