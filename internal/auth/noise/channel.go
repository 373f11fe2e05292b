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
	clearSize = wire.DatagramHeaderSize + 8 // header and counter: authenticated, not encrypted
	tagSize   = 16
)

// A Channel seals and opens the datagrams of one session. It is not safe for concurrent use.
type Channel struct {
	id      uint64
	out, in cipher.AEAD
	sent    uint64
	seen    window
	buf     [chacha20poly1305.NonceSize]byte
}

// newChannel takes a finished handshake's keys. Noise's own ciphers would allocate each nonce.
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

// nonce writes a counter as Noise does for ChaChaPoly.
func (c *Channel) nonce(counter uint64) []byte {
	binary.LittleEndian.PutUint64(c.buf[4:], counter)
	return c.buf[:]
}

// Counter returns the counter that the next sealed datagram will carry.
func (c *Channel) Counter() uint64 { return c.sent }

// Seal returns m as a datagram of at least size bytes. It writes over buf, which may be nil.
func (c *Channel) Seal(buf []byte, m proto.Message, size int) []byte {
	b := wire.Datagram{Kind: wire.DatagramSealed, ID: c.id}.Append(buf[:0])
	b = binary.BigEndian.AppendUint64(b, c.sent)
	b = wire.AppendPadded(b, m, size-tagSize)
	b = c.out.Seal(b[:clearSize], c.nonce(c.sent), b[clearSize:], b[:clearSize])
	c.sent++
	return b
}

// Open decrypts a datagram in place, into m, and returns its counter.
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

// A window remembers which of the latest 64 counters have been seen.
type window struct {
	top  uint64 // the highest counter seen
	bits uint64 // bit n stands for top-n
}

func (w *window) fresh(counter uint64) bool {
	age := w.top - counter
	return counter > w.top || age < 64 && w.bits>>age&1 == 0
}

func (w *window) add(counter uint64) {
	if counter > w.top {
		w.top, w.bits = counter, w.bits<<(counter-w.top)
	}
	w.bits |= 1 << (w.top - counter)
}
