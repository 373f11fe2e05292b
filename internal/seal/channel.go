package seal

import (
	"encoding/binary"

	"github.com/flynn/noise"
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
	out, in noise.Cipher
	sent    uint64
	seen    window
}

// Counter returns the counter that the next sealed datagram will carry.
func (c *Channel) Counter() uint64 { return c.sent }

// Seal returns m as a datagram of at least size bytes. It writes over buf, which may be nil.
func (c *Channel) Seal(buf []byte, m proto.Message, size int) []byte {
	b := wire.Datagram{Kind: wire.DatagramSealed, ID: c.id}.Append(buf[:0])
	b = binary.BigEndian.AppendUint64(b, c.sent)
	b = wire.AppendPadded(b, m, size-tagSize)
	b = c.out.Encrypt(b[:clearSize], c.sent, b[:clearSize], b[clearSize:])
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
	plain, err := c.in.Decrypt(b[clearSize:clearSize], counter, b[:clearSize], b[clearSize:])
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
