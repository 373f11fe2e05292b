// Package revocation holds the list of names whose tokens have been revoked.
//
// A revocation is a name and a time: the name's tokens issued up to that time are refused. The list
// holds only the latest time for each name. Copies of the list therefore agree, in whatever order and
// however often they receive the same revocations.
package revocation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// MaxNames bounds the list, which every gateway and login server holds in memory.
	MaxNames = 100_000
	// PageSize keeps a page of the longest names under 150 kB.
	PageSize = 1000
)

// A List is a set of revocations. It is safe for concurrent use, and the zero value is empty.
type List struct {
	mu      sync.RWMutex
	id      uint64             // random, so that Page recognises a cursor from another list
	times   map[string]int64   // the latest revocation of each name, in Unix milliseconds
	changes []*wire.Revocation // an append-only log, which cursors index
}

// Merge adds revocations and reports whether the list changed. The list retains the pointers.
func (l *List) Merge(revocations ...*wire.Revocation) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range revocations {
		if l.times == nil {
			l.id = rand.Uint64()
			l.times = make(map[string]int64)
		}
		if r.Time > l.times[r.Name] {
			l.times[r.Name] = r.Time
			l.changes = append(l.changes, r)
			changed = true
		}
	}
	return changed
}

// Check returns token.ErrRevoked, with the date, if the token that was issued to name at the given
// time, in Unix milliseconds, has been revoked.
func (l *List) Check(name string, issued int64) error {
	l.mu.RLock()
	revoked, listed := l.times[name]
	l.mu.RUnlock()
	if !listed || issued > revoked {
		return nil
	}
	return fmt.Errorf("%w, with all that %q had on %s; issue a new one with `mooring token`",
		token.ErrRevoked, name, time.UnixMilli(revoked).UTC().Format(time.RFC3339))
}

// Until returns the time up to which a name's tokens are revoked, in Unix milliseconds, or 0.
func (l *List) Until(name string) int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.times[name]
}

// HasCapacity reports whether name can be revoked without taking the list over MaxNames.
func (l *List) HasCapacity(name string) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.times) < MaxNames || l.times[name] != 0
}

// Page returns up to PageSize of the revocations merged after the cursor. It starts from the
// beginning if the cursor is nil or belongs to another list.
func (l *List) Page(after *wire.RevocationCursor) *wire.Revocations {
	l.mu.RLock()
	defer l.mu.RUnlock()
	from := 0
	if after.GetList() == l.id {
		from = int(min(after.GetPosition(), uint64(len(l.changes))))
	}
	to := min(from+PageSize, len(l.changes))
	return &wire.Revocations{
		Revocations: slices.Clip(l.changes[from:to]),
		Next:        &wire.RevocationCursor{List: l.id, Position: uint64(to)},
		More:        to < len(l.changes),
	}
}
