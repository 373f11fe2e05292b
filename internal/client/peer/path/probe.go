package path

import (
	"crypto/hmac"
	"crypto/sha256"
	"net/netip"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/peerpb"
)

// Marker is a probe's first byte. The receiver's ID follows, just where a QUIC
// short header has its connection id.
const Marker = 15

// An ID names one end of a connection.
type ID [8]byte

const (
	headerSize = 1 + len(ID{})
	macSize    = 16
)

// seal returns the packet for a probe: the marker, the receiver's id, the message and a MAC.
func seal(key []byte, to ID, p *peerpb.PeerProbe) []byte {
	b, _ := proto.MarshalOptions{}.MarshalAppend(append([]byte{Marker}, to[:]...), p) // cannot fail: addresses are ASCII
	return append(b, mac(key, b)...)
}

// open checks a packet's MAC, and decodes its probe.
func open(key, b []byte) (*peerpb.PeerProbe, bool) {
	end := len(b) - macSize
	if end < headerSize || !hmac.Equal(b[end:], mac(key, b[:end])) {
		return nil, false
	}
	p := new(peerpb.PeerProbe)
	return p, proto.Unmarshal(b[headerSize:end], p) == nil
}

func mac(key, b []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(b)
	return h.Sum(nil)[:macSize]
}

func format(addresses []netip.AddrPort) []string {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = address.String()
	}
	return texts
}
