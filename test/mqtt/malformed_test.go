package mqtt

import (
	"encoding/binary"
	"errors"
	"io"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// rawString returns a string or binary data as MQTT encodes it.
func rawString(s string) string {
	return string(binary.BigEndian.AppendUint16(nil, uint16(len(s)))) + s
}

// rawSized puts the length before a packet's body or its properties.
func rawSized(s string) string { return string(binary.AppendUvarint(nil, uint64(len(s)))) + s }

// rawProperties returns encoded properties with their length, or nothing in 3.1.1.
func (f *specCase) rawProperties(s string) string {
	if !f.isV5() {
		return ""
	}
	return rawSized(s)
}

// rawConnect returns a CONNECT packet whose payload has some fields, a user name and the case's token.
func (f *specCase) rawConnect(flags byte, fields string) string {
	header := rawString("MQTT") + string([]byte{f.version, flags, 0, 0}) + f.rawProperties("")
	return "\x10" + rawSized(header+fields+rawString("any")+rawString(f.token))
}

func sendRaw(c *mqttrig.Client, packet string) { rig.Must(io.WriteString(c.Conn, packet)) }

func TestMalformedPackets(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		type violation struct {
			packet string
			code   byte
			text   string
		}
		expectClosed := func(f *specCase, violations []violation) {
			bystander := f.publisher()
			bystander.Subscribe(f.topic, 1)
			for _, v := range violations {
				c := f.clean("door")
				sendRaw(c, v.packet)
				f.expectEnd(c, v.code, v.text)
				f.awaitRefusalInWho(v.text)
			}
			f.expectNoMore(bystander, f.topic)
		}
		s.both("who shows one while other clients of the token are connected", func(f *specCase) {
			f.clean("bystander")
			sendRaw(f.clean("door"), "\x00\x00")
			f.awaitRefusalInWho("0x00")
		})
		s.both("each closes its connection, and has a line in who", func(f *specCase) {
			topic, none := rawString(f.topic), f.rawProperties("")
			expectClosed(f, []violation{
				{"\x00\x00", 0x81, "0x00"},
				{"\x30\xff\xff\xff\xff\x01", 0x81, "remaining length"},
				{"\x30\xff\xff\xff\x7f", 0x95, "limit"},
				{"\x36" + rawSized(topic+"\x00\x01"+none), 0x81, "QoS 3"},
				{"\x38" + rawSized(topic+none), 0x81, "DUP"},
				{"\x32" + rawSized(topic+"\x00\x00"+none), 0x82, "identifier 0"},
				{"\x30" + rawSized("\x00\x09a"), 0x81, "ends within"},
				{"\x30" + rawSized(rawString("a\x00")+none), 0x81, "U+0000"},
				{"\x30" + rawSized(rawString("")+none), 0x82, "no topic"},
				{"\x30" + rawSized(rawString("\xed\xa0\x80")+none), 0x81, "UTF-8"},
				{"\x32" + rawSized(rawString("a/+")+"\x00\x01"+none), 0x90, "only for subscribing"},
				{"\x60\x02\x00\x01", 0x81, "0x60"},
				{"\x80" + rawSized("\x00\x01"+none+topic+"\x00"), 0x81, "0x80"},
				{"\x82" + rawSized("\x00\x01"+none), 0x82, "SUBSCRIBE has no topic filter"},
				{"\x82" + rawSized("\x00\x01"+none+topic+"\x03"), 0x82, "of 3"},
				{"\x82" + rawSized("\x00\x01"+none+topic+"\x40"), 0x81, "reserved"},
				{"\xa2" + rawSized("\x00\x01"+none), 0x82, "UNSUBSCRIBE has no topic filter"},
				{"\xc0\x01\x00", 0x81, "after its last field"},
				{"\xd0\x00", 0x82, "only a server"},
				{"\xe1\x00", 0x81, "0xe1"},
				{"\xf0\x00", 0x82, "AUTH"},
				{f.rawConnect(0xc2, rawString("door")), 0x82, "has had its CONNECT"},
			})
		})
		s.v5("so does a misused property or option", func(f *specCase) {
			publish := func(properties string) string { return "\x30" + rawSized(rawString(f.topic)+rawSized(properties)) }
			subscribe := func(properties, filter, options string) string {
				return "\x82" + rawSized("\x00\x01"+rawSized(properties)+rawString(filter)+options)
			}
			expectClosed(f, []violation{
				{publish("\x7f\x00"), 0x81, "0x7f"},
				{publish("\x01\x01\x01\x01"), 0x82, "twice"},
				{publish("\x01\x02"), 0x82, "value 2"},
				{publish("\x0b\x01"), 0x81, "0x0b"},
				{publish("\x08" + rawString("a/#")), 0x82, "response topic"},
				{publish("\x23\x00\x00"), 0x94, "alias 0"},
				{publish("\x23\x00\x41"), 0x94, "alias 65"},
				{subscribe("\x0b\x00", "a", "\x00"), 0x82, "value 0"},
				{subscribe("", "a", "\x30"), 0x82, "retain handling"},
				{subscribe("", "$share/group/a", "\x04"), 0x82, "no local"},
			})
		})
		s.both("so does an acknowledgement of the wrong kind", func(f *specCase) {
			for qos, wrong := range map[byte]func(id uint16) packets.Packet{
				1: func(id uint16) packets.Packet { return &packets.Pubrec{PacketID: id} },
				2: func(id uint16) packets.Packet { return &packets.Puback{PacketID: id} },
			} {
				c := f.subscriber("door", f.topic, 2)
				f.publish(qos, "message")
				c.Send(wrong(c.Receive().PacketID))
				f.expectEnd(c, 0x82, "out of turn")
			}
		})
		s.both("a malformed CONNECT gets no session", func(f *specCase) {
			id := rawString("door")
			for _, packet := range []string{f.rawConnect(0xc3, id), f.rawConnect(0xca, id), f.rawConnect(0xe2, id), f.rawConnect(0xc2, rawString("\xff"))} {
				c := dial(f.T, f.b, f.version)
				sendRaw(c, packet)
				if f.isV5() {
					answer := mqttrig.Await[*packets.Connack](c)
					f.expectReason(answer.ReasonCode, answer.Properties, 0x81, "CONNECT")
				}
				if p, err := c.TryRead(); !errors.Is(err, io.EOF) {
					f.Errorf("%.20q is answered by %v, %v", packet, p, err)
				}
			}
		})
		s.both("the first packet must be CONNECT", func(f *specCase) {
			c := dial(f.T, f.b, f.version)
			c.Send(new(packets.Pingreq))
			if p, err := c.TryRead(); !errors.Is(err, io.EOF) {
				f.Errorf("it is answered by %v, %v", p, err)
			}
		})
		s.v5("a limit of 0 in CONNECT is a protocol error", func(f *specCase) {
			login := mqttrig.Login("door", f.token)
			login.Properties = &packets.Properties{ReceiveMaximum: new(uint16(0))}
			f.expectConnectRefused(login, 0x82, "value 0")
			login.Properties = &packets.Properties{MaximumPacketSize: new(uint32(0))}
			f.expectConnectRefused(login, 0x82, "value 0")
		})
		s.both("the packets before a malformed one take effect, and the session stays", func(f *specCase) {
			watcher := f.subscriber("watcher", f.topic, 1)
			c := f.persistent("door")
			sendRaw(c, "\x30"+rawSized(rawString(f.topic)+f.rawProperties("")+"good")+"\x00\x00")
			watcher.Expect("good")
			f.resumed("door")
		})
	})
}
