package packet

import "slices"

// A Parser cuts a stream into packets, whatever the pieces in which that arrives. It copies only a packet
// that is cut in two, and holds no memory between packets. Its zero value needs only MaxSize.
type Parser struct {
	// MaxSize limits a packet, with its header. A larger one is refused as soon as its header has come.
	MaxSize int

	partial  []byte // the start of a packet, which data continues
	data     []byte
	borrowed bool // data is still the caller's
}

// Feed adds data to what Next reads. The Parser goes on using data's memory until Keep is called.
func (p *Parser) Feed(data []byte) {
	p.borrowed = len(p.data) == 0
	if p.borrowed {
		p.data = data
	} else {
		p.data = append(slices.Clip(p.data), data...)
	}
}

// Keep copies what Next has yet to read, so that the caller of Feed can reuse its memory.
func (p *Parser) Keep() {
	switch {
	case len(p.data) == 0:
		p.data = nil
	case p.borrowed:
		p.data = slices.Clone(p.data)
	}
	p.borrowed = false
}

// Held returns how many bytes it has of packets that Next has yet to return.
func (p *Parser) Held() int { return len(p.partial) + len(p.data) }

// Next returns the next packet, if that has arrived whole. Its body is valid until Keep. After an error, Next must not be called again.
func (p *Parser) Next() (_ Packet, whole bool, _ *Error) {
	if len(p.partial) == 0 {
		header, size, err := p.measure(p.data)
		if err != nil {
			return Packet{}, false, err
		}
		if header > 0 && size <= len(p.data) {
			encoded := p.data[:size:size]
			p.data = p.data[size:]
			return newPacket(encoded, header)
		}
	}
	for len(p.data) > 0 {
		_, size, _ := p.measure(p.partial)
		n := min(max(size-len(p.partial), 1), len(p.data)) // Until the header is whole, the size is 0.
		p.partial = append(p.partial, p.data[:n]...)
		p.data = p.data[n:]
		header, size, err := p.measure(p.partial)
		if err != nil {
			return Packet{}, false, err
		}
		if encoded := p.partial; len(encoded) == size {
			p.partial = nil
			return newPacket(encoded, header)
		}
	}
	return Packet{}, false, nil
}

// measure returns the sizes of the header and of the whole packet that b starts with. Both are 0 if b ends within the header.
func (p *Parser) measure(b []byte) (header, size int, _ *Error) {
	if len(b) < 2 {
		return 0, 0, nil
	}
	length, n := consumeVarint(b[1:])
	size = 1 + n + int(length)
	switch {
	case n < 0:
		return 0, 0, Errorf(MalformedPacket, "a packet's remaining length is malformed; write it in as few bytes as it needs, and at most four")
	case n == 0:
		return 0, 0, nil
	case size > p.MaxSize:
		return 0, 0, Errorf(PacketTooLarge, "a packet has %d bytes, limit %d; send less at once", size, p.MaxSize)
	}
	return 1 + n, size, nil
}

func newPacket(encoded []byte, header int) (_ Packet, whole bool, _ *Error) {
	p := Packet{Type: Type(encoded[0] >> 4), Flags: encoded[0] & 0x0f, Body: encoded[header:]}
	if p.Type == 0 || p.Type != TypePublish && p.Flags != p.Type.fixedFlags() {
		return Packet{}, false, Errorf(MalformedPacket, "no packet starts with the byte 0x%02x; check the client's framing", encoded[0])
	}
	return p, true, nil
}
