package pipes

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mooring/mooring/internal/broker/queue"
)

// A MapStore is a store in memory, for a test under a fake clock that reads back what it has stored. The zero value is empty.
type MapStore struct {
	NullStore
	mu     sync.Mutex
	values map[string][]byte
}

// Get implements queue.Store.
func (s *MapStore) Get(key []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[string(key)], nil
}

// Scan implements queue.Store.
func (s *MapStore) Scan(prefix, start []byte, visit func(key, value []byte) bool) error {
	s.mu.Lock()
	found := make(map[string][]byte)
	for key, value := range s.values {
		if strings.HasPrefix(key, string(prefix)) && key >= string(start) {
			found[key] = value
		}
	}
	s.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(found)) {
		if !visit([]byte(key), found[key]) {
			break
		}
	}
	return nil
}

// Commit implements queue.Store.
func (s *MapStore) Commit(writes []queue.Write, _ bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = make(map[string][]byte)
	}
	for _, w := range writes {
		if w.Delete {
			delete(s.values, string(w.Key))
		} else {
			s.values[string(w.Key)] = append([]byte{}, w.Value...)
		}
	}
	return nil
}
