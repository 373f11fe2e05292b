package wire

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// A DatagramKind is a datagram's first byte. The values avoid those of the other protocols that
// share the socket: STUN has 0 to 3, hole punching has 15, and QUIC has 64 and up.
type DatagramKind byte

// The kinds of datagram, with their bodies.
const (
	DatagramLocate      DatagramKind = 4  // Locate
	DatagramLocated     DatagramKind = 5  // Located
	DatagramLogin       DatagramKind = 6  // Login
	DatagramLoginAnswer DatagramKind = 7  // the handshake's second message
	DatagramRefusal     DatagramKind = 8  // Refusal
	DatagramSealed      DatagramKind = 9  // a counter, then an encrypted Pulse or Echo
	DatagramReflect     DatagramKind = 10 // padding
	DatagramReflection  DatagramKind = 11 // Reflection
	DatagramSigned      DatagramKind = 12 // between servers: a report or a request, then a MAC
	DatagramReceipt     DatagramKind = 13 // its answer, then a MAC
)

// Sizes of datagrams, in bytes. A server never answers with more bytes than it received, so that
// it cannot be used to amplify traffic. Requests are padded to leave space for their answers.
const (
	DatagramHeaderSize = 10
	MaxDatagram        = 1200 // fits any IPv6 path unfragmented
	MinRequestSize     = 512  // of a Locate or a Login
	EchoSize           = 64   // of a reflect request, and of a Pulse for each Echo that it asks for
)

// The reasons for which a datagram cannot be read.
var (
	ErrNotDatagram     = errors.New("wire: not a Mooring datagram")
	ErrDatagramVersion = errors.New("wire: datagram of another protocol version")
)

// paddingField is the field number that every padded message reserves for padding.
const paddingField = 15

// A Datagram is the envelope of everything that Mooring sends over UDP.
type Datagram struct {
	Kind DatagramKind
	ID   uint64 // random in a request and repeated in its answer; the ID of a login becomes its session's id
	Body []byte
}

// ParseDatagram splits b without copying it. With ErrDatagramVersion the
// result is still valid, so that the request can be refused.
func ParseDatagram(b []byte) (Datagram, error) {
	if len(b) < DatagramHeaderSize || len(b) > MaxDatagram {
		return Datagram{}, ErrNotDatagram
	}
	kind := DatagramKind(b[0])
	if kind < DatagramLocate || kind > DatagramReceipt {
		return Datagram{}, ErrNotDatagram
	}
	d := Datagram{Kind: kind, ID: binary.BigEndian.Uint64(b[2:]), Body: b[DatagramHeaderSize:]}
	if b[1] != Version {
		return d, ErrDatagramVersion
	}
	return d, nil
}

// Append appends the datagram to b.
func (d Datagram) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(append(b, byte(d.Kind), Version), d.ID)
	return append(b, d.Body...)
}

// NewDatagram returns a datagram whose body is m, padded to at least size bytes in all.
func NewDatagram(kind DatagramKind, id uint64, m proto.Message, size int) []byte {
	return AppendPadded(Datagram{Kind: kind, ID: id}.Append(make([]byte, 0, max(size, EchoSize))), m, size)
}

// AppendPadded appends m to b, and then padding until b holds at least size bytes.
// It panics if a string in m is not UTF-8.
func AppendPadded(b []byte, m proto.Message, size int) []byte {
	b, err := proto.MarshalOptions{}.MarshalAppend(b, m)
	if err != nil {
		panic(err)
	}
	for len(b) < size {
		n := max(size-len(b)-2, 0)               // the tag takes one byte, and the length at least one
		n -= protowire.SizeVarint(uint64(n)) - 1 // allow for a longer length
		b = protowire.AppendTag(b, paddingField, protowire.BytesType)
		b = append(protowire.AppendVarint(b, uint64(n)), make([]byte, n)...)
	}
	return b
}

// UnmarshalPadded decodes b into m and skips its padding.
func UnmarshalPadded(b []byte, m proto.Message) error {
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(b, m)
}

// AppendAddress appends an address as datagrams carry it: 4 or 16 bytes of IP address, then a big-endian port.
func AppendAddress(b []byte, a netip.AddrPort) []byte {
	return binary.BigEndian.AppendUint16(append(b, a.Addr().AsSlice()...), a.Port())
}

// ParseAddress reads what AppendAddress wrote. Anything else gives the zero, invalid address.
func ParseAddress(b []byte) netip.AddrPort {
	n := max(len(b)-2, 0)
	ip, ok := netip.AddrFromSlice(b[:n])
	if !ok {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(b[n:]))
}

// Echoes returns the most answers that a Pulse with this purpose can get. Pad the Pulse to EchoSize bytes for each.
func (p Purpose) Echoes() int {
	switch p {
	case Purpose_PURPOSE_FILTERING:
		return 3
	case Purpose_PURPOSE_KNOCK:
		return 2
	case Purpose_PURPOSE_LOGOUT:
		return 0
	}
	return 1
}
