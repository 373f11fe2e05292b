package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/protofield"
)

// A Kind is the number of the field that a Frame has set.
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

// Why a stream cannot be read further.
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

// A Splitter cuts a byte stream into frames, resuming at any byte. It holds
// memory only while a frame is unfinished, and only as much as has arrived.
type Splitter struct {
	Limit   int // the largest payload; may change between frames
	partial []byte
}

// Feed calls handle for each frame that data completes, and stops at the first
// error. A payload is valid for as long as data is.
func (s *Splitter) Feed(data []byte, handle func(Kind, []byte) error) error {
	for len(data) > 0 {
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
			s.partial, data = append(s.partial, data[:n]...), data[n:]
			frame = s.partial
		}
		kind, start, end, err := s.header(frame)
		if err != nil {
			return err
		}
		switch whole := start > 0 && end <= len(frame); {
		case whole && s.partial == nil:
			data = data[end:]
		case whole:
			s.partial = nil
		case s.partial == nil:
			s.partial = append([]byte(nil), data...)
			return nil
		default:
			continue
		}
		if err := handle(kind, frame[start:end:end]); err != nil {
			return err
		}
	}
	return nil
}

// Held returns how many bytes of an unfinished frame it keeps.
func (s *Splitter) Held() int { return len(s.partial) }

// Lacking returns how many bytes surely belong to the frame that comes next: one
// until its header is whole, then all the rest. It is for a reader that must not read past a frame.
func (s *Splitter) Lacking() int {
	_, _, end, _ := s.header(s.partial) // Feed has reported any error
	return max(end-len(s.partial), 1)
}

// header says where the payload of the frame at b lies, or 0, 0 if b is too short to tell.
func (s *Splitter) header(b []byte) (kind Kind, start, end int, err error) {
	b = b[:min(len(b), maxHeader)]
	tag, n := binary.Uvarint(b)
	if n > 0 && (tag&7 != uint64(protowire.BytesType) || tag>>3 == 0 || tag>>3 > uint64(protowire.MaxValidNumber)) {
		return 0, 0, 0, fmt.Errorf("%w: it starts with byte %#02x; is this a Mooring peer, and do both sides agree on TLS?", ErrMalformed, b[0])
	}
	if n > 0 {
		if size, m := binary.Uvarint(b[n:]); m > 0 && size > uint64(s.Limit) {
			return 0, 0, 0, fmt.Errorf("%w: %d bytes, limit %d; split the message", ErrTooLarge, size, s.Limit)
		} else if m > 0 {
			return Kind(tag >> 3), n + m, n + m + int(size), nil
		}
	}
	if len(b) == maxHeader {
		return 0, 0, 0, fmt.Errorf("%w: its tag and length take over %d bytes", ErrMalformed, maxHeader)
	}
	return 0, 0, 0, nil
}
