package noise

import (
	"crypto/hmac"
	"crypto/sha256"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

// SignedOverhead is the size of a signed datagram without its body.
const SignedOverhead = wire.DatagramHeaderSize + sha256.Size

// MaxSkew is how far the clocks of two servers may differ.
const MaxSkew = time.Minute

// A Signer authenticates datagrams between servers that hold the cluster key. It signs with the
// current key, and verifies with any key of the key ring.
type Signer struct{ keys [][]byte }

// NewSigner returns a Signer for one purpose. Its datagrams fail verification by a Signer for any other.
func NewSigner(key *token.Key, purpose string) (s Signer) {
	for _, one := range key.All() {
		s.keys = append(s.keys, one.Derive(purpose))
	}
	return s
}

// Sign encodes m into a signed datagram that is padded to at least size bytes.
func (s Signer) Sign(kind wire.DatagramKind, id uint64, m proto.Message, size int) []byte {
	b := wire.NewDatagram(kind, id, m, size-sha256.Size)
	return append(b, token.MAC(s.keys[0], b)...)
}

// Verify checks a datagram that Sign made, and decodes it into m.
func (s Signer) Verify(b []byte, m proto.Message) error {
	if len(b) < SignedOverhead {
		return ErrForged
	}
	end := len(b) - sha256.Size
	signedWith := func(key []byte) bool { return hmac.Equal(b[end:], token.MAC(key, b[:end])) }
	if !slices.ContainsFunc(s.keys, signedWith) {
		return ErrForged
	}
	return wire.UnmarshalPadded(b[wire.DatagramHeaderSize:end], m)
}

// WithinSkew reports whether a time stamp, in Unix nanoseconds, is within MaxSkew of now.
func WithinSkew(stamp int64, now time.Time) bool {
	return now.Sub(time.Unix(0, stamp)).Abs() <= MaxSkew
}
