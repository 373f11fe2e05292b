package store

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/mooring/mooring/internal/broker/queue"
)

// A Scratch holds working copies of data that is safe elsewhere, so that they need not be
// in memory. It starts empty, and nothing in it survives a restart. Its data is in Sections.
// The embedded Store is for the state of the disk, and for Close.
type Scratch struct {
	*Store
	sections atomic.Uint64
}

const scratchRemedy = "delete the folder, which holds only working copies"

// OpenScratch opens a Scratch in options.Dir.
func OpenScratch(options Options) (*Scratch, error) {
	options.scratch = true
	s, err := Open(options)
	if err != nil {
		return nil, err
	}
	if err := s.clear([]byte{0}, []byte{0xff}, 0); err != nil {
		s.Close()
		return nil, err
	}
	return &Scratch{Store: s}, nil
}

// clear drops a range of keys, and counts it as garbage. Up to unflushed bytes of the range
// may be in no table yet, and can still reach one after the call.
func (s *Store) clear(start, end []byte, unflushed int64) error {
	return s.write(func() error {
		held, err := s.db.EstimateDiskUsage(start, end)
		if err != nil {
			return err
		}
		s.garbage.add(start, int(held)+int(unflushed)+1)
		s.garbage.add(end, 0)
		return s.db.DeleteRange(start, end, pebble.NoSync)
	})
}

// A Section is a queue.Store with keys of its own inside a Scratch.
type Section struct {
	store   *Store
	prefix  []byte       // ends in 0, so that prefixEnd works for it
	written atomic.Int64 // bytes since it was last cleared
}

// Section returns a new, empty Section.
func (s *Scratch) Section() *Section {
	number := binary.BigEndian.AppendUint64(nil, s.sections.Add(1))[2:] // Six bytes are enough.
	return &Section{store: s.Store, prefix: slices.Clip(append(number, 0))}
}

// Get returns a key's value, or nil if it has none.
func (s *Section) Get(key []byte) ([]byte, error) { return s.store.Get(slices.Concat(s.prefix, key)) }

// Scan visits the keys with a prefix, which may be empty, in order from start.
func (s *Section) Scan(prefix, start []byte, visit func(key, value []byte) bool) error {
	return s.store.Scan(slices.Concat(s.prefix, prefix), slices.Concat(s.prefix, start), func(key, value []byte) bool {
		return visit(key[len(s.prefix):], value)
	})
}

// Commit makes all the writes or none. It never syncs.
func (s *Section) Commit(writes []queue.Write, _ bool) error {
	writes = slices.Clone(writes)
	for i := range writes {
		writes[i].Key = slices.Concat(s.prefix, writes[i].Key)
		s.written.Add(int64(len(writes[i].Key) + len(writes[i].Value)))
	}
	return s.store.Commit(writes, false)
}

// CheckSpace is the same as Store.CheckSpace.
func (s *Section) CheckSpace() error { return s.store.CheckSpace() }

// Clear drops all its keys.
func (s *Section) Clear() error {
	return s.store.clear(s.prefix, prefixEnd(s.prefix), min(s.written.Swap(0), memTables*memTableSize))
}
