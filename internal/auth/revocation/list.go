// Package revocation keeps the names whose earlier tokens are refused.
//
// A name has one time, and of two the later counts. So copies of the list agree
// whatever the order in which they hear of revocations, and however often.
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

// A List is safe for concurrent use. The zero value is empty.
type List struct {
	mu      sync.RWMutex
	id      uint64 // what cursors know it by
	times   map[string]int64
	changes []*wire.Revocation // only ever appended to
}

// Merge takes in revocations, which it keeps, and reports whether any was news.
func (l *List) Merge(revocations ...*wire.Revocation) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range revocations {
		if l.times == nil {
			l.id, l.times = rand.Uint64(), make(map[string]int64)
		}
		if r.Time > l.times[r.Name] {
			l.times[r.Name], l.changes, changed = r.Time, append(l.changes, r), true
		}
	}
	return changed
}

// Check returns token.ErrRevoked, with the date, if the name's token of this time of issue is refused.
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

// HasRoom reports whether the name is listed, or can be.
func (l *List) HasRoom(name string) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.times) < MaxNames || l.times[name] != 0
}

// Page returns what has been merged since the cursor, which may be nil.
func (l *List) Page(after *wire.RevocationCursor) *wire.Revocations {
	l.mu.RLock()
	defer l.mu.RUnlock()
	from := 0
	if after.GetList() == l.id {
		from = int(min(after.GetPosition(), uint64(len(l.changes))))
	}
	to := min(from+PageSize, len(l.changes))
	return &wire.Revocations{
		Revocations: slices.Clip(l.changes[from:to]), Next: &wire.RevocationCursor{List: l.id, Position: uint64(to)}, More: to < len(l.changes),
	}
}
