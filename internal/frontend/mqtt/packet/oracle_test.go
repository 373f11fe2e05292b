package packet

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/seeded"
)

// A generator draws valid packets of one version.
type generator struct {
	*rapid.T
	version Version
}

func forEachVersion(t *testing.T, property func(g generator)) {
	for name, version := range map[string]Version{"3.1.1": V311, "5": V5} {
		t.Run(name, func(t *testing.T) {
			seeded.Check(t, func(t *rapid.T) { property(generator{t, version}) })
		})
	}
}

func (g generator) flag() bool { return rapid.Bool().Draw(g.T, "flag") }

func (g generator) number(least, most uint32) uint32 {
	return rapid.Uint32Range(least, most).Draw(g.T, "number")
}

func (g generator) qos() byte { return byte(g.number(0, 2)) }

func (g generator) packetID() uint16 { return uint16(g.number(1, math.MaxUint16)) }

// reason returns a code. In 3.1.1 the packets that call it have none.
func (g generator) reason() byte {
	if g.version != V5 || g.flag() {
		return 0
	}
	return byte(g.number(0, math.MaxUint8))
}

// padding gives some fields the sizes at which a length takes another byte.
func (g generator) padding() string {
	sizes := []int{0, 0, 0, 0, 100, 120, 250, 16370, MaxString - 32}
	return strings.Repeat("x", rapid.SampledFrom(sizes).Draw(g.T, "padding"))
}

// text returns a string that is not empty and has no wildcard.
func (g generator) text() string {
	return rapid.StringMatching(`[^\x00+#]{1,8}`).Draw(g.T, "text") + g.padding()
}

func (g generator) data() []byte {
	return append(rapid.SliceOfN(rapid.Byte(), 0, 32).Draw(g.T, "data"), g.padding()...)
}

// properties returns some of the given properties and some user properties, in both codecs' forms.
func (g generator) properties(ids ...PropertyID) (ours Properties, paho *packets.Properties) {
	paho = new(packets.Properties)
	if g.version != V5 {
		return nil, paho
	}
	for _, id := range rapid.Permutation(append(ids, UserProperty, UserProperty)).Draw(g.T, "order") {
		if g.flag() {
			continue
		}
		p := g.property(id)
		setPahoProperty(paho, p)
		switch {
		case id == UserProperty:
			ours = ours.AddUser(string(p.Name), string(p.Bytes))
		case p.Bytes != nil:
			ours = ours.Add(id, string(p.Bytes))
		default:
			ours = ours.AddNumber(id, p.Number)
		}
	}
	return ours, paho
}

// property does not use propertyRules, so that a mistake in that table shows.
func (g generator) property(id PropertyID) Property {
	p := Property{ID: id}
	switch id {
	case PayloadFormat, RequestProblemInfo, RequestResponseInfo:
		p.Number = g.number(0, 1)
	case ReceiveMaximum, TopicAlias:
		p.Number = g.number(1, math.MaxUint16)
	case ServerKeepAlive, TopicAliasMaximum:
		p.Number = g.number(0, math.MaxUint16)
	case MessageExpiry, SessionExpiry, WillDelay:
		p.Number = g.number(0, math.MaxUint32)
	case MaximumPacketSize:
		p.Number = g.number(1, math.MaxUint32)
	case SubscriptionIdentifier:
		p.Number = g.number(1, 1<<28-1)
	case CorrelationData, AuthenticationData:
		p.Bytes = append([]byte{}, g.data()...)
	case UserProperty:
		p.Name = []byte(g.text())
		p.Bytes = []byte(g.text())
	default:
		p.Bytes = []byte(g.text())
	}
	return p
}

func (g generator) pahoProperties(ids ...PropertyID) *packets.Properties {
	_, paho := g.properties(ids...)
	return paho
}

// publish returns a message in both codecs' forms. It may have the further properties.
func (g generator) publish(further ...PropertyID) (Publish, *packets.Publish) {
	m := Publish{Topic: []byte(g.text()), Payload: g.data(), QoS: g.qos(), Retain: g.flag()}
	if m.QoS > 0 {
		m.PacketID = g.packetID()
		m.Duplicate = g.flag()
	}
	paho := pahoPublish(m)
	m.Properties, paho.Properties = g.properties(append(further, PayloadFormat, MessageExpiry, ContentType, ResponseTopic, CorrelationData, TopicAlias)...)
	return m, paho
}

// ack returns an acknowledgement in both codecs' forms.
func (g generator) ack() (Ack, packets.Packet) {
	properties, paho := g.properties(ReasonString)
	a := Ack{Type: TypePuback + Type(g.number(0, 3)), PacketID: g.packetID(), Reason: Reason(g.reason()), Properties: properties}
	return a, pahoAck(a.Type, a.PacketID, byte(a.Reason), paho)
}

// expectParsed checks that what Paho writes is parsed as it was meant.
func (g generator) expectParsed(want packets.Packet) {
	got, err := decode(encodeWithPaho(want, g.version), g.version)
	if err != nil || describe(got) != describe(want) {
		g.Fatalf("got the error %v and\n%.2000s, want\n%.2000s", err, describe(got), describe(want))
	}
}

// expectWritten checks that Paho reads exactly one packet from the bytes, and reads it as it was meant.
func (g generator) expectWritten(encoded []byte, want packets.Packet) {
	stream := bytes.NewReader(encoded)
	got, err := mqttrig.Decode(stream, byte(g.version))
	if err != nil || stream.Len() > 0 || describe(got) != describe(want) {
		g.Fatalf("Paho leaves %d bytes, and gets the error %v and\n%.2000s, want\n%.2000s", stream.Len(), err, describe(got), describe(want))
	}
}

func TestPahosConnectIsParsed(t *testing.T) {
	forEachVersion(t, func(g generator) {
		c := &packets.Connect{
			ProtocolName: "MQTT", ProtocolVersion: byte(g.version), CleanStart: g.flag(), KeepAlive: uint16(g.number(0, math.MaxUint16)),
			UsernameFlag: g.flag(), WillFlag: g.flag(),
			Properties: g.pahoProperties(SessionExpiry, AuthenticationMethod, AuthenticationData, RequestProblemInfo,
				RequestResponseInfo, ReceiveMaximum, TopicAliasMaximum, MaximumPacketSize),
		}
		if g.flag() {
			c.ClientID = g.text()
		}
		if c.UsernameFlag {
			c.Username = g.text()
		}
		if c.UsernameFlag || g.version == V5 {
			c.Password = g.data()
			c.PasswordFlag = len(c.Password) > 0
		}
		if c.WillFlag {
			c.WillTopic = g.text()
			c.WillMessage = g.data()
			c.WillQOS = g.qos()
			c.WillRetain = g.flag()
			c.WillProperties = g.pahoProperties(WillDelay) // Paho does not write a will's other properties.
		}
		g.expectParsed(c)
	})
}

func TestPahosPublishIsParsed(t *testing.T) {
	forEachVersion(t, func(g generator) {
		_, paho := g.publish()
		g.expectParsed(paho)
	})
}

func TestPahosAcknowledgementsAreParsed(t *testing.T) {
	forEachVersion(t, func(g generator) {
		_, paho := g.ack()
		g.expectParsed(paho)
	})
}

func TestPahosSubscribeAndUnsubscribeAreParsed(t *testing.T) {
	forEachVersion(t, func(g generator) {
		subscribe := &packets.Subscribe{PacketID: g.packetID(), Properties: g.pahoProperties(SubscriptionIdentifier)}
		unsubscribe := &packets.Unsubscribe{PacketID: g.packetID(), Properties: g.pahoProperties()}
		for range g.number(1, 4) {
			s := packets.SubOptions{Topic: "+/" + g.text() + "/#", QoS: g.qos()}
			if g.version == V5 {
				s.NoLocal = g.flag()
				s.RetainAsPublished = g.flag()
				s.RetainHandling = byte(g.number(0, 2))
			}
			subscribe.Subscriptions = append(subscribe.Subscriptions, s)
			unsubscribe.Topics = append(unsubscribe.Topics, s.Topic)
		}
		g.expectParsed(subscribe)
		g.expectParsed(unsubscribe)
	})
}

func TestPahosDisconnectAndPingreqAreParsed(t *testing.T) {
	forEachVersion(t, func(g generator) {
		g.expectParsed(&packets.Disconnect{ReasonCode: g.reason(), Properties: g.pahoProperties(SessionExpiry, ReasonString, ServerReference)})
		g.expectParsed(new(packets.Pingreq))
	})
}

func TestPahoReadsConnack(t *testing.T) {
	forEachVersion(t, func(g generator) {
		ours, paho := g.properties(SessionExpiry, AssignedClientID, ServerKeepAlive, ReasonString, ReceiveMaximum, TopicAliasMaximum, MaximumPacketSize)
		want := &packets.Connack{SessionPresent: g.flag(), ReasonCode: g.reason(), Properties: paho}
		g.expectWritten(AppendConnack(nil, g.version, want.SessionPresent, Reason(want.ReasonCode), ours), want)
	})
}

func TestPahoReadsPublish(t *testing.T) {
	forEachVersion(t, func(g generator) {
		m, want := g.publish(SubscriptionIdentifier)
		encoded := m.Append(nil, g.version)
		g.expectWritten(encoded, want)
		if size := m.Size(g.version); size != len(encoded) {
			g.Fatalf("Size is %d, and Append adds %d", size, len(encoded))
		}
	})
}

func TestPahoReadsAcknowledgements(t *testing.T) {
	forEachVersion(t, func(g generator) {
		a, want := g.ack()
		g.expectWritten(a.Append(nil, g.version), want)
	})
}

func TestPahoReadsSubackAndUnsuback(t *testing.T) {
	forEachVersion(t, func(g generator) {
		ours, paho := g.properties(ReasonString)
		s := Suback{Type: TypeSuback, PacketID: g.packetID(), Properties: ours}
		var codes []byte
		for range g.number(1, 200) {
			code := rapid.SampledFrom([]byte{0, 1, 2, 0x80, 0x87, 0x8f, 0x97}).Draw(g.T, "code")
			s.Reasons = append(s.Reasons, Reason(code))
			if g.version == V311 {
				code = min(code, 0x80)
			}
			codes = append(codes, code)
		}
		g.expectWritten(s.Append(nil, g.version), &packets.Suback{PacketID: s.PacketID, Properties: paho, Reasons: codes})

		s.Type = TypeUnsuback
		if g.version == V311 {
			codes = nil
		}
		g.expectWritten(s.Append(nil, g.version), &packets.Unsuback{PacketID: s.PacketID, Properties: paho, Reasons: codes})
	})
}

func TestPahoReadsDisconnectAndPingresp(t *testing.T) {
	forEachVersion(t, func(g generator) {
		g.expectWritten(AppendPingresp(nil), new(packets.Pingresp))
		if g.version == V5 {
			ours, paho := g.properties(ReasonString, ServerReference)
			want := &packets.Disconnect{ReasonCode: g.reason(), Properties: paho}
			g.expectWritten(AppendDisconnect(nil, Disconnect{Reason: Reason(want.ReasonCode), Properties: ours}), want)
		}
	})
}

// Paho ignores bytes that a packet of 3.1.1 should not have, so these are compared with the specification's.
func TestWhatOnlyVersion5HasIsLeftOutOf311(t *testing.T) {
	why := Properties(nil).Add(ReasonString, "why")
	for want, got := range map[string][]byte{
		"\x20\x02\x01\x00":         AppendConnack(nil, V311, true, Success, why),
		"\x20\x02\x00\x01":         AppendConnack(nil, V311, false, UnsupportedVersion, why),
		"\x20\x02\x00\x02":         AppendConnack(nil, V311, false, ClientIDNotValid, why),
		"\x20\x02\x00\x03":         AppendConnack(nil, V311, false, QuotaExceeded, why),
		"\x20\x02\x00\x04":         AppendConnack(nil, V311, false, BadUserNameOrPassword, why),
		"\x20\x02\x00\x05":         AppendConnack(nil, V311, false, NotAuthorized, why),
		"\x62\x02\x00\x07":         Ack{Type: TypePubrel, PacketID: 7, Reason: PacketIDNotFound, Properties: why}.Append(nil, V311),
		"\x90\x04\x00\x07\x02\x80": Suback{Type: TypeSuback, PacketID: 7, Reasons: []Reason{2, NotAuthorized}, Properties: why}.Append(nil, V311),
		"\xb0\x02\x00\x07":         Suback{Type: TypeUnsuback, PacketID: 7, Reasons: []Reason{NoSubscriptionExisted}, Properties: why}.Append(nil, V311),
	} {
		if string(got) != want {
			t.Errorf("got %x, want %x", got, want)
		}
	}
}
