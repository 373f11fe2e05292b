package packet

// This file has what a client needs beyond the packets that both sides send. The demo's simulated devices use it.

import "encoding/binary"

// Append appends c as a packet. It has a user name and a password only if those are not empty.
func (c *Connect) Append(b []byte) []byte {
	var flags byte
	if c.CleanStart {
		flags |= connectCleanStart
	}
	payload := appendBinary(nil, c.ClientID)
	if will := c.Will; will != nil {
		flags |= connectWill | will.QoS*connectWillQoS
		if will.Retain {
			flags |= connectWillRetain
		}
		payload = will.Properties.append(payload, c.Version)
		payload = appendBinary(payload, will.Topic)
		payload = appendBinary(payload, will.Payload)
	}
	if c.UserName != "" {
		flags |= connectUserName
		payload = appendBinary(payload, c.UserName)
	}
	if len(c.Password) > 0 {
		flags |= connectPassword
		payload = appendBinary(payload, c.Password)
	}
	body := append(appendBinary(nil, "MQTT"), byte(c.Version), flags)
	body = binary.BigEndian.AppendUint16(body, c.KeepAlive)
	body = c.Properties.append(body, c.Version)
	body = append(body, payload...)
	return append(appendHeader(b, TypeConnect, 0, len(body)), body...)
}

// ParseConnackCode returns the code in a CONNACK packet, which is 0 in both versions if the client has been accepted.
func ParseConnackCode(p Packet) (byte, *Error) {
	r := reader{rest: p.Body, in: TypeConnack}
	r.take(1) // whether a session is present
	code := r.byte()
	return code, r.err
}

// Append appends s as a SUBSCRIBE packet.
func (s Subscribe) Append(b []byte, version Version) []byte {
	body := binary.BigEndian.AppendUint16(nil, s.PacketID)
	body = s.Properties.append(body, version)
	for _, f := range s.Filters {
		options := f.QoS | f.RetainHandling<<4
		if f.NoLocal {
			options |= optionNoLocal
		}
		if f.RetainAsPublished {
			options |= optionRetainAsPublished
		}
		body = append(appendBinary(body, f.Text), options)
	}
	return append(appendHeader(b, TypeSubscribe, TypeSubscribe.fixedFlags(), len(body)), body...)
}

// ParseSuback decodes a SUBACK packet.
func ParseSuback(p Packet, version Version) (Suback, *Error) {
	r := reader{rest: p.Body, in: TypeSuback}
	s := Suback{Type: TypeSuback, PacketID: r.packetID()}
	if version == V5 { // They are skipped, because the reader knows only which properties a client may send.
		r.take(int(r.varint()))
	}
	for _, code := range r.rest {
		s.Reasons = append(s.Reasons, Reason(code))
	}
	return s, r.err
}
