package mqttrig

import (
	"fmt"
	"io"

	"github.com/eclipse/paho.golang/packets"
	v311 "github.com/eclipse/paho.mqtt.golang/packets"
)

// Encode writes a client's packet in the given version.
func Encode(w io.Writer, p packets.Packet, version byte) error {
	if version == V5 {
		_, err := p.WriteTo(w)
		return err
	}
	header := func(kind byte) v311.FixedHeader { return v311.FixedHeader{MessageType: kind} }
	flagged := func(kind byte) v311.FixedHeader { return v311.FixedHeader{MessageType: kind, Qos: 1} }
	var old v311.ControlPacket
	switch p := p.(type) {
	case *packets.Connect:
		old = &v311.ConnectPacket{
			FixedHeader: header(v311.Connect), ProtocolName: p.ProtocolName, ProtocolVersion: version,
			CleanSession: p.CleanStart, Keepalive: p.KeepAlive, ClientIdentifier: p.ClientID,
			WillFlag: p.WillFlag, WillQos: p.WillQOS, WillRetain: p.WillRetain, WillTopic: p.WillTopic, WillMessage: p.WillMessage,
			UsernameFlag: p.UsernameFlag, Username: p.Username, PasswordFlag: p.PasswordFlag, Password: p.Password,
		}
	case *packets.Publish:
		fixed := v311.FixedHeader{MessageType: v311.Publish, Qos: p.QoS, Retain: p.Retain, Dup: p.Duplicate}
		old = &v311.PublishPacket{FixedHeader: fixed, TopicName: p.Topic, MessageID: p.PacketID, Payload: p.Payload}
	case *packets.Puback:
		old = &v311.PubackPacket{FixedHeader: header(v311.Puback), MessageID: p.PacketID}
	case *packets.Pubrec:
		old = &v311.PubrecPacket{FixedHeader: header(v311.Pubrec), MessageID: p.PacketID}
	case *packets.Pubrel:
		old = &v311.PubrelPacket{FixedHeader: flagged(v311.Pubrel), MessageID: p.PacketID}
	case *packets.Pubcomp:
		old = &v311.PubcompPacket{FixedHeader: header(v311.Pubcomp), MessageID: p.PacketID}
	case *packets.Subscribe:
		subscribe := &v311.SubscribePacket{FixedHeader: flagged(v311.Subscribe), MessageID: p.PacketID}
		for _, s := range p.Subscriptions {
			subscribe.Topics = append(subscribe.Topics, s.Topic)
			subscribe.Qoss = append(subscribe.Qoss, s.QoS)
		}
		old = subscribe
	case *packets.Unsubscribe:
		old = &v311.UnsubscribePacket{FixedHeader: flagged(v311.Unsubscribe), MessageID: p.PacketID, Topics: p.Topics}
	case *packets.Pingreq:
		old = v311.NewControlPacket(v311.Pingreq)
	case *packets.Disconnect:
		old = v311.NewControlPacket(v311.Disconnect)
	default:
		return fmt.Errorf("no client of 3.1.1 sends a %T", p)
	}
	return old.Write(w)
}

// Decode reads a server's packet in the given version. A kind of packet that has properties in MQTT 5 always has them here.
func Decode(r io.Reader, version byte) (packets.Packet, error) {
	if version == V5 {
		p, err := packets.ReadPacket(r)
		if err != nil {
			return nil, err
		}
		return p.Content, nil
	}
	old, err := v311.ReadPacket(r)
	if err != nil {
		return nil, err
	}
	none := new(packets.Properties)
	switch p := old.(type) {
	case *v311.ConnackPacket:
		return &packets.Connack{SessionPresent: p.SessionPresent, ReasonCode: p.ReturnCode, Properties: none}, nil
	case *v311.PublishPacket:
		return &packets.Publish{
			Topic: p.TopicName, Payload: p.Payload, PacketID: p.MessageID, QoS: p.Qos, Retain: p.Retain, Duplicate: p.Dup, Properties: none,
		}, nil
	case *v311.PubackPacket:
		return &packets.Puback{PacketID: p.MessageID, Properties: none}, nil
	case *v311.PubrecPacket:
		return &packets.Pubrec{PacketID: p.MessageID, Properties: none}, nil
	case *v311.PubrelPacket:
		return &packets.Pubrel{PacketID: p.MessageID, Properties: none}, nil
	case *v311.PubcompPacket:
		return &packets.Pubcomp{PacketID: p.MessageID, Properties: none}, nil
	case *v311.SubackPacket:
		return &packets.Suback{PacketID: p.MessageID, Reasons: p.ReturnCodes, Properties: none}, nil
	case *v311.UnsubackPacket:
		return &packets.Unsuback{PacketID: p.MessageID, Properties: none}, nil
	case *v311.PingrespPacket:
		return new(packets.Pingresp), nil
	}
	return nil, fmt.Errorf("no server of 3.1.1 sends a %T", old)
}
