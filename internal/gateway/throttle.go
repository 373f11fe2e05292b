package gateway

import (
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// The queues take every call at once, so that nothing else in the gateway ever waits for a
// disk or for NATS. Three limits keep those calls from piling up:
//
//   - While the queues have all the calls that keep them busy, a link that has more than its
//     allowance unanswered is not read. So a greedy sender waits, and a modest one never does.
//   - The bytes of all unanswered sends are limited by gateway.total-pending. Past that a
//     send waits for its turn or, if the store has stalled, is refused.
//   - Each link that comes and goes leaves a few calls behind. Past maxQueuesBacklog of
//     them, new links are turned away.
const (
	// callAllowance is in the units of wire.KeptCost: 64 small calls, or one of 1 MiB.
	callAllowance    = 64
	maxQueuesBacklog = 1 << 20
	// stallPatience is how long a send waits for room while the store answers nothing.
	stallPatience = 2 * time.Second
)

// beginCall counts a call of the queues that carries so many bytes. It first waits, on the
// link's Receiver, until the link may make one, and fails if the link is closed meanwhile.
// Call endCall when the queues have answered.
func (l *link) beginCall(bytes int) error {
	if l.throttled() {
		if why := l.awaitAnswers(); why != nil {
			return why
		}
	}
	cost := wire.KeptCost(bytes)
	l.calls.Add(int32(cost))
	l.g.calls.Add(int64(cost))
	return nil
}

func (l *link) endCall(bytes int) {
	cost := wire.KeptCost(bytes)
	l.g.calls.Add(int64(-cost))
	l.calls.Add(int32(-cost))
	if state := l.queueing.Load(); state != nil {
		state.answered.Ring()
	}
}

func (l *link) throttled() bool {
	return l.calls.Load() >= callAllowance && l.g.calls.Load() >= int64(l.g.queues.Depth())
}

func (l *link) awaitAnswers() *wire.Failure {
	l.batch.flush() // What this read has routed so far is not to wait too.
	answered := l.needQueueing().answered
	tick := time.NewTicker(min(100*time.Millisecond, l.g.settings.Ping/2))
	defer tick.Stop()
	for l.throttled() {
		if why := l.reason.Load(); why != nil {
			return why
		}
		select {
		case <-answered:
		case <-tick.C:
			l.heard.Store(true) // Its silence is the gateway's doing.
		}
	}
	return nil
}

func (g *Gateway) tooMuchPending() *wire.Failure {
	return wire.Fail(wire.Code_CODE_BUSY,
		"this gateway has %d KiB of messages waiting to be kept, and its store is not taking any; try again later, or raise gateway.total-pending",
		g.settings.TotalPending>>10)
}
