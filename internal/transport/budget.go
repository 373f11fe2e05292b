package transport

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/mooring/mooring/pkg/wire"
)

// budgetStep is the change in size after which a connection is counted again. One that holds less is
// not counted at all. The step is above the largest read and write, so a client that keeps up stays below it.
const budgetStep = 128 << 10

// A memoryBudget limits the memory that all connections hold together. The limits on each
// connection would let that grow with their number. Past the budget, those that hold most are closed.
type memoryBudget struct {
	limit int64

	mu    sync.Mutex
	large map[*Conn]usage // the connections that hold budgetStep or more
	total int64
}

// usage is what a connection held when it was last counted.
type usage struct {
	backlog  int // bytes that wait for the socket
	buffered int // bytes reported by AddBuffered
}

func (u usage) sum() int64 { return int64(u.backlog) + int64(u.buffered) }

func worthRecounting(before, after int) bool {
	return uint(before)/budgetStep != uint(after)/budgetStep
}

// AddBuffered adjusts the count of bytes that are held in memory for this client, such as
// unfinished frames, open transactions and selectors. Call it only from the Receiver.
func (c *Conn) AddBuffered(bytes int) {
	before := int(c.buffered)
	c.buffered += int32(bytes)
	if worthRecounting(before, int(c.buffered)) {
		c.listener.runtime.budget.update(c, int(c.buffered))
	}
}

// unchanged stands for a connection's buffered bytes where the caller is not its Receiver, and cannot know them.
const unchanged = -1

// update counts c again, and closes connections if that takes the total past the limit.
func (b *memoryBudget) update(c *Conn, buffered int) {
	b.mu.Lock()
	if buffered == unchanged {
		buffered = b.large[c].buffered
	}
	b.count(c, buffered)
	var largest []*Conn
	if b.total > b.limit {
		largest = b.shed()
	}
	b.mu.Unlock()
	for _, c := range largest {
		c.Close(wire.Fail(wire.Code_CODE_SLOW,
			"connections held over %d MiB of unread data, unfinished frames, open transactions and selectors, "+
				"and this one was among the largest; read sooner, commit sooner, or raise gateway.total-buffers", b.limit>>20))
	}
}

// count records c's usage. The caller holds b.mu.
func (b *memoryBudget) count(c *Conn, buffered int) {
	b.total -= b.large[c].sum()
	now := usage{backlog: c.Backlog(), buffered: buffered}
	if now.sum() < budgetStep || c.CloseReason() != nil {
		delete(b.large, c)
		return
	}
	if b.large == nil {
		b.large = make(map[*Conn]usage)
	}
	b.large[c] = now
	b.total += now.sum()
}

// shed returns the connections to close. It first counts all again, since backlogs shrink without
// notice. It frees an eighth of the budget, so that it is not needed again soon. The caller holds b.mu.
func (b *memoryBudget) shed() []*Conn {
	for c, u := range b.large {
		b.count(c, u.buffered)
	}
	if b.total <= b.limit {
		return nil
	}
	conns := slices.SortedFunc(maps.Keys(b.large), func(x, y *Conn) int {
		return cmp.Compare(b.large[y].sum(), b.large[x].sum())
	})
	n := 0
	for ; b.total > b.limit-b.limit/8; n++ {
		b.total -= b.large[conns[n]].sum()
		delete(b.large, conns[n])
	}
	return conns[:n]
}
