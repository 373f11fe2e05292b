package command

import (
	"encoding/binary"
	"fmt"
)

// headSize is how much of an oversized frame is read. That is enough for a message's ids and its transaction.
const headSize = 64 << 10

// A Parser finds the commands in a stream of bytes that may be cut anywhere.
type Parser struct {
	// MaxFrame limits a frame. The rest of a larger one is dropped as it arrives, and the stream goes on after it.
	MaxFrame int

	buf     []byte
	discard int64 // what has yet to arrive of an oversized frame
}

// Feed adds the next bytes of the stream. It copies them.
func (p *Parser) Feed(data []byte) {
	dropped := min(p.discard, int64(len(data)))
	p.discard -= dropped
	p.buf = append(p.buf, data[dropped:]...)
}

// Held returns how many bytes the Parser holds.
func (p *Parser) Held() int { return len(p.buf) }

// Next returns the next command, or nil if it needs more bytes. With an error it returns
// as much of the command as it could read, as Decode does, and can still be used.
func (p *Parser) Next() (Command, error) {
	for len(p.buf) >= lengthSize {
		size := int64(binary.BigEndian.Uint32(p.buf))
		oversized := size > int64(p.MaxFrame)
		wanted := size
		if oversized {
			wanted = int64(min(headSize, p.MaxFrame))
		}
		rest := p.buf[lengthSize:]
		if int64(len(rest)) < wanted {
			break
		}
		command, err := Decode(rest[:wanted])
		arrived := min(size, int64(len(rest)))
		p.discard = size - arrived
		p.buf = rest[arrived:]
		if len(p.buf) == 0 {
			p.buf = nil // An idle connection holds no buffer.
		}
		if command == nil {
			continue
		}
		if oversized {
			err = fmt.Errorf("%w: a frame of %d bytes, limit %d", ErrTooLarge, size, p.MaxFrame)
		}
		if m, isMessage := command.(*Message); isMessage && err != nil {
			m.Size = messageOverhead + int(min(size, 1<<30)) // Its body may be unread. Too much does the producer no harm.
		}
		return command, err
	}
	return nil, nil
}
