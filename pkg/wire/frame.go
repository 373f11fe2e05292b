package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/protofield"
)

// A Kind says what a frame is. It is the number of the field that is set in the [Frame] message.
type Kind uint32

// The kinds of frame. A receiver skips kinds that it does not know.
const (
	KindNotify Kind = iota + 1
	KindRequest
	KindReply
	KindKept
	KindStaged
	KindRelay
	KindCredit
	KindAnswer
	KindSettle
	KindCommit
	KindSubscribe
	KindCancel
	KindPing
	KindPong
	KindClose
	KindHello
	KindChallenge
	KindProof
	KindWelcome
	KindBlocked
)

// The errors after which a stream cannot be read further.
var (
	ErrMalformed = errors.New("malformed frame")
	ErrTooLarge  = errors.New("frame too large")
)

// maxHeader is the longest tag and length that a frame may start with.
const maxHeader = 2 * binary.MaxVarintLen32

// AppendHeader appends the start of a frame whose payload has the given size.
func AppendHeader(b []byte, kind Kind, size int) []byte {
	b = binary.AppendUvarint(b, protowire.EncodeTag(protowire.Number(kind), protowire.BytesType))
	return binary.AppendUvarint(b, uint64(size))
}

// AppendFrame appends a whole frame. It panics if a string in payload is not UTF-8.
func AppendFrame(b []byte, kind Kind, payload proto.Message) []byte {
	b = AppendHeader(b, kind, proto.Size(payload))
	b, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(b, payload)
	if err != nil {
		panic(err)
	}
	return b
}

// Decode unmarshals a frame's payload.
func Decode(payload []byte, into proto.Message) error {
	if err := proto.Unmarshal(payload, into); err != nil {
		return fmt.Errorf("%w: not a valid %s", ErrMalformed, into.ProtoReflect().Descriptor().Name())
	}
	return nil
}

// A Splitter cuts a byte stream into frames. The stream may be fed in pieces that end at any byte.
// A Splitter holds memory only while a frame is unfinished, and only for the bytes that have arrived.
type Splitter struct {
	Limit   int    // the largest payload; it may be changed between frames
	partial []byte // the start of an unfinished frame, or nil
}

// Feed calls handle for each frame that data completes, and stops at the first
// error. A payload is valid for as long as data is.
func (s *Splitter) Feed(data []byte, handle func(Kind, []byte) error) error {
	for len(data) > 0 {
		// The fast path is for a small frame that lies entirely within data.
		if field, payload, n := protofield.Short(data); n > 0 && s.partial == nil && len(payload) <= s.Limit {
			if err := handle(Kind(field), payload); err != nil {
				return err
			}
			data = data[n:]
			continue
		}
		frame := data
		if s.partial != nil {
			n := min(s.Lacking(), len(data))
			s.partial = append(s.partial, data[:n]...)
			data = data[n:]
			frame = s.partial
		}
		kind, start, end, err := s.header(frame)
		if err != nil {
			return err
		}
		complete := start > 0 && end <= len(frame)
		switch {
		case complete && s.partial == nil: // the frame lies within data
			data = data[end:]
		case complete: // the frame has been assembled in partial
			s.partial = nil
		case s.partial == nil: // data ends in the middle of the frame
			s.partial = append([]byte(nil), data...)
			return nil
		default: // partial needs more bytes
			continue
		}
		if err := handle(kind, frame[start:end:end]); err != nil {
			return err
		}
	}
	return nil
}

// Held returns how many bytes of an unfinished frame the Splitter is holding.
func (s *Splitter) Held() int { return len(s.partial) }

// Lacking returns how many more bytes are certain to belong to the next frame: one until its header
// is complete, and then all the rest. It is for a reader that must not read past the end of a frame.
func (s *Splitter) Lacking() int {
	_, _, end, _ := s.header(s.partial) // Feed has reported any error
	return max(end-len(s.partial), 1)
}

// header parses the header at the start of b, and returns the offsets of the frame's payload.
// Both offsets are 0 if b does not yet hold a complete header.
func (s *Splitter) header(b []byte) (kind Kind, start, end int, err error) {
	b = b[:min(len(b), maxHeader)]
	tag, n := binary.Uvarint(b)
	if n > 0 {
		field := tag >> 3
		if tag&7 != uint64(protowire.BytesType) || field == 0 || field > uint64(protowire.MaxValidNumber) {
			return 0, 0, 0, fmt.Errorf("%w: it starts with byte %#02x; is this a Mooring peer, and do both sides agree on TLS?",
				ErrMalformed, b[0])
		}
		if size, m := binary.Uvarint(b[n:]); m > 0 {
			if size > uint64(s.Limit) {
				return 0, 0, 0, fmt.Errorf("%w: %d bytes, limit %d; split the message", ErrTooLarge, size, s.Limit)
			}
			return Kind(field), n + m, n + m + int(size), nil
		}
	}
	if len(b) == maxHeader {
		return 0, 0, 0, fmt.Errorf("%w: its tag and length take over %d bytes", ErrMalformed, maxHeader)
	}
	return 0, 0, 0, nil
}
