package packet

import (
	"strings"
	"testing"
)

// A malformedCase is a packet that must be refused with a code, and with a text that has the given part.
type malformedCase struct {
	name    string
	version Version
	encoded []byte
	reason  Reason
	text    string
}

// connectPacket returns a CONNECT packet with the given flags, in which rest follows the keep-alive.
func connectPacket(version Version, flags byte, rest string) []byte {
	return framed(0x10, str("MQTT")+string([]byte{byte(version), flags, 0, 60})+rest)
}

func publishWith(properties string) []byte { return framed(0x30, str("t")+props(properties)) }

func connectWith(properties string) []byte { return connectPacket(V5, 0, props(properties)+str("id")) }

func willWith(properties string) []byte {
	return connectPacket(V5, 0x04, props("")+str("id")+props(properties)+str("t")+str("gone"))
}

var malformedCases = []malformedCase{
	{"the reserved type", V5, framed(0x00, ""), MalformedPacket, "0x00"},
	{"flags on CONNECT", V5, framed(0x11, ""), MalformedPacket, "0x11"},
	{"flags on PUBACK", V5, framed(0x42, "\x00\x01"), MalformedPacket, "0x42"},
	{"no flags on PUBREL", V311, framed(0x60, "\x00\x01"), MalformedPacket, "0x60"},
	{"no flags on SUBSCRIBE", V311, framed(0x80, "\x00\x01"+str("t")+"\x00"), MalformedPacket, "0x80"},
	{"DUP on UNSUBSCRIBE", V311, framed(0xaa, "\x00\x01"+str("t")), MalformedPacket, "0xaa"},
	{"flags on DISCONNECT", V311, framed(0xe1, ""), MalformedPacket, "0xe1"},
	{"a length of five bytes", V5, []byte("\x30\x80\x80\x80\x80"), MalformedPacket, "remaining length"},
	{"a padded length", V5, []byte("\xc0\x80\x00"), MalformedPacket, "remaining length"},

	{"an empty CONNECT", V5, framed(0x10, ""), MalformedPacket, "ends within a field"},
	{"another protocol", V5, framed(0x10, str("AMQP")+"\x04"), MalformedPacket, `"AMQP"`},
	{"MQTT 3.1", V311, framed(0x10, str("MQIsdp")+"\x03"), UnsupportedVersion, "level 3"},
	{"3.1's name with level 4", V311, framed(0x10, str("MQIsdp")+"\x04"), UnsupportedVersion, "MQIsdp"},
	{"level 6", V5, connectPacket(6, 0, str("id")), UnsupportedVersion, "level 6"},
	{"a mosquitto bridge's private level", V311, connectPacket(0x84, 0, str("id")), UnsupportedVersion, "level 132"},
	{"CONNECT's reserved flag", V311, connectPacket(V311, 0x01, str("id")), MalformedPacket, "reserved flag"},
	{"a will with QoS 3", V311, connectPacket(V311, 0x1c, str("id")+str("t")+str("")), MalformedPacket, "QoS 3"},
	{"a will's QoS without a will", V311, connectPacket(V311, 0x08, str("id")), MalformedPacket, "has no will"},
	{"a will's retain without a will", V311, connectPacket(V311, 0x20, str("id")), MalformedPacket, "has no will"},
	{"a password alone in 3.1.1", V311, connectPacket(V311, 0x40, str("id")+str("secret")), MalformedPacket, "without a user name"},
	{"no client id", V311, connectPacket(V311, 0, ""), MalformedPacket, "ends within a field"},
	{"U+0000 in a client id", V311, connectPacket(V311, 0, str("a\x00")), MalformedPacket, "U+0000"},
	{"a missing user name", V311, connectPacket(V311, 0x80, str("id")), MalformedPacket, "ends within a field"},
	{"a user name that is not UTF-8", V311, connectPacket(V311, 0x80, str("id")+str("\xff")), MalformedPacket, "not UTF-8"},
	{"a missing password", V311, connectPacket(V311, 0xc0, str("id")+str("user")), MalformedPacket, "ends within a field"},
	{"a user name without its flag", V311, connectPacket(V311, 0, str("id")+str("user")), MalformedPacket, "6 bytes after"},
	{"a will without a payload", V311, connectPacket(V311, 0x04, str("id")+str("t")), MalformedPacket, "the will ends"},
	{"a wildcard in a will's topic", V311, connectPacket(V311, 0x04, str("id")+str("a/#")+str("")), TopicNameInvalid, "the will has the topic"},
	{"a receive maximum of 0", V5, connectWith("\x21\x00\x00"), ProtocolError, "0x21 the value 0"},
	{"a maximum packet size of 0", V5, connectWith("\x27\x00\x00\x00\x00"), ProtocolError, "0x27 the value 0"},
	{"request problem information of 2", V5, connectWith("\x17\x02"), ProtocolError, "0x17 the value 2"},
	{"request response information of 2", V5, connectWith("\x19\x02"), ProtocolError, "0x19 the value 2"},
	{"a will delay outside the will", V5, connectWith("\x18\x00\x00\x00\x01"), MalformedPacket, "may not send there"},
	{"a server's property in CONNECT", V5, connectWith("\x13\x00\x01"), MalformedPacket, "may not send there"},
	{"a session expiry in the will", V5, willWith("\x11\x00\x00\x00\x01"), MalformedPacket, "the will has the property 0x11"},
	{"a topic alias in the will", V5, willWith("\x23\x00\x01"), MalformedPacket, "the will has the property 0x23"},

	{"PUBLISH with QoS 3", V311, framed(0x36, str("t")+"\x00\x01"), MalformedPacket, "QoS 3"},
	{"DUP with QoS 0", V311, framed(0x38, str("t")), MalformedPacket, "DUP"},
	{"a topic that is cut short", V311, framed(0x30, "\x00\x02t"), MalformedPacket, "ends within a field"},
	{"+ in a topic", V311, framed(0x30, str("a+b")), TopicNameInvalid, `"a+b"`},
	{"# in a topic", V311, framed(0x30, str("#")), TopicNameInvalid, `"#"`},
	{"U+0000 in a topic", V311, framed(0x30, str("a\x00b")), MalformedPacket, "U+0000"},
	{"a surrogate in a topic", V311, framed(0x30, str("\xed\xa0\x80")), MalformedPacket, "not UTF-8"},
	{"an overlong character in a topic", V311, framed(0x30, str("\xc0\xaf")), MalformedPacket, "not UTF-8"},
	{"PUBLISH without its identifier", V311, framed(0x32, str("t")), MalformedPacket, "ends within a field"},
	{"PUBLISH with the identifier 0", V311, framed(0x34, str("t")+"\x00\x00"), ProtocolError, "identifier 0"},
	{"no length of properties", V5, framed(0x30, str("t")), MalformedPacket, "variable byte integer"},
	{"a padded length of properties", V5, framed(0x30, str("t")+"\x80\x00"), MalformedPacket, "variable byte integer"},
	{"properties that outrun the packet", V5, framed(0x30, str("t")+"\x03\x01\x01"), MalformedPacket, "ends within a field"},
	{"a property that outruns the properties", V5, framed(0x30, str("t")+props("\x02\x00")+"payload"), MalformedPacket, "ends within a field"},
	{"the property 0", V5, publishWith("\x00"), MalformedPacket, "0x00"},
	{"an unassigned property", V5, publishWith("\x04\x00"), MalformedPacket, "0x04"},
	{"a property after the last", V5, publishWith("\x28\x01"), MalformedPacket, "0x28"},
	{"a repeated property", V5, publishWith("\x01\x01\x01\x01"), ProtocolError, "0x01 twice"},
	{"a payload format of 2", V5, publishWith("\x01\x02"), ProtocolError, "the value 2"},
	{"a subscription identifier in PUBLISH", V5, publishWith("\x0b\x01"), MalformedPacket, "may not send there"},
	{"a wildcard in a response topic", V5, publishWith("\x08" + str("a/+")), ProtocolError, "response topic"},
	{"a content type that is not UTF-8", V5, publishWith("\x03" + str("\xff")), MalformedPacket, "not UTF-8"},
	{"a user property without a value", V5, publishWith("\x26" + str("name")), MalformedPacket, "ends within a field"},
	{"U+0000 in a user property", V5, publishWith("\x26" + str("name") + str("\x00")), MalformedPacket, "U+0000"},

	{"PUBACK with half an identifier", V5, framed(0x40, "\x01"), MalformedPacket, "PUBACK ends"},
	{"PUBREC with the identifier 0", V5, framed(0x50, "\x00\x00"), ProtocolError, "PUBREC has the packet identifier 0"},
	{"PUBREL with a reason in 3.1.1", V311, framed(0x62, "\x00\x01\x00"), MalformedPacket, "PUBREL has 1 bytes after"},
	{"bytes after PUBCOMP's properties", V5, framed(0x70, "\x00\x01\x00\x00\x00"), MalformedPacket, "PUBCOMP has 1 bytes after"},
	{"a content type in PUBACK", V5, framed(0x40, "\x00\x01\x00"+props("\x03"+str("a"))), MalformedPacket, "may not send there"},

	{"SUBSCRIBE with the identifier 0", V311, framed(0x82, "\x00\x00"+str("t")+"\x00"), ProtocolError, "identifier 0"},
	{"SUBSCRIBE without a filter", V5, framed(0x82, "\x00\x01\x00"), ProtocolError, "no topic filter"},
	{"a filter without options", V311, framed(0x82, "\x00\x01"+str("t")), MalformedPacket, "ends within a field"},
	{"a filter that is not UTF-8", V311, framed(0x82, "\x00\x01"+str("\xff")+"\x00"), MalformedPacket, "not UTF-8"},
	{"a reserved option", V5, framed(0x82, "\x00\x01\x00"+str("t")+"\x40"), MalformedPacket, "reserved bit"},
	{"no local in 3.1.1", V311, framed(0x82, "\x00\x01"+str("t")+"\x04"), MalformedPacket, "reserved bit"},
	{"a subscription with QoS 3", V5, framed(0x82, "\x00\x01\x00"+str("t")+"\x03"), ProtocolError, "of 3"},
	{"a retain handling of 3", V5, framed(0x82, "\x00\x01\x00"+str("t")+"\x30"), ProtocolError, "of 3"},
	{"a subscription identifier of 0", V5, framed(0x82, "\x00\x01"+props("\x0b\x00")+str("t")+"\x00"), ProtocolError, "the value 0"},
	{"two subscription identifiers", V5, framed(0x82, "\x00\x01"+props("\x0b\x01\x0b\x02")+str("t")+"\x00"), ProtocolError, "twice"},
	{"too many filters", V311, framed(0xa2, "\x00\x01"+strings.Repeat(str("t"), MaxFilters+1)), PacketTooLarge, "over 1024"},
	{"UNSUBSCRIBE without a filter", V311, framed(0xa2, "\x00\x01"), ProtocolError, "UNSUBSCRIBE has no topic filter"},
	{"a subscription identifier in UNSUBSCRIBE", V5, framed(0xa2, "\x00\x01"+props("\x0b\x01")+str("t")), MalformedPacket, "may not send there"},

	{"PINGREQ with a body", V5, framed(0xc0, "\x00"), MalformedPacket, "PINGREQ has 1 bytes after"},
	{"DISCONNECT with a reason in 3.1.1", V311, framed(0xe0, "\x00"), MalformedPacket, "DISCONNECT has 1 bytes after"},
	{"a will delay in DISCONNECT", V5, framed(0xe0, "\x00"+props("\x18\x00\x00\x00\x01")), MalformedPacket, "may not send there"},
}

func TestAMalformedPacketIsRefusedWithItsCode(t *testing.T) {
	for _, c := range malformedCases {
		_, err := decode(c.encoded, c.version)
		if err == nil {
			t.Errorf("%s is accepted", c.name)
		} else if err.Reason != c.reason || !strings.Contains(err.Text, c.text) {
			t.Errorf("%s is refused with 0x%02x and %q, want 0x%02x and %q in the text", c.name, err.Reason, err.Text, c.reason, c.text)
		}
	}
}

// unusualPackets are valid in MQTT 5, although they are close to a malformed case or Paho never writes them.
var unusualPackets = map[string][]byte{
	"a password alone":              connectPacket(V5, 0x40, props("")+str("")+str("\x00\xff")),
	"a will with each property":     willWith("\x01\x01\x02\x00\x00\x00\x09\x03" + str("a/b") + "\x08" + str("r") + "\x09" + str("\x00\xff") + "\x18\x00\x00\x00\x05"),
	"a repeated user property":      publishWith(strings.Repeat("\x26"+str("")+str(""), 2)),
	"an alias in place of a topic":  framed(0x30, str("")+props("\x23\x00\x01")),
	"a byte order mark in a topic":  framed(0x30, str("\ufefft")+props("")),
	"PUBACK without a reason":       framed(0x40, "\x00\x01"),
	"PUBREC without properties":     framed(0x50, "\x00\x01\x80"),
	"DISCONNECT without a reason":   framed(0xe0, ""),
	"DISCONNECT without properties": framed(0xe0, "\x04"),
	"the highest subscription id":   framed(0x82, "\x00\x01"+props("\x0b\xff\xff\xff\x7f")+str("t")+"\x2e"),
	"as many filters as allowed":    framed(0xa2, "\x00\x01\x00"+strings.Repeat(str("t"), MaxFilters)),
}

func TestAnUnusualPacketIsAccepted(t *testing.T) {
	for name, encoded := range unusualPackets {
		if p, err := decode(encoded, V5); p == nil || err != nil {
			t.Errorf("%s is refused: %v", name, err)
		}
	}
}

// The server needs the version to write its refusal in a form that the client can read.
func TestAMalformedConnectStillGivesItsVersion(t *testing.T) {
	for _, version := range versions {
		c, err := ParseConnect(Packet{Type: TypeConnect, Body: append([]byte(str("MQTT")), byte(version))})
		if err == nil || c.Version != version {
			t.Errorf("got version %d and the error %v, want version %d and an error", c.Version, err, version)
		}
	}
}
