package history

import (
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxBufferBytes limits what a Buffer holds. Positions may fill only half, so that they cannot crowd out the other kinds.
	maxBufferBytes = 32 << 20
	// maxPerName limits one name's records of one kind in a Buffer. The audit trail has no such limit.
	maxPerName = 4096
	// maxChunkRecords keeps a chunk small, since a query decodes a whole one.
	maxChunkRecords = 256
	maxDetail       = 300
	// chunkOverhead is about the memory that a chunk takes beside its records.
	chunkOverhead = 256
	recordsField  = 1 // of wire.HistoryPage
)

// A Buffer collects records, and groups them into chunks. It is safe for concurrent use, and the zero value is empty.
type Buffer struct {
	mu     sync.Mutex
	open   map[series]*openChunk
	bytes  atomic.Int64 // changed under mu
	lastID uint32
}

// A series is the records of one kind that are stored under one name.
type series struct {
	kind wire.HistoryKind
	name string
}

// An openChunk is the chunk that a series adds its records to.
type openChunk struct {
	*registrypb.HistoryChunk
	full  []*registrypb.HistoryChunk // the series' earlier chunks
	total int                        // the series' records in the Buffer
	bytes int64                      // that they count for

	// An audit record can still gain repeats, for which it is encoded again from this offset.
	latest       *wire.HistoryRecord
	latestOffset int
}

// Add takes a record for the history of a name, which need not be the record's own, and may change the record.
// It reports false if the Buffer has no room, and has dropped the record.
func (b *Buffer) Add(under string, record *wire.HistoryRecord) bool {
	key := series{kind: record.Kind, name: under}
	record.Kind = wire.HistoryKind_HISTORY_KIND_UNSPECIFIED // The key says these.
	if record.Name == under {
		record.Name = ""
	}
	record.Detail = strings.ToValidUTF8(record.Detail[:min(len(record.Detail), maxDetail)], "")

	b.mu.Lock()
	defer b.mu.Unlock()
	chunk := b.open[key]
	switch {
	case chunk != nil && isRepeat(record, chunk.latest):
		chunk.latest.Repeats += 1 + record.Repeats
		chunk.Records = appendRecord(chunk.Records[:chunk.latestOffset], chunk.latest)
		return true
	case !b.hasRoom(key.kind, chunk):
		return false
	case chunk == nil || chunk.Count == maxChunkRecords:
		chunk = b.beginChunk(key, record.Time)
	}
	if key.kind == wire.HistoryKind_HISTORY_KIND_AUDIT {
		chunk.latest = record
	}
	chunk.latestOffset = len(chunk.Records)
	chunk.Records = appendRecord(chunk.Records, record)
	chunk.First = min(chunk.First, record.Time)
	chunk.Last = max(chunk.Last, record.Time)
	chunk.Count++
	chunk.total++
	b.grow(chunk, len(chunk.Records)-chunk.latestOffset)
	return true
}

func isRepeat(record, latest *wire.HistoryRecord) bool {
	return latest != nil && record.Name == latest.Name && record.Actor == latest.Actor && record.Type == latest.Type && record.Detail == latest.Detail
}

func (b *Buffer) hasRoom(kind wire.HistoryKind, chunk *openChunk) bool {
	if kind != wire.HistoryKind_HISTORY_KIND_AUDIT && chunk != nil && chunk.total >= maxPerName {
		return false
	}
	if kind == wire.HistoryKind_HISTORY_KIND_POSITION {
		return b.bytes.Load() < maxBufferBytes/2
	}
	return b.bytes.Load() < maxBufferBytes
}

func (b *Buffer) beginChunk(key series, at int64) *openChunk {
	if b.lastID == 0 {
		b.lastID = rand.Uint32() / 2
	}
	if b.open == nil {
		b.open = make(map[series]*openChunk)
	}
	chunk := b.open[key]
	if chunk == nil {
		chunk = new(openChunk)
		b.open[key] = chunk
	} else {
		chunk.full = append(chunk.full, chunk.HistoryChunk)
	}
	b.lastID++
	chunk.HistoryChunk = &registrypb.HistoryChunk{Name: key.name, Kind: key.kind, First: at, Last: at, Id: b.lastID}
	b.grow(chunk, chunkOverhead)
	return chunk
}

func (b *Buffer) grow(chunk *openChunk, bytes int) {
	chunk.bytes += int64(bytes)
	b.bytes.Add(int64(bytes))
}

// IsCrowded reports whether the Buffer should be emptied soon, so that it need not drop positions.
func (b *Buffer) IsCrowded() bool { return b.bytes.Load() > maxBufferBytes*3/8 }

// appendRecord adds a record to an encoded wire.HistoryPage.
func appendRecord(page []byte, record *wire.HistoryRecord) []byte {
	page = protowire.AppendTag(page, recordsField, protowire.BytesType)
	page = protowire.AppendVarint(page, uint64(proto.Size(record)))
	page, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(page, record) // It fails only for text that is not UTF-8.
	return page
}

// Take empties the Buffer, and returns what it held.
func (b *Buffer) Take() []*registrypb.HistoryChunk {
	b.mu.Lock()
	open := b.open
	b.open = nil
	b.bytes.Store(0)
	b.mu.Unlock()
	chunks := make([]*registrypb.HistoryChunk, 0, len(open))
	for _, chunk := range open {
		chunks = append(append(chunks, chunk.full...), chunk.HistoryChunk)
	}
	return chunks
}

// TakeSeries is Take for one name's records of one kind.
func (b *Buffer) TakeSeries(kind wire.HistoryKind, name string) []*registrypb.HistoryChunk {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := series{kind: kind, name: name}
	chunk := b.open[key]
	if chunk == nil {
		return nil
	}
	delete(b.open, key)
	b.bytes.Add(-chunk.bytes)
	return append(chunk.full, chunk.HistoryChunk)
}

// StoredUnder returns the name whose history has a name's records. That is the name itself, except for an Agent's instance.
// Nobody could know its random name afterwards, so its records go with those of its token's name.
func StoredUnder(subject string) string {
	if name.IsRandomInstance(subject) {
		return name.Base(subject)
	}
	return subject
}
