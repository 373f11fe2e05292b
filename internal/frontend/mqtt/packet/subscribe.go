package packet

import "encoding/binary"

// The options of a subscription. 3.1.1 has only the QoS.
const (
	optionQoS               = 0b0000_0011
	optionNoLocal           = 0b0000_0100
	optionRetainAsPublished = 0b0000_1000
	optionRetainHandling    = 0b0011_0000
	optionReserved          = 0b1100_0000
)

// MaxFilters limits the topic filters of one packet, each of which takes more memory than its encoding.
const MaxFilters = 1024

// A Filter is one topic filter of a SUBSCRIBE packet with its options, or one of an UNSUBSCRIBE packet.
type Filter struct {
	Text              string
	QoS               uint8
	NoLocal           bool
	RetainAsPublished bool
	// RetainHandling is 0 to be sent the retained messages, 1 for that only if the subscription is new, and 2 for never.
	RetainHandling uint8
}

// Subscribe is a SUBSCRIBE or an UNSUBSCRIBE packet.
type Subscribe struct {
	PacketID   uint16
	Properties Properties
	Filters    []Filter
}

// ParseSubscribe decodes a SUBSCRIBE or an UNSUBSCRIBE packet. It does not check the filters' wildcards.
func ParseSubscribe(p Packet, version Version) (Subscribe, *Error) {
	r := reader{rest: p.Body, in: p.Type}
	s := Subscribe{PacketID: r.packetID()}
	s.Properties = r.properties(version)
	if len(r.rest) == 0 {
		r.fail(ProtocolError, "has no topic filter; give at least one")
	}
	for len(r.rest) > 0 {
		if len(s.Filters) == MaxFilters {
			r.fail(PacketTooLarge, "has over %d topic filters; send fewer at once", MaxFilters)
		}
		f := Filter{Text: string(r.string())}
		if p.Type == TypeSubscribe {
			r.options(&f, version)
		}
		s.Filters = append(s.Filters, f)
	}
	return s, r.err
}

func (r *reader) options(f *Filter, version Version) {
	options := r.byte()
	f.QoS = options & optionQoS
	f.NoLocal = options&optionNoLocal != 0
	f.RetainAsPublished = options&optionRetainAsPublished != 0
	f.RetainHandling = options & optionRetainHandling >> 4
	switch {
	case options&optionReserved != 0, version != V5 && options != f.QoS:
		r.fail(MalformedPacket, "has a reserved bit of its options set; clear it")
	case f.QoS > 2 || f.RetainHandling > 2:
		r.fail(ProtocolError, "gives a QoS or a retain handling of 3; use 0, 1 or 2")
	}
}

// Suback is a SUBACK or an UNSUBACK packet.
type Suback struct {
	Type       Type
	PacketID   uint16
	Properties Properties
	// Reasons has one code for each filter. For a subscription that has been made, that is its QoS.
	Reasons []Reason
}

// Append appends s as a packet. In 3.1.1, SUBACK has one code for all failures, and UNSUBACK has no codes.
func (s Suback) Append(b []byte, version Version) []byte {
	if version != V5 && s.Type == TypeUnsuback {
		s.Reasons = nil
	}
	b = appendHeader(b, s.Type, 0, 2+s.Properties.size(version)+len(s.Reasons))
	b = s.Properties.append(binary.BigEndian.AppendUint16(b, s.PacketID), version)
	for _, reason := range s.Reasons {
		if version != V5 && reason.IsFailure() {
			reason = UnspecifiedError
		}
		b = append(b, byte(reason))
	}
	return b
}
