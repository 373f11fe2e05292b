package packet

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

var versions = []Version{V311, V5}

// framed returns a packet with the given first byte and body.
func framed(first byte, body string) []byte {
	return append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...)
}

// str returns a string field.
func str(text string) string {
	return string(binary.BigEndian.AppendUint16(nil, uint16(len(text)))) + text
}

// props returns encoded properties of less than 128 bytes with their length.
func props(encoded string) string { return string([]byte{byte(len(encoded))}) + encoded }

// encodeWithPaho returns a client's packet as Paho's codec for the version writes it.
func encodeWithPaho(p packets.Packet, version Version) []byte {
	var encoded bytes.Buffer
	if err := mqttrig.Encode(&encoded, p, byte(version)); err != nil {
		panic(err)
	}
	return encoded.Bytes()
}

// describe returns every field of one of Paho's packets. Nil and empty bytes look the same in it.
func describe(p packets.Packet) string {
	return fmt.Sprintf("%T %s", p, bytes.ReplaceAll(rig.Must(json.Marshal(p)), []byte(":null"), []byte(`:""`)))
}

// decode parses the first packet of a client's stream, and returns it in Paho's types. It returns neither
// a packet nor an error if the packet is cut short, or is of a kind that has no Parse function.
func decode(stream []byte, version Version) (packets.Packet, *Error) {
	parser := Parser{MaxSize: math.MaxInt32}
	parser.Feed(stream)
	p, _, err := parser.Next()
	if err != nil {
		return nil, err
	}
	switch p.Type {
	case TypeConnect:
		c, err := ParseConnect(p)
		if err != nil {
			return nil, err
		}
		return pahoConnect(c), nil
	case TypePublish:
		var m Publish
		if err := m.Parse(p, version); err != nil {
			return nil, err
		}
		return pahoPublish(m), nil
	case TypePuback, TypePubrec, TypePubrel, TypePubcomp:
		a, err := ParseAck(p, version)
		if err != nil {
			return nil, err
		}
		return pahoAck(a.Type, a.PacketID, byte(a.Reason), pahoProperties(a.Properties)), nil
	case TypeSubscribe, TypeUnsubscribe:
		s, err := ParseSubscribe(p, version)
		if err != nil {
			return nil, err
		}
		return pahoSubscribe(p.Type, s), nil
	case TypeDisconnect:
		d, err := ParseDisconnect(p, version)
		if err != nil {
			return nil, err
		}
		return &packets.Disconnect{ReasonCode: byte(d.Reason), Properties: pahoProperties(d.Properties)}, nil
	case TypePingreq:
		return new(packets.Pingreq), ParsePingreq(p)
	}
	return nil, nil
}

// pahoConnect counts an empty user name or password as absent, because a Connect does not tell those apart.
func pahoConnect(c Connect) *packets.Connect {
	out := &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: byte(c.Version), CleanStart: c.CleanStart, KeepAlive: c.KeepAlive,
		Properties: pahoProperties(c.Properties), ClientID: c.ClientID,
		UsernameFlag: c.UserName != "", Username: c.UserName, PasswordFlag: len(c.Password) > 0, Password: c.Password,
	}
	if c.Will != nil {
		out.WillFlag = true
		out.WillQOS = c.Will.QoS
		out.WillRetain = c.Will.Retain
		out.WillTopic = string(c.Will.Topic)
		out.WillMessage = c.Will.Payload
		out.WillProperties = pahoProperties(c.Will.Properties)
	}
	return out
}

func pahoPublish(m Publish) *packets.Publish {
	return &packets.Publish{
		Topic: string(m.Topic), Payload: m.Payload, Properties: pahoProperties(m.Properties),
		PacketID: m.PacketID, QoS: m.QoS, Retain: m.Retain, Duplicate: m.Duplicate,
	}
}

func pahoAck(kind Type, id uint16, reason byte, properties *packets.Properties) packets.Packet {
	return map[Type]packets.Packet{
		TypePuback:  &packets.Puback{PacketID: id, ReasonCode: reason, Properties: properties},
		TypePubrec:  &packets.Pubrec{PacketID: id, ReasonCode: reason, Properties: properties},
		TypePubrel:  &packets.Pubrel{PacketID: id, ReasonCode: reason, Properties: properties},
		TypePubcomp: &packets.Pubcomp{PacketID: id, ReasonCode: reason, Properties: properties},
	}[kind]
}

func pahoSubscribe(kind Type, s Subscribe) packets.Packet {
	subscribe := &packets.Subscribe{PacketID: s.PacketID, Properties: pahoProperties(s.Properties)}
	unsubscribe := &packets.Unsubscribe{PacketID: s.PacketID, Properties: subscribe.Properties}
	for _, f := range s.Filters {
		unsubscribe.Topics = append(unsubscribe.Topics, f.Text)
		subscribe.Subscriptions = append(subscribe.Subscriptions, packets.SubOptions{
			Topic: f.Text, QoS: f.QoS, NoLocal: f.NoLocal, RetainAsPublished: f.RetainAsPublished, RetainHandling: f.RetainHandling,
		})
	}
	if kind == TypeUnsubscribe {
		return unsubscribe
	}
	return subscribe
}

func pahoProperties(ps Properties) *packets.Properties {
	out := new(packets.Properties)
	for p := range ps.All() {
		setPahoProperty(out, p)
	}
	return out
}

func setPahoProperty(out *packets.Properties, p Property) {
	switch p.ID {
	case PayloadFormat:
		out.PayloadFormat = new(byte(p.Number))
	case MessageExpiry:
		out.MessageExpiry = &p.Number
	case ContentType:
		out.ContentType = string(p.Bytes)
	case ResponseTopic:
		out.ResponseTopic = string(p.Bytes)
	case CorrelationData:
		out.CorrelationData = p.Bytes
	case SubscriptionIdentifier:
		out.SubscriptionIdentifier = new(int(p.Number))
	case SessionExpiry:
		out.SessionExpiryInterval = &p.Number
	case AssignedClientID:
		out.AssignedClientID = string(p.Bytes)
	case ServerKeepAlive:
		out.ServerKeepAlive = new(uint16(p.Number))
	case AuthenticationMethod:
		out.AuthMethod = string(p.Bytes)
	case AuthenticationData:
		out.AuthData = p.Bytes
	case RequestProblemInfo:
		out.RequestProblemInfo = new(byte(p.Number))
	case WillDelay:
		out.WillDelayInterval = &p.Number
	case RequestResponseInfo:
		out.RequestResponseInfo = new(byte(p.Number))
	case ServerReference:
		out.ServerReference = string(p.Bytes)
	case ReasonString:
		out.ReasonString = string(p.Bytes)
	case ReceiveMaximum:
		out.ReceiveMaximum = new(uint16(p.Number))
	case TopicAliasMaximum:
		out.TopicAliasMaximum = new(uint16(p.Number))
	case TopicAlias:
		out.TopicAlias = new(uint16(p.Number))
	case UserProperty:
		out.User = append(out.User, packets.User{Key: string(p.Name), Value: string(p.Bytes)})
	case MaximumPacketSize:
		out.MaximumPacketSize = &p.Number
	default:
		panic(fmt.Sprintf("the tests do not know the property 0x%02x", p.ID))
	}
}
