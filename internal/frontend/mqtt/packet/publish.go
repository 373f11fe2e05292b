package packet

import "encoding/binary"

// The flags of PUBLISH. The QoS is in the two bits between them.
const (
	publishRetain    = 0b0001
	publishDuplicate = 0b1000
)

// Publish is a PUBLISH packet.
type Publish struct {
	Topic      []byte // empty if a topic alias stands for it
	Payload    []byte
	Properties Properties
	PacketID   uint16 // 0 with QoS 0
	QoS        uint8
	Retain     bool
	Duplicate  bool
}

// Parse decodes a PUBLISH packet into m.
func (m *Publish) Parse(p Packet, version Version) *Error {
	r := reader{rest: p.Body, in: TypePublish}
	*m = Publish{QoS: p.Flags >> 1 & 0b11, Retain: p.Flags&publishRetain != 0, Duplicate: p.Flags&publishDuplicate != 0}
	switch {
	case m.QoS > 2:
		r.fail(MalformedPacket, "has QoS 3; use 0, 1 or 2")
	case m.QoS == 0 && m.Duplicate:
		r.fail(MalformedPacket, "has QoS 0 and the flag DUP; clear that")
	}
	m.Topic = r.topicName()
	if m.QoS > 0 {
		m.PacketID = r.packetID()
	}
	m.Properties = r.properties(version)
	m.Payload = r.rest
	return r.err
}

func (m *Publish) length(version Version) int {
	length := 2 + len(m.Topic) + m.Properties.size(version) + len(m.Payload)
	if m.QoS > 0 {
		length += 2
	}
	return length
}

// Size returns how much Append adds.
func (m *Publish) Size(version Version) int {
	length := m.length(version)
	return 1 + sizeVarint(length) + length
}

// Append appends m as a packet.
func (m *Publish) Append(b []byte, version Version) []byte {
	flags := m.QoS << 1
	if m.Retain {
		flags |= publishRetain
	}
	if m.Duplicate {
		flags |= publishDuplicate
	}
	b = appendBinary(appendHeader(b, TypePublish, flags, m.length(version)), m.Topic)
	if m.QoS > 0 {
		b = binary.BigEndian.AppendUint16(b, m.PacketID)
	}
	return append(m.Properties.append(b, version), m.Payload...)
}

// An Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP packet. In 3.1.1 it has neither a reason nor properties.
type Ack struct {
	Type       Type
	PacketID   uint16
	Reason     Reason
	Properties Properties
}

// ParseAck decodes an Ack.
func ParseAck(p Packet, version Version) (Ack, *Error) {
	r := reader{rest: p.Body, in: p.Type}
	a := Ack{Type: p.Type, PacketID: r.packetID()}
	a.Reason, a.Properties = r.optionalReason(version)
	return a, r.end()
}

// Append appends a as a packet, in its shortest form.
func (a Ack) Append(b []byte, version Version) []byte {
	if version != V5 || a.Reason == Success && len(a.Properties) == 0 {
		return binary.BigEndian.AppendUint16(appendHeader(b, a.Type, a.Type.fixedFlags(), 2), a.PacketID)
	}
	b = binary.BigEndian.AppendUint16(appendHeader(b, a.Type, a.Type.fixedFlags(), 3+a.Properties.size(version)), a.PacketID)
	return a.Properties.append(append(b, byte(a.Reason)), version)
}
