package await

import (
	"sync"
	"sync/atomic"
)

// An Inbox passes calls to one goroutine, in order. Unlike a channel it never makes
// the sender wait, so the senders must limit how much they put in.
type Inbox struct {
	// Ready is notified when a call has been put in.
	Ready Signal

	length atomic.Int64

	mu      sync.Mutex
	arrived []func()
	closed  bool

	// The receiver takes all that has arrived at once, so that it seldom needs the lock.
	taken []func()
	next  int
}

// maxSpareCalls is the largest list whose memory an Inbox keeps for later calls.
const maxSpareCalls = 8192

// NewInbox returns an empty Inbox.
func NewInbox() *Inbox { return &Inbox{Ready: NewSignal()} }

// Put adds a call. After Close it does nothing.
func (in *Inbox) Put(call func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return
	}
	in.arrived = append(in.arrived, call)
	in.length.Add(1)
	if len(in.arrived) == 1 {
		in.Ready.Notify()
	}
}

// Take returns the oldest call, or nil if there is none. Only the receiver calls it.
// The receiver must not wait for Ready unless Len is 0.
func (in *Inbox) Take() func() {
	if in.next == len(in.taken) {
		in.refill()
	}
	if in.next == len(in.taken) {
		return nil
	}
	call := in.taken[in.next]
	in.taken[in.next] = nil
	in.next++
	in.length.Add(-1)
	return call
}

// refill swaps the used-up list for the one that the senders have filled.
func (in *Inbox) refill() {
	spare := in.taken[:0]
	if cap(spare) > maxSpareCalls {
		spare = nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.taken = in.arrived
	in.next = 0
	in.arrived = spare
}

// Len returns how many calls are waiting.
func (in *Inbox) Len() int { return int(in.length.Load()) }

// Close makes later calls of Put do nothing. The receiver calls it when it ends.
func (in *Inbox) Close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.arrived = nil
}
