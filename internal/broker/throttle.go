package broker

import (
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// The queues take every call at once, so that nothing else in the gateway ever waits for a
// disk or for NATS. These limits keep the calls from piling up:
//
//   - While the queues have all the calls that keep them busy, a link that has more than its
//     allowance unanswered is not read. So a greedy sender waits, and a modest one never does.
//   - A link's sends are limited by its window, and its subscriptions by their number. It is not
//     read while it has maxOtherCalls of the remaining kinds unanswered, however idle the queues.
//   - The bytes of all unanswered sends are limited by gateway.total-pending. Past that a
//     send waits for its turn or, if the store has stalled, is refused.
//   - Each link that comes and goes leaves a few calls behind. Past maxQueuesBacklog of
//     them, new links are turned away.
const (
	callAllowance    = 64
	maxOtherCalls    = 16 << 10
	maxQueuesBacklog = 1 << 20
	// stallPatience is how long a send waits for room while the store answers nothing.
	stallPatience = 2 * time.Second
)

// A callCost is what a call of the queues counts for, in units of one small call.
type callCost struct {
	all   int
	other int // the part that counts against maxOtherCalls
}

func otherCost(n int) callCost { return callCost{all: n, other: n} }

// settleCost returns the cost of a call about so many deliveries of a subscription. Unless the link
// consumes by that subscription, a cluster cannot know where they are, and asks every partition.
func (l *link) settleCost(subscription uint64, tags int) int {
	cost := 1 + tags/64
	o := l.outlet(subscription)
	l.mu.Lock()
	defer l.mu.Unlock()
	if o == nil || !o.consumes || o.closed {
		cost *= l.g.queues.Partitions()
	}
	return cost
}

// beginCall counts a call of the queues. It first waits, on the link's Receiver, until the link
// may make one, and fails if the link is closed meanwhile. Call endCall when the queues have answered.
func (l *link) beginCall(cost callCost) error {
	if l.throttled() {
		if why := l.awaitAnswers(); why != nil {
			return why
		}
	}
	l.countCall(cost.all, cost.other)
	return nil
}

func (l *link) endCall(cost callCost) {
	l.countCall(-cost.all, -cost.other)
	if state := l.queueing.Load(); state != nil {
		state.answered.Notify()
	}
}

func (l *link) countCall(all, other int) {
	l.g.calls.Add(int64(all))
	l.calls.Add(int32(all))
	if other != 0 {
		l.needQueueing().otherCalls.Add(int32(other))
	}
}

func (l *link) throttled() bool {
	calls := l.calls.Load()
	if calls >= maxOtherCalls && l.needQueueing().otherCalls.Load() >= maxOtherCalls {
		return true
	}
	return calls >= callAllowance && l.g.calls.Load() >= int64(l.g.queues.CallCapacity())
}

func (l *link) awaitAnswers() *wire.Failure {
	l.batch.flush() // What this read has routed so far is not to wait too.
	answered := l.needQueueing().answered
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for l.throttled() {
		if !l.stillWaiting() {
			return l.reason.Load()
		}
		select {
		case <-answered:
		case <-tick.C:
		}
	}
	return nil
}

// reservePending waits until a send's bytes fit within gateway.total-pending. It returns
// false if the store has stalled, or the link has been closed.
func (l *link) reservePending(bytes int) bool {
	if l.g.pending.TryAcquire(int64(bytes)) {
		return true
	}
	l.batch.flush()
	return l.g.pending.Acquire(int64(bytes), l.stillWaiting)
}

// stillWaiting reports whether a link that is not being read is still open. Its silence is the
// gateway's doing, so the Monitor is told to leave it open and to keep sending it Pongs.
func (l *link) stillWaiting() bool {
	l.heard.Store(true)
	return l.reason.Load() == nil
}

func (g *Broker) tooMuchPending() *wire.Failure {
	return wire.Fail(wire.Code_CODE_BUSY,
		"this gateway has %d KiB of messages waiting to be kept, and its store is not taking any; try again later, or raise gateway.total-pending",
		g.settings.TotalPending>>10)
}
