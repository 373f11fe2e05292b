package noise

import (
	"crypto/cipher"
	"encoding/binary"

	"github.com/flynn/noise"
	"golang.org/x/crypto/chacha20poly1305"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	clearSize = wire.DatagramHeaderSize + 8 // the header and the counter, which are authenticated but not encrypted
	tagSize   = chacha20poly1305.Overhead
)

// A Channel encrypts and decrypts the datagrams of one login session. It is not safe for concurrent use.
type Channel struct {
	id       uint64 // the session's id
	out, in  cipher.AEAD
	sent     uint64 // the counter of the next datagram to be sealed
	seen     replayWindow
	nonceBuf [chacha20poly1305.NonceSize]byte
}

// newChannel builds a Channel from the keys of a finished handshake. It makes its own ciphers,
// because those of the Noise library allocate a nonce for each datagram.
func newChannel(id uint64, out, in *noise.CipherState) *Channel {
	aead := func(state *noise.CipherState) cipher.AEAD {
		key := state.UnsafeKey()
		aead, err := chacha20poly1305.New(key[:])
		if err != nil {
			panic(err) // the handshake has just used this cipher, with a key of this size
		}
		return aead
	}
	return &Channel{id: id, out: aead(out), in: aead(in)}
}

// nonce encodes a counter as Noise specifies for ChaChaPoly. The result is valid until the next call.
func (c *Channel) nonce(counter uint64) []byte {
	binary.LittleEndian.PutUint64(c.nonceBuf[4:], counter)
	return c.nonceBuf[:]
}

// Counter returns the counter that the next sealed datagram will carry.
func (c *Channel) Counter() uint64 { return c.sent }

// Seal encrypts m into a datagram that is padded to at least size bytes. It overwrites buf, which may be nil.
func (c *Channel) Seal(buf []byte, m proto.Message, size int) []byte {
	b := wire.Datagram{Kind: wire.DatagramSealed, ID: c.id}.Append(buf[:0])
	b = binary.BigEndian.AppendUint64(b, c.sent)
	b = wire.AppendPadded(b, m, size-tagSize)
	b = c.out.Seal(b[:clearSize], c.nonce(c.sent), b[clearSize:], b[:clearSize])
	c.sent++
	return b
}

// Open decrypts the datagram b in place, decodes it into m, and returns the datagram's counter.
func (c *Channel) Open(b []byte, m proto.Message) (counter uint64, err error) {
	if len(b) < clearSize+tagSize {
		return 0, ErrForged
	}
	counter = binary.BigEndian.Uint64(b[wire.DatagramHeaderSize:])
	if !c.seen.fresh(counter) {
		return 0, ErrReplayed
	}
	plain, err := c.in.Open(b[clearSize:clearSize], c.nonce(counter), b[clearSize:], b[:clearSize])
	if err != nil {
		return 0, ErrForged
	}
	c.seen.add(counter)
	return counter, wire.UnmarshalPadded(plain, m)
}

// replayWindowSize is the number of bits in a replayWindow.
const replayWindowSize = 64

// A replayWindow remembers which of the latest counters have been seen.
type replayWindow struct {
	top  uint64 // the highest counter seen
	bits uint64 // bit n is set if the counter top-n has been seen
}

// fresh reports whether counter is known to be new. A counter older than the window counts as seen.
func (w *replayWindow) fresh(counter uint64) bool {
	if counter > w.top {
		return true
	}
	age := w.top - counter
	return age < replayWindowSize && w.bits>>age&1 == 0
}

func (w *replayWindow) add(counter uint64) {
	if counter > w.top {
		w.bits <<= counter - w.top
		w.top = counter
	}
	w.bits |= 1 << (w.top - counter)
}
