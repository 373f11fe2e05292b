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
		s.both("subscribing again changes the QoS", func(f *specCase) {
			c := f.persistent("door")
			for _, qos := range []byte{0, 1, 2, 1, 0, 2, 0} {
				c.Subscribe(f.topic, qos)
				f.publish(2, "first", "second")
				f.expectFlags(c.Expect("first", "second"), qos, false)
			}
		})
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
