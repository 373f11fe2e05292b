package jt808

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"

	"github.com/mooring/mooring/pkg/device"
)

// A frame is a header, a body and a one-byte XOR checksum, escaped and enclosed in delimiters.
// The header is laid out as follows:
//
//	message id (2)  attributes (2)  [version (1)]  phone (6 or 10)  serial number (2)  [fragment count (2)  fragment number (2)]
//
// The 2019 edition has the version and the longer phone number. Jointech's own messages have a serial number of one byte.
const (
	delimiter = 0x7e
	escape    = 0x7d

	headerSize2013     = 12 // also in the 2011 edition
	headerSize2019     = 17
	headerSizeJointech = 11
	fragmentInfoSize   = 4

	maxHeader = headerSize2019 + fragmentInfoSize
	maxBody   = 1<<10 - 1
	maxFrame  = 2 + 2*(maxHeader+maxBody+1) // with every byte escaped

	// The bits of a header's attributes. The ten bits below them hold the body's length.
	encryption   = 7 << 10
	fragmented   = 1 << 13
	versioned    = 1 << 14
	answerWanted = 1 << 15 // in Jointech's messages
)

var be = binary.BigEndian

// Message ids of the standard.
const (
	idAnswer        = 0x0001
	idHeartbeat     = 0x0002
	idDeregister    = 0x0003
	idTimeRequest   = 0x0004
	idRegister      = 0x0100
	idAuthenticate  = 0x0102
	idPosition      = 0x0200
	idLocated       = 0x0201
	idControlled    = 0x0500
	idBatch         = 0x0704
	idPassedThrough = 0x0900

	idPlatformAnswer = 0x8001
	idMissing        = 0x8003
	idTime           = 0x8004
	idRegistered     = 0x8100
	idParameters     = 0x8103
	idControl        = 0x8105
	idLocate         = 0x8201
	idConfirm        = 0x8203
	idText           = 0x8300

	// fromPlatform is set in the id of each message from the server. An answer of its own kind has the same id without it.
	fromPlatform = 0x8000
)

// Message ids that makers have added.
const (
	idMakerTimeRequest = 0x0109
	idMakerBatch       = 0x0210
	idTextAnswer       = 0x1300
	idJointechPosition = 0x5501
	idJointechNoFix    = 0x5502

	idMakerTime      = 0x8109
	idJointechAnswer = 0x4401
)

// typeNames maps the ids of the messages that trackers send to the names of their handlers.
var typeNames = map[uint16]string{
	idAnswer: "answer", idHeartbeat: "heartbeat", idDeregister: "deregister", idRegister: "register",
	idAuthenticate: "authenticate", idPosition: "position", idLocated: "locate", idBatch: "batch",
	idTimeRequest: "time", idMakerTimeRequest: "time", idControlled: "controlled", idPassedThrough: "passed-through",
	idMakerBatch: "maker-batch", idTextAnswer: "text", idJointechPosition: "jointech", idJointechNoFix: "jointech",
}

// An address is a tracker's phone number in BCD, as a header holds it: 6 bytes, or 10 in the 2019 edition.
type address string

func (a address) is2019() bool   { return len(a) == 10 }
func (a address) String() string { return hex.EncodeToString([]byte(a)) }

// A header is the header of a frame that split has accepted. Its length tells which layout it has.
type header []byte

func (h header) id() uint16         { return be.Uint16(h) }
func (h header) attributes() uint16 { return be.Uint16(h[2:]) }

func (h header) isJointech() bool { return len(h) == headerSizeJointech }

// isAnswer reports whether the message answers one of the server's. It is then not answered itself.
func (h header) isAnswer() bool {
	id := h.id()
	return id == idAnswer || id == idLocated || id == idControlled || id == idTextAnswer
}

func (h header) phone() []byte {
	if len(h) >= headerSize2019 {
		return h[5:15]
	}
	return h[4:10]
}

func (h header) serial() uint16 {
	if h.isJointech() {
		return uint16(h[len(h)-1])
	}
	if h.attributes()&fragmented != 0 {
		return be.Uint16(h[len(h)-6:])
	}
	return be.Uint16(h[len(h)-2:])
}

// fragment returns this fragment's number, from 1, and the number of fragments. The header must be of a fragmented message.
func (h header) fragment() (number, count int) {
	return int(be.Uint16(h[len(h)-2:])), int(be.Uint16(h[len(h)-4:]))
}

// split implements device.Protocol.Split.
func split(data []byte) (device.Frame, int, error) {
	switch start := bytes.IndexByte(data, delimiter); {
	case start < 0:
		return device.Frame{}, len(data), device.Noise
	case start > 0:
		return device.Frame{}, start, device.Noise
	}
	span := bytes.TrimLeft(data, "\x7e")
	length := bytes.IndexByte(span, delimiter)
	if length < 0 {
		return device.Frame{}, 0, nil
	}
	end := len(data) - len(span) + length
	f, ok := parse(unescape(span[:length]))
	if !ok {
		return f, end, device.BadCheck // leave the closing delimiter, which may open the next frame
	}
	return f, end + 1, nil
}

// parse checks and decodes the unescaped bytes between two delimiters.
func parse(b []byte) (f device.Frame, ok bool) {
	if len(b) < headerSize2013+1 || checksum(b) != 0 {
		return f, false
	}
	attributes := header(b).attributes()
	size := len(b) - 1 - int(attributes&maxBody)
	baseSize := size
	if attributes&fragmented != 0 {
		baseSize -= fragmentInfoSize
	}
	// The header's size decides the edition, because some trackers set the version bit on the older header.
	is2019 := baseSize == headerSize2019 && attributes&versioned != 0
	id := header(b).id()
	isJointech := size == headerSizeJointech && (id == idJointechPosition || id == idJointechNoFix || id == idJointechAnswer)
	if baseSize != headerSize2013 && !is2019 && !isJointech {
		return f, false
	}
	h := header(b[:size])
	name, known := typeNames[id]
	if !known {
		name = fmt.Sprintf("0x%04X", id) // The gateway lists an unknown frame by this.
	}
	return device.Frame{Type: name, Serial: int(h.serial()), Header: h, Body: b[size : len(b)-1]}, true
}

func checksum(b []byte) (sum byte) {
	for _, c := range b {
		sum ^= c
	}
	return sum
}

// unescape undoes the escaping. It leaves a bare escape byte as it is, because some trackers do not escape their checksum.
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

// An encoder numbers and encodes the frames of one side of a connection.
type encoder struct{ nextSerial uint16 }

// encode returns a message as one frame, or as several fragments if it is long.
func (s *encoder) encode(a address, id uint16, body []byte) []byte {
	count := max((len(body)+maxBody-1)/maxBody, 1)
	frames := make([]byte, 0, len(body)+count*28)
	for number := 1; number <= count; number++ {
		part := body[(number-1)*maxBody : min(number*maxBody, len(body))]
		attributes := uint16(len(part))
		if count > 1 {
			attributes |= fragmented
		}
		b := be.AppendUint16(make([]byte, 0, 96), id)
		if a.is2019() {
			b = append(be.AppendUint16(b, attributes|versioned), 1)
		} else {
			b = be.AppendUint16(b, attributes)
		}
		b = be.AppendUint16(append(b, a...), s.nextSerial)
		s.nextSerial++
		if count > 1 {
			b = be.AppendUint16(be.AppendUint16(b, uint16(count)), uint16(number))
		}
		frames = appendFrame(frames, append(b, part...))
	}
	return frames
}

// appendFrame appends plain as a frame: with its checksum, escaped, and between delimiters.
func appendFrame(frames, plain []byte) []byte {
	frames = append(frames, delimiter)
	for _, c := range append(plain, checksum(plain)) {
		if c == delimiter || c == escape {
			frames = append(frames, escape, c-escape+1)
		} else {
			frames = append(frames, c)
		}
	}
	return append(frames, delimiter)
}
