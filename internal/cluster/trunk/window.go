package trunk

import "encoding/binary"

// What may be on its way in one direction. NATS holds no more than this for a
// reader, however slow.
const (
	maxPiece     = 128 << 10
	windowBytes  = 2 << 20
	windowPieces = 512
)

// A header starts each NATS message. The rest, if any, is a piece of the stream.
type header struct {
	flags   byte
	session uint64 // of two sides that disagree, the one with the higher number is right
	number  uint64 // of this piece or, without one, of the next
	wanted  uint64 // the number of the next piece that the sender will take
}

const (
	flagMissing = 1 << iota // the piece wanted was lost; repeat from there
	flagGoodbye
)

const headerSize = 1 + 3*8

func (h header) append(b []byte) []byte {
	be := binary.BigEndian
	return be.AppendUint64(be.AppendUint64(be.AppendUint64(append(b, h.flags), h.session), h.number), h.wanted)
}

func parse(b []byte) (h header, piece []byte, ok bool) {
	if len(b) < headerSize {
		return h, nil, false
	}
	be := binary.BigEndian
	return header{b[0], be.Uint64(b[1:]), be.Uint64(b[9:]), be.Uint64(b[17:])}, b[headerSize:], true
}

// A window is the sending half of a stream.
type window struct {
	waiting []byte   // not yet cut into pieces
	pieces  [][]byte // sent, and not yet confirmed
	first   uint64   // the number of pieces[0]
	bytes   int
}

func (w *window) next() uint64 { return w.first + uint64(len(w.pieces)) }

func (w *window) full() bool { return w.bytes >= windowBytes || len(w.pieces) >= windowPieces }

// cut moves up to size waiting bytes into the window.
func (w *window) cut(size int) []byte {
	piece := w.waiting[:min(size, len(w.waiting))]
	w.waiting = w.waiting[len(piece):]
	if len(w.waiting) == 0 {
		w.waiting = nil
	}
	w.pieces, w.bytes = append(w.pieces, piece), w.bytes+len(piece)
	return piece
}

// confirm forgets the pieces before the one wanted.
func (w *window) confirm(wanted uint64) {
	for ; w.first < wanted && len(w.pieces) > 0; w.first++ {
		w.bytes -= len(w.pieces[0])
		w.pieces[0], w.pieces = nil, w.pieces[1:]
	}
}
