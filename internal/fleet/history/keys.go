package history

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

// The key of a segment is queue.SegmentPrefix and the segment's id, which is its kind in one byte and its number in eight.
//
// The key of a chunk is queue.ChunkPrefix, its segment's id, its name, a zero, and its position. The position is
// the time of its first record in eight bytes and its id in four, both inverted, so that a scan finds the latest chunk first.
const (
	segmentIDSize = 1 + 8
	positionSize  = 8 + 4
)

var errDamaged = errors.New("it is damaged")

func appendSegmentID(key []byte, kind wire.HistoryKind, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(key, byte(kind)), number)
}

func segmentKey(kind wire.HistoryKind, number uint64) []byte {
	return appendSegmentID([]byte(queue.SegmentPrefix), kind, number)
}

// kindPrefix returns what the keys of all of a kind's chunks start with.
func kindPrefix(kind wire.HistoryKind) []byte { return append([]byte(queue.ChunkPrefix), byte(kind)) }

// segmentPrefix returns what the keys of a segment's chunks start with. It leaves room for extra bytes.
func segmentPrefix(kind wire.HistoryKind, number uint64, extra int) []byte {
	key := make([]byte, 0, len(queue.ChunkPrefix)+segmentIDSize+extra)
	return appendSegmentID(append(key, queue.ChunkPrefix...), kind, number)
}

// namePrefix returns what the keys of a name's chunks in a segment start with.
func namePrefix(kind wire.HistoryKind, number uint64, name string) []byte {
	key := segmentPrefix(kind, number, len(name)+1+positionSize)
	return append(append(key, name...), 0)
}

func appendTime(key []byte, at int64) []byte { return binary.BigEndian.AppendUint64(key, ^uint64(at)) }

func chunkKey(number uint64, chunk *registrypb.HistoryChunk) []byte {
	key := appendTime(namePrefix(chunk.Kind, number, chunk.Name), chunk.First)
	return binary.BigEndian.AppendUint32(key, ^chunk.Id)
}

// timeOf returns the time in a chunk's position.
func timeOf(position []byte) int64 { return int64(^binary.BigEndian.Uint64(position)) }

// parseChunkKey takes a key without queue.ChunkPrefix.
func parseChunkKey(key []byte) (segmentID []byte, name string, err error) {
	if len(key) < segmentIDSize {
		return nil, "", errDamaged
	}
	text, position, _ := bytes.Cut(key[segmentIDSize:], []byte{0})
	if len(position) != positionSize {
		return nil, "", errDamaged
	}
	return key[:segmentIDSize], string(text), nil
}
