package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	// weighEvery is the growth after which a link is weighed again. One that holds less is not counted.
	// It is above the largest read and write, so a link that keeps up never gets there.
	weighEvery = 128 << 10
	// About what a decoded property takes, and a compiled selector for each byte of its text.
	propertyWeight = 128
	selectorWeight = 32
)

// A budget bounds the memory that links hold together, which the limits on each
// would let grow with their number. Past it, those that hold most are closed.
// The usual link holds next to nothing, and never comes here.
type budget struct {
	mu    sync.Mutex
	heavy map[*link]weight
	total int64
}

// A weight is what a link held when it was last weighed.
type weight struct {
	unsent int // in its Writer
	own    int // as its Receiver has told
}

func (w weight) sum() int64 { return int64(w.unsent) + int64(w.own) }

// crossed reports whether a change in size is worth a new weighing.
func crossed(before, after int) bool { return uint(before)/weighEvery != uint(after)/weighEvery }

// grew takes the Receiver's word that what it holds for l has changed by so many bytes.
func (l *link) grew(bytes int) {
	before := int(l.holding)
	l.holding += int32(bytes)
	if crossed(before, int(l.holding)) {
		l.weigh(func(w *weight) { w.own = int(l.holding) })
	}
}

// Holds tells how many bytes the Adapter of a registered guest now keeps for it.
func (guest *Guest) Holds(bytes int) {
	guest.link.grew(bytes - guest.holds)
	guest.holds = bytes
}

// weigh brings l's weight up to date, and closes links if that takes the total past the budget.
func (l *link) weigh(change func(*weight)) {
	if l.socket == nil { // a Peer's, which serves many
		return
	}
	b, limit := &l.g.budget, l.g.settings.TotalBuffers
	b.mu.Lock()
	w := b.heavy[l]
	change(&w)
	b.set(l, w)
	var heaviest []*link
	if b.total > limit {
		heaviest = b.shed(limit)
	}
	b.mu.Unlock()
	for _, l := range heaviest {
		l.close(wire.Fail(wire.Code_CODE_SLOW, "links held over %d MiB of unread data, unfinished frames, open transactions and selectors, and this one was among the largest; "+
			"read sooner, commit sooner, or raise gateway.total-buffers", limit>>20))
	}
}

// set counts l with the given weight and all that it has unsent now. The caller holds b.mu.
func (b *budget) set(l *link, w weight) {
	b.total -= b.heavy[l].sum()
	w.unsent = l.out.Queued()
	if w.sum() < weighEvery || l.reason.Load() != nil {
		delete(b.heavy, l)
		return
	}
	if b.heavy == nil {
		b.heavy = make(map[*link]weight)
	}
	b.heavy[l] = w
	b.total += w.sum()
}

// refresh forgets what has been written since, and links that have closed. The caller holds b.mu.
func (b *budget) refresh() {
	for l, w := range b.heavy {
		b.set(l, w)
	}
}

// tidy is refresh for the Monitor.
func (b *budget) tidy() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refresh()
}

// shed returns the links to close, if the total is truly past the limit. It makes
// an eighth of room, so that the next sorting is far off. The caller holds b.mu.
func (b *budget) shed(limit int64) []*link {
	b.refresh()
	if b.total <= limit {
		return nil
	}
	links := slices.SortedFunc(maps.Keys(b.heavy), func(x, y *link) int { return cmp.Compare(b.heavy[y].sum(), b.heavy[x].sum()) })
	n := 0
	for ; b.total > limit-limit/8; n++ {
		b.total -= b.heavy[links[n]].sum()
		delete(b.heavy, links[n])
	}
	return links[:n]
}
