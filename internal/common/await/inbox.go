package await

import (
	"sync"
	"sync/atomic"
)

// A Queue passes items to one goroutine, in order. Unlike a channel it never makes
// the sender wait, so the senders must limit how much they put in.
type Queue[T any] struct {
	// Ready is notified when an item has been put in.
	Ready Signal

	length atomic.Int64

	mu      sync.Mutex
	arrived []T
	closed  bool

	// The receiver takes all that has arrived at once, so that it seldom needs the lock.
	taken []T
	next  int
}

// An Inbox is a Queue of calls for its receiver to run.
type Inbox = Queue[func()]

// maxSpareItems is the largest list whose memory a Queue keeps for later items.
const maxSpareItems = 8192

// NewQueue returns an empty Queue.
func NewQueue[T any]() *Queue[T] { return &Queue[T]{Ready: NewSignal()} }

// NewInbox returns an empty Inbox.
func NewInbox() *Inbox { return NewQueue[func()]() }

// Put adds an item. After Close it does nothing.
func (q *Queue[T]) Put(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return
	}
	q.arrived = append(q.arrived, item)
	q.length.Add(1)
	if len(q.arrived) == 1 {
		q.Ready.Notify()
	}
}

// Take returns the oldest item, or the zero value if there is none. Only the receiver calls it.
// The receiver must not wait for Ready unless Len is 0.
func (q *Queue[T]) Take() T {
	var zero T
	if q.next == len(q.taken) {
		q.refill()
	}
	if q.next == len(q.taken) {
		return zero
	}
	item := q.taken[q.next]
	q.taken[q.next] = zero
	q.next++
	q.length.Add(-1)
	return item
}

// refill swaps the used-up list for the one that the senders have filled.
func (q *Queue[T]) refill() {
	spare := q.taken[:0]
	if cap(spare) > maxSpareItems {
		spare = nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.taken = q.arrived
	q.next = 0
	q.arrived = spare
}

// Len returns how many items are waiting.
func (q *Queue[T]) Len() int { return int(q.length.Load()) }

// Close makes later calls of Put do nothing. The receiver calls it when it ends.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.arrived = nil
}
