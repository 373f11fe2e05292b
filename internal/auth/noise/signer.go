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

// SignedOverhead is what a signed datagram takes beside its body.
const SignedOverhead = wire.DatagramHeaderSize + sha256.Size

// MaxSkew is how far the clocks of two servers may differ.
const MaxSkew = time.Minute

// A Signer authenticates datagrams between holders of the cluster key. It signs with the
// key in use, and believes each that is accepted.
type Signer struct{ keys [][]byte }

// NewSigner returns a Signer whose datagrams are good for one purpose alone.
func NewSigner(key *token.Key, purpose string) (s Signer) {
	for _, one := range key.All() {
		s.keys = append(s.keys, one.Derive(purpose))
	}
	return s
}

// Sign returns m as a datagram of at least size bytes.
func (s Signer) Sign(kind wire.DatagramKind, id uint64, m proto.Message, size int) []byte {
	b := wire.NewDatagram(kind, id, m, size-sha256.Size)
	return append(b, mac(s.keys[0], b)...)
}

// Verify checks a datagram that Sign made, and decodes it into m.
func (s Signer) Verify(b []byte, m proto.Message) error {
	end := len(b) - sha256.Size
	if len(b) < SignedOverhead || !slices.ContainsFunc(s.keys, func(key []byte) bool { return hmac.Equal(b[end:], mac(key, b[:end])) }) {
		return ErrForged
	}
	return wire.UnmarshalPadded(b[wire.DatagramHeaderSize:end], m)
}

func mac(key, b []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(b)
	return h.Sum(nil)
}

// Timely reports whether a time stamp, in Unix nanoseconds, is within MaxSkew of now.
func Timely(stamp int64, now time.Time) bool { return now.Sub(time.Unix(0, stamp)).Abs() <= MaxSkew }
