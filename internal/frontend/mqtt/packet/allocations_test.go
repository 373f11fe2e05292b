package packet

import (
	"bytes"
	"testing"
)

// expectNoAllocations runs a packet through a Parser and then through echo, which must append it again.
func expectNoAllocations(t *testing.T, encoded []byte, echo func(b []byte, p Packet) []byte) {
	t.Helper()
	parser := Parser{MaxSize: len(encoded)}
	out := make([]byte, 0, len(encoded))
	allocations := testing.AllocsPerRun(100, func() {
		parser.Feed(encoded)
		p, _, _ := parser.Next()
		out = echo(out[:0], p)
		parser.Keep()
	})
	if allocations != 0 || !bytes.Equal(out, encoded) {
		t.Errorf("%q comes out as %q after %v allocations, want the same after none", encoded, out, allocations)
	}
}

func TestPublishCostsNoAllocation(t *testing.T) {
	properties := Properties(nil).AddNumber(TopicAlias, 7).Add(ResponseTopic, "replies").AddUser("unit", "°C")
	for _, version := range versions {
		for qos := range uint8(3) {
			sent := Publish{Topic: []byte("home/door"), Payload: []byte("open"), QoS: qos, PacketID: 1, Properties: properties}
			expectNoAllocations(t, sent.Append(nil, version), func(b []byte, p Packet) []byte {
				var m Publish
				if m.Parse(p, version) != nil || version == V5 && m.Properties.Number(TopicAlias, 0) != 7 {
					return nil
				}
				return m.Append(b, version)
			})
		}
	}
}

func TestAnAcknowledgementCostsNoAllocation(t *testing.T) {
	for _, version := range versions {
		for kind := TypePuback; kind <= TypePubcomp; kind++ {
			plain := Ack{Type: kind, PacketID: 1}
			refusal := Ack{Type: kind, PacketID: 1, Reason: NotAuthorized, Properties: Properties(nil).Add(ReasonString, "no")}
			for _, sent := range []Ack{plain, refusal} {
				expectNoAllocations(t, sent.Append(nil, version), func(b []byte, p Packet) []byte {
					a, err := ParseAck(p, version)
					if err != nil {
						return nil
					}
					return a.Append(b, version)
				})
			}
		}
	}
}
