package jt808

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"

	"github.com/mooring/mooring/pkg/device"
)

const (
	mark   = 0x7e
	escape = 0x7d

	maxBody  = 1<<10 - 1
	maxFrame = 2 + 2*(21+maxBody+1) // the longest header, and every byte escaped

	// Bits of a header's attributes, above the body's length.
	encryption = 7 << 10
	inPieces   = 1 << 13
	versioned  = 1 << 14
)

var be = binary.BigEndian

// Message ids.
const (
	idAnswer       = 0x0001
	idHeartbeat    = 0x0002
	idDeregister   = 0x0003
	idRegister     = 0x0100
	idAuthenticate = 0x0102
	idPosition     = 0x0200
	idLocated      = 0x0201
	idBatch        = 0x0704

	idPlatformAnswer = 0x8001
	idMissing        = 0x8003
	idRegistered     = 0x8100
	idParameters     = 0x8103
	idLocate         = 0x8201
	idText           = 0x8300
)

// types names the messages that terminals send.
var types = map[uint16]string{
	idAnswer: "answer", idHeartbeat: "heartbeat", idDeregister: "deregister", idRegister: "register",
	idAuthenticate: "authenticate", idPosition: "position", idLocated: "locate", idBatch: "batch",
}

// An address is a terminal's phone number as its headers hold it: 6 bytes, or 10 from 2019 on.
type address string

func (a address) is2019() bool   { return len(a) == 10 }
func (a address) String() string { return hex.EncodeToString([]byte(a)) }

// A header is a view of one that split has accepted. Each layout has its own length.
type header []byte

func (h header) id() uint16         { return be.Uint16(h) }
func (h header) attributes() uint16 { return be.Uint16(h[2:]) }

func (h header) phone() []byte {
	if len(h) == 17 || len(h) == 21 {
		return h[5:15]
	}
	return h[4:10]
}

func (h header) serial() uint16 {
	if h.attributes()&inPieces != 0 {
		return be.Uint16(h[len(h)-6:])
	}
	return be.Uint16(h[len(h)-2:])
}

// piece returns which of how many this is. The attributes must say inPieces.
func (h header) piece() (number, count int) {
	return int(be.Uint16(h[len(h)-2:])), int(be.Uint16(h[len(h)-4:]))
}

func split(data []byte) (device.Frame, int, error) {
	switch start := bytes.IndexByte(data, mark); {
	case start < 0:
		return device.Frame{}, len(data), device.Noise
	case start > 0:
		return device.Frame{}, start, device.Noise
	}
	span := bytes.TrimLeft(data, "\x7e")
	length := bytes.IndexByte(span, mark)
	if length < 0 {
		return device.Frame{}, 0, nil
	}
	end := len(data) - len(span) + length
	f, ok := parse(unescape(span[:length]))
	if !ok {
		return f, end, device.BadCheck // the closing mark may open the next frame
	}
	return f, end + 1, nil
}

func parse(b []byte) (f device.Frame, ok bool) {
	if len(b) < 13 || check(b) != 0 {
		return f, false
	}
	attributes := header(b).attributes()
	size := len(b) - 1 - int(attributes&maxBody)
	plain := size
	if attributes&inPieces != 0 {
		plain -= 4
	}
	// The length decides, since some terminals set the version bit on the old header.
	if plain != 12 && (plain != 17 || attributes&versioned == 0) {
		return f, false
	}
	h := header(b[:size])
	return device.Frame{Type: types[h.id()], Serial: int(h.serial()), Header: h, Body: b[size : len(b)-1]}, true
}

func check(b []byte) (sum byte) {
	for _, c := range b {
		sum ^= c
	}
	return sum
}

// unescape leaves a bare escape byte as it is: some terminals do not escape their check.
func unescape(b []byte) []byte {
	if bytes.IndexByte(b, escape) < 0 {
		return b
	}
	plain := make([]byte, 0, len(b))
	for i := 0; i < len(b); i++ {
		c := b[i]
		if c == escape && i+1 < len(b) && (b[i+1] == 1 || b[i+1] == 2) {
			i++
			c += b[i] - 1
		}
		plain = append(plain, c)
	}
	return plain
}

// A sender numbers and encodes the frames of one side of a connection.
type sender struct{ next uint16 }

// encode returns a message as one frame or, if it is long, several, and the last one's serial.
func (s *sender) encode(a address, id uint16, body []byte) (frames []byte, serial uint16) {
	count := max((len(body)+maxBody-1)/maxBody, 1)
	frames = make([]byte, 0, len(body)+count*28)
	for number := 1; number <= count; number++ {
		part := body[(number-1)*maxBody : min(number*maxBody, len(body))]
		attributes := uint16(len(part))
		if count > 1 {
			attributes |= inPieces
		}
		b := be.AppendUint16(make([]byte, 0, 96), id)
		if a.is2019() {
			b = append(be.AppendUint16(b, attributes|versioned), 1)
		} else {
			b = be.AppendUint16(b, attributes)
		}
		serial = s.next
		s.next++
		b = be.AppendUint16(append(b, a...), serial)
		if count > 1 {
			b = be.AppendUint16(be.AppendUint16(b, uint16(count)), uint16(number))
		}
		frames = appendFrame(frames, append(b, part...))
	}
	return frames, serial
}

func appendFrame(frames, plain []byte) []byte {
	frames = append(frames, mark)
	for _, c := range append(plain, check(plain)) {
		if c == mark || c == escape {
			frames = append(frames, escape, c-escape+1)
		} else {
			frames = append(frames, c)
		}
	}
	return append(frames, mark)
}
