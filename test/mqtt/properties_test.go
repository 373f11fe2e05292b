package mqtt

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// expectProperties checks all of a message's properties. Its expiry may have run down, but not out.
func (f *specCase) expectProperties(m *packets.Publish, want *packets.Properties) {
	f.Helper()
	got := *m.Properties
	if got.MessageExpiry != nil && want.MessageExpiry != nil && *got.MessageExpiry > 0 && *got.MessageExpiry <= *want.MessageExpiry {
		got.MessageExpiry = want.MessageExpiry
	}
	if !bytes.Equal(rig.Must(got.Pack(packets.PUBLISH)), rig.Must(want.Pack(packets.PUBLISH))) {
		f.Errorf("%.40q with QoS %d has the properties\n%vwant\n%v", m.Payload, m.QoS, &got, want)
	}
}

// userProperties returns the user properties with the given names and values, in turn.
func userProperties(pairs ...string) (all []packets.User) {
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, packets.User{Key: pair[0], Value: pair[1]})
	}
	return all
}

func TestProperties(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		all := func() *packets.Properties {
			return &packets.Properties{
				PayloadFormat: new(byte(1)), MessageExpiry: new(uint32(3600)), ContentType: "text/plain", ResponseTopic: "replies/7",
				CorrelationData: []byte{0, 0xff}, User: userProperties("z", "1", "a", "2", "z", "3", "", "", "mooring.type", "reading"),
			}
		}
		s.v5("they reach an MQTT subscriber unchanged, live, shared or retained", func(f *specCase) {
			for i, properties := range []*packets.Properties{
				all(), {}, {PayloadFormat: new(byte(1))}, {MessageExpiry: new(uint32(math.MaxUint32))}, {ContentType: "a"},
				{ResponseTopic: "$mooring/to/queue:replies"}, {CorrelationData: []byte("base64:/w==")}, {User: userProperties("content-type", "a")},
			} {
				topic := fmt.Sprint(f.topic, "/", i)
				c := f.subscriber("live", topic, 2)
				c.Subscribe("$share/group/"+topic, 2)
				for _, m := range []packets.Publish{{}, {QoS: 1}, {QoS: 2}, {Retain: true}, {QoS: 1, Retain: true}} {
					m.Topic, m.Payload, m.Properties = topic, []byte("größer"), properties
					f.publisher().Publish(&m)
					f.expectProperties(c.Expect("größer"), properties)
					f.expectProperties(c.Expect("größer"), properties)
				}
				for qos := range byte(2) {
					f.expectProperties(f.subscriber("later", topic, qos).Expect("größer"), properties)
				}
			}
		})
		s.v5("a subscriber of 3.1.1 gets the payload alone", func(f *specCase) {
			c := connect(f.T, f.b, mqttrig.V311, mqttrig.Login("old", f.token))
			c.Subscribe(f.topic, 1)
			for qos := range byte(2) {
				f.publisher().Publish(&packets.Publish{Topic: f.topic, QoS: qos, Payload: []byte("plain"), Properties: all()})
				c.Expect("plain")
			}
		})
		s.v5("an Agent gets them, and its selector sees the first value", func(f *specCase) {
			sub := f.b.Subscribe(f.b.Connect(f.name, nil), "topic:"+f.topic, agent.SubscribeOptions{Selector: "z = '1'"})
			for qos := range byte(3) {
				other := &packets.Properties{User: userProperties("z", "3", "z", "1")}
				f.publisher().Publish(&packets.Publish{Topic: f.topic, QoS: qos, Payload: []byte("unselected"), Properties: other})
				f.publisher().Publish(&packets.Publish{Topic: f.topic, QoS: qos, Payload: []byte("selected"), Properties: all()})
				m := f.b.Expect(sub, "selected")
				same := m.Kind == agent.TextBody && m.Type == "reading" && m.ReplyTo == "topic:replies/7" && m.CorrelationID == "base64:AP8=" &&
					m.Properties["content-type"] == "text/plain" && m.Properties["a"] == "2" && len(m.UserProperties) == 5
				if !same || m.From != f.name+"-publisher" || (m.ID != "") != (qos > 0) || qos > 0 && m.Expires.IsZero() {
					f.Errorf("with QoS %d, the Agent gets %+v", qos, m)
				}
			}
		})
		s.v5("an Agent's arrive as texts, with QoS 0 for a notification and 1 for a persistent message", func(f *specCase) {
			c := f.subscriber("door", f.topic, 2)
			m := &agent.Message{
				Type: "order", Body: []byte("text"), Kind: agent.TextBody, CorrelationID: "base64:AP8=", ReplyTo: "queue:replies", TTL: time.Hour,
				Properties: map[string]any{"count": 5, "valid": true, "zero": "a\x00b", "content-type": "text/csv", "mooring.from": "forged"},
			}
			want := &packets.Properties{
				PayloadFormat: new(byte(1)), ContentType: "text/csv", ResponseTopic: "$mooring/to/queue:replies", CorrelationData: []byte{0, 0xff},
				MessageExpiry: new(uint32(3600)), User: userProperties("mooring.type", "order", "count", "5", "valid", "true"),
			}
			f.a.Send(f.admin(), "topic:"+f.topic, m)
			got := c.Expect("text")
			f.expectFlags(got, 1, false)
			f.expectProperties(got, want)
			rig.Check(f, f.admin().Notify(f.a.Ctx, "topic:"+f.topic, m))
			got = c.Expect("text")
			f.expectFlags(got, 0, false)
			f.expectProperties(got, want)
		})
		s.both("a map or a list arrives as JSON", func(f *specCase) {
			c := f.subscriber("door", f.topic, 1)
			f.a.Send(f.admin(), "topic:"+f.topic, rig.Must(agent.Map(map[string]any{"open": true})))
			f.a.Send(f.admin(), "topic:"+f.topic, rig.Must(agent.Stream(1, "a")))
			if m := c.Expect(`{"open":true}`, `[1,"a"]`); f.isV5() && m.Properties.ContentType != "application/json" {
				f.Errorf("the content type is %q", m.Properties.ContentType)
			}
		})
		s.v5("a sender cannot forge the gateway's", func(f *specCase) {
			c := f.subscriber("door", "$mooring/inbox", 1)
			forged := &packets.Properties{User: userProperties("mooring.from", "admin", "mooring.missed", "9", "k", "v")}
			f.publisher().Publish(&packets.Publish{Topic: "$mooring/to/" + f.instance("door"), QoS: 1, Properties: forged})
			f.expectProperties(c.Expect(""), &packets.Properties{User: userProperties("mooring.from", f.name+"-publisher", "k", "v")})
		})
		s.v5("a payload that is said to be UTF-8 must be", func(f *specCase) {
			m := packets.Publish{Topic: f.topic, QoS: 1, Payload: []byte{0xff}, Properties: &packets.Properties{PayloadFormat: new(byte(1))}}
			f.expectPublishRefused(f.publisher(), m, 0x99, "UTF-8")
		})
		s.v5("a message expires in a session and as a retained value, and the others' expiry runs down", func(f *specCase) {
			f.Parallel()
			f.leaveSession("door", f.topic+"/#", 1)
			publish := func(payload string, seconds uint32) {
				properties := &packets.Properties{MessageExpiry: &seconds}
				f.publisher().Publish(&packets.Publish{Topic: f.topic + "/" + payload, QoS: 1, Retain: true, Payload: []byte(payload), Properties: properties})
			}
			publish("long", 3600)
			publish("short", 1)
			publish("none", 0)
			rig.Eventually(f, "the value has expired", func() bool { return len(f.a.Browse(f.admin(), "topic:"+f.topic+"/short", "")) == 0 })
			for _, c := range []*mqttrig.Client{f.resumed("door"), f.subscriber("low", f.topic+"/#", 0), f.subscriber("high", f.topic+"/#", 1)} {
				got := f.expectInAnyOrder(c, "long", "none")
				if left := got["long"].Properties.MessageExpiry; left == nil || *left >= 3600 || got["none"].Properties.MessageExpiry != nil {
					f.Errorf("it was sent %v", got)
				}
				f.expectSilence(c)
			}
		})
		s.v5("a delivery with QoS 2 that has begun does not expire", func(f *specCase) {
			f.Parallel()
			c := f.persistent("door")
			c.Subscribe(f.topic, 2)
			properties := &packets.Properties{MessageExpiry: new(uint32(1))}
			for { // On a busy machine, the message may expire before it is sent.
				f.publisher().Publish(&packets.Publish{Topic: f.topic, QoS: 2, Retain: true, Payload: []byte("begun"), Properties: properties})
				f.publish(1, "marker")
				m := c.Receive()
				if string(m.Payload) == "begun" {
					break
				}
				c.Acknowledge(m)
			}
			f.cut(c)
			rig.Eventually(f, "the value has expired", func() bool { return len(f.a.Browse(f.admin(), "topic:"+f.topic, "")) == 0 })
			f.resumed("door").Expect("begun")
		})
		s.v5("a client can ask for acknowledgements without texts", func(f *specCase) {
			c := f.clean("door", func(c *packets.Connect) { c.Properties.RequestProblemInfo = new(byte(0)) })
			c.Send(&packets.Publish{Topic: "a*", QoS: 1, PacketID: 1})
			ack, suback := mqttrig.Await[*packets.Puback](c), c.SubscribeWith(nil, packets.SubOptions{Topic: "a*"})
			if ack.ReasonCode != 0x90 || ack.Properties.ReasonString+suback.Properties.ReasonString != "" {
				f.Errorf("the answers are %v and %v", ack, suback)
			}
		})
	})
}
