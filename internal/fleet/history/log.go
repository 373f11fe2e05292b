// Package history stores what has happened to each name: its presence, its positions, its events and the audit trail.
//
// A [Buffer] groups a name's new records into a chunk, which is one key in the store. A [Log] appends chunks to the
// latest segment of their kind. Within a segment the keys are sorted by name, so a query needs one seek for each segment.
// History is bounded by deleting from the oldest segment. Each kind has its own part of the size, so that
// positions cannot displace the audit trail.
//
// The package reads no clock and commits nothing. Its caller passes the time in, and commits the writes that it returns.
package history

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// segmentsPerLimit is how many segments make up a kind's size, and likewise its age.
	segmentsPerLimit = 16
	// MaxTrim is the most chunks that one call of Trim deletes.
	MaxTrim = 8192
)

// Kinds are all the kinds of record.
var Kinds = []wire.HistoryKind{
	wire.HistoryKind_HISTORY_KIND_PRESENCE, wire.HistoryKind_HISTORY_KIND_POSITION,
	wire.HistoryKind_HISTORY_KIND_EVENT, wire.HistoryKind_HISTORY_KIND_AUDIT,
}

// sixteenths says how the size is divided among the kinds.
var sixteenths = map[wire.HistoryKind]int64{
	wire.HistoryKind_HISTORY_KIND_PRESENCE: 3, wire.HistoryKind_HISTORY_KIND_POSITION: 8,
	wire.HistoryKind_HISTORY_KIND_EVENT: 1, wire.HistoryKind_HISTORY_KIND_AUDIT: 4,
}

// Limits bound one Log.
type Limits struct {
	Age   time.Duration
	Bytes int64 // of keys and values, before the store compresses them
}

// A Log is the history in one store. It is for one goroutine.
//
// The writes that Append, Trim and Erase return must be committed before the next call of Trim, Erase or Query.
type Log struct {
	store  queue.Store
	maxAge int64 // in milliseconds
	kinds  map[wire.HistoryKind]*kindLog
}

// A kindLog is the part of a Log that has one kind of record.
type kindLog struct {
	kind            wire.HistoryKind
	segments        []*segment // the oldest first
	lastNumber      uint64
	bytes, maxBytes int64
}

type segment struct {
	registrypb.HistorySegment
	number  uint64
	changed bool   // since it was last written
	trimmed []byte // the last key that Trim has deleted, so that it need not pass the store's tombstones again
}

// Open reads which segments a store has.
func Open(store queue.Store, limits Limits) (*Log, error) {
	l := &Log{store: store, maxAge: limits.Age.Milliseconds(), kinds: make(map[wire.HistoryKind]*kindLog)}
	for _, kind := range Kinds {
		l.kinds[kind] = &kindLog{kind: kind, maxBytes: limits.Bytes / 16 * sixteenths[kind]}
	}
	return l, queue.ReadAll(store, queue.SegmentPrefix, func(id, value []byte) error {
		if len(id) != segmentIDSize || l.kinds[wire.HistoryKind(id[0])] == nil {
			return errDamaged
		}
		k := l.kinds[wire.HistoryKind(id[0])]
		s := &segment{number: binary.BigEndian.Uint64(id[1:])}
		err := proto.Unmarshal(value, &s.HistorySegment)
		k.segments = append(k.segments, s)
		k.lastNumber = s.number
		k.bytes += s.Bytes
		return err
	})
}

// Bytes returns the size of one kind's records.
func (l *Log) Bytes(kind wire.HistoryKind) int64 { return l.kinds[kind].bytes }

// Append returns the writes that store chunks. It leaves out those of a kind that it does not know.
func (l *Log) Append(chunks []*registrypb.HistoryChunk) []queue.Write {
	writes := make([]queue.Write, 0, len(chunks)+len(Kinds))
	for _, chunk := range chunks {
		k := l.kinds[chunk.Kind]
		if k == nil {
			continue
		}
		s := k.segmentFor(chunk, l.maxAge)
		w := queue.Write{Key: chunkKey(s.number, chunk), Value: chunk.Records}
		writes = append(writes, w)
		s.First = min(s.First, chunk.First)
		s.Last = max(s.Last, chunk.Last)
		k.resize(s, len(w.Key)+len(w.Value))
	}
	slices.SortFunc(writes, func(a, b queue.Write) int { return bytes.Compare(a.Key, b.Key) }) // A store is fastest with keys in order.
	return l.appendSegments(writes)
}

// segmentFor returns the latest segment, or begins a new one if that is full or old.
func (k *kindLog) segmentFor(chunk *registrypb.HistoryChunk, maxAge int64) *segment {
	if len(k.segments) > 0 {
		s := k.segments[len(k.segments)-1]
		if s.Bytes < k.maxBytes/segmentsPerLimit && chunk.Last-s.First < maxAge/segmentsPerLimit && s.trimmed == nil {
			return s
		}
	}
	k.lastNumber++
	s := &segment{number: k.lastNumber, HistorySegment: registrypb.HistorySegment{First: chunk.First, Last: chunk.Last}}
	k.segments = append(k.segments, s)
	return s
}

func (k *kindLog) resize(s *segment, bytes int) {
	s.Bytes += int64(bytes)
	s.changed = true
	k.bytes += int64(bytes)
}

// appendSegments adds the writes that store the segments which have changed.
func (l *Log) appendSegments(writes []queue.Write) []queue.Write {
	for _, kind := range Kinds {
		for _, s := range l.kinds[kind].segments {
			if s.changed {
				s.changed = false
				value, _ := proto.Marshal(&s.HistorySegment) // It has only numbers.
				writes = append(writes, queue.Write{Key: segmentKey(kind, s.number), Value: value})
			}
		}
	}
	return writes
}

// Trim returns the writes that bring history within its size and its age. If there are MaxTrim or more, call it again.
func (l *Log) Trim(now time.Time) (writes []queue.Write, err error) {
	for _, kind := range Kinds {
		k := l.kinds[kind]
		due := func(s *segment) bool {
			return len(writes) < MaxTrim && (k.bytes > k.maxBytes || s.Last < now.UnixMilli()-l.maxAge)
		}
		for len(k.segments) > 0 && due(k.segments[0]) {
			s := k.segments[0]
			prefix := segmentPrefix(kind, s.number, 0)
			start := prefix
			if s.trimmed != nil {
				start = append(slices.Clone(s.trimmed), 0)
			}
			emptied := true
			// The scan is bounded by the kind, because the prefix of a scan may not end in 0xff.
			err := l.store.Scan(kindPrefix(kind), start, func(key, value []byte) bool {
				if !bytes.HasPrefix(key, prefix) {
					return false
				}
				emptied = due(s)
				if emptied {
					s.trimmed = slices.Clone(key)
					writes = append(writes, k.deleteChunk(s, s.trimmed, value))
				}
				return emptied
			})
			if err != nil {
				return nil, err
			}
			if emptied {
				k.bytes -= s.Bytes // It is not zero if a chunk was appended twice.
				k.segments = slices.Delete(k.segments, 0, 1)
				writes = append(writes, queue.Write{Key: segmentKey(kind, s.number), Delete: true})
			}
		}
	}
	return l.appendSegments(writes), nil
}

// deleteChunk returns the write that deletes a chunk. The write keeps the key.
func (k *kindLog) deleteChunk(s *segment, key, value []byte) queue.Write {
	size := len(key) + len(value)
	k.resize(s, -size)
	return queue.Write{Key: key, Delete: true, Frees: size}
}

// Erase returns the writes that delete all of a name's records.
func (l *Log) Erase(name string) (writes []queue.Write, err error) {
	for _, kind := range Kinds {
		k := l.kinds[kind]
		for _, s := range k.segments {
			err := l.store.Scan(namePrefix(kind, s.number, name), nil, func(key, value []byte) bool {
				writes = append(writes, k.deleteChunk(s, slices.Clone(key), value))
				return true
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return l.appendSegments(writes), nil
}
