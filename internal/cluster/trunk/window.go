package trunk

import "encoding/binary"

// These limit what is in flight in one direction. However slow a reader is, NATS holds no more for it.
const (
	maxSegment     = 128 << 10
	windowBytes    = 2 << 20
	windowSegments = 512
)

// A header starts each NATS message. The rest of the message, if any, is a segment of the stream.
type header struct {
	flags    byte
	epoch    uint64 // If the two gateways disagree, the higher number wins.
	sequence uint64 // the number of this segment or, if there is none, of the next one
	expected uint64 // the number of the next segment that the header's sender will accept
}

const (
	flagGap = 1 << iota // The expected segment was lost, so retransmit from there.
	flagGoodbye
)

const headerSize = 1 + 3*8

func (h header) append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(append(b, h.flags), h.epoch)
	b = binary.BigEndian.AppendUint64(b, h.sequence)
	return binary.BigEndian.AppendUint64(b, h.expected)
}

func parse(b []byte) (h header, segment []byte, ok bool) {
	if len(b) < headerSize {
		return h, nil, false
	}
	be := binary.BigEndian
	return header{flags: b[0], epoch: be.Uint64(b[1:]), sequence: be.Uint64(b[9:]), expected: be.Uint64(b[17:])}, b[headerSize:], true
}

// A window is the sending half of a stream.
type window struct {
	unsent   []byte   // not yet cut into segments
	segments [][]byte // sent and not yet acknowledged
	first    uint64   // the sequence number of segments[0]
	bytes    int      // in segments
}

func (w *window) next() uint64 { return w.first + uint64(len(w.segments)) }

func (w *window) full() bool { return w.bytes >= windowBytes || len(w.segments) >= windowSegments }

// cutSegment moves the next unsent bytes into the window, and returns them.
func (w *window) cutSegment() []byte {
	segment := w.unsent[:min(maxSegment, len(w.unsent))]
	w.unsent = w.unsent[len(segment):]
	w.segments = append(w.segments, segment)
	w.bytes += len(segment)
	return segment
}

// acknowledge drops the segments before the one that the remote gateway expects.
func (w *window) acknowledge(expected uint64) {
	for ; w.first < expected && len(w.segments) > 0; w.first++ {
		w.bytes -= len(w.segments[0])
		w.segments[0] = nil
		w.segments = w.segments[1:]
	}
}
