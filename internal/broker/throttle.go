package broker

import (
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

// The queues take every call at once, so that nothing else in the gateway ever waits for a
// disk or for NATS. These limits keep the calls from piling up:
//
//   - While the queues have enough calls to keep them busy, a client that has callAllowance or
//     more unanswered is not read. So a greedy client waits, and a modest one never does.
//   - A client's sends are limited by its window, and its subscriptions by their number. Its other
//     calls have no such limit, so it is not read while maxUnwindowedCalls of them are unanswered.
//   - The bytes of all clients' unanswered sends are limited by gateway.total-pending. Past that,
//     a send waits for its turn or, if the store has stalled, is refused.
//   - Each client that comes and goes leaves a few calls behind. Past maxWaitingCalls of them,
//     new connections are turned away.
const (
	callAllowance      = 64
	maxUnwindowedCalls = 16 << 10
	maxWaitingCalls    = 1 << 20
	// stallTimeout is how long a send waits for its turn while the store answers nothing.
	stallTimeout = 2 * time.Second
)

// queueState is the part of a Client that only deliveries and heavy use of the queues need.
// It is allocated on first use, since most clients are idle.
type queueState struct {
	deliveries      deliveryTracker
	unwindowedCalls atomic.Int32 // the cost of the unanswered calls that count against maxUnwindowedCalls
	answered        await.Signal // notified when the queues answer one of the client's calls
}

func (c *Client) needQueueState() *queueState {
	if c.queueState.Load() == nil {
		c.queueState.CompareAndSwap(nil, &queueState{answered: await.NewSignal()})
	}
	return c.queueState.Load()
}

// A callCost is what a call to the queues counts for, in units of one small call.
type callCost struct {
	total      int
	unwindowed int // the part that counts against maxUnwindowedCalls
}

func unwindowedCost(n int) callCost { return callCost{total: n, unwindowed: n} }

// batchCost returns the cost of a send or a commit with so many bytes of messages.
func (c *Client) batchCost(batch *queue.Batch, size int) callCost {
	var cost callCost
	if batch.Chain == queue.CommitChain { // The window does not limit commits that only acknowledge.
		cost.unwindowed = 1
		for _, ack := range batch.Acks {
			cost.unwindowed += c.settleCost(ack.Subscription, len(ack.Tags))
		}
	}
	cost.total = wire.KeptCost(size) + cost.unwindowed
	return cost
}

// settleCost returns the cost of a call about so many deliveries of a subscription. If the client has no
// consumer of that number, a cluster cannot know where the deliveries are, and asks every partition.
func (c *Client) settleCost(subscription uint64, tags int) int {
	cost := 1 + tags/64
	s := c.subscriber(subscription)
	c.mu.Lock()
	defer c.mu.Unlock()
	if s == nil || !s.consumes || s.closed {
		cost *= c.broker.queues.Partitions()
	}
	return cost
}

// beginCall counts a call to the queues. It first blocks the Receiver until the client may make
// one, and fails if the connection closes meanwhile. Call endCall when the queues have answered.
func (c *Client) beginCall(cost callCost) error {
	if c.throttled() {
		if reason := c.awaitAnswers(); reason != nil {
			return reason
		}
	}
	c.addCalls(cost.total, cost.unwindowed)
	return nil
}

func (c *Client) endCall(cost callCost) {
	c.addCalls(-cost.total, -cost.unwindowed)
	if state := c.queueState.Load(); state != nil {
		state.answered.Notify()
	}
}

func (c *Client) addCalls(total, unwindowed int) {
	c.broker.queueCalls.Add(int64(total))
	c.queueCalls.Add(int32(total))
	if unwindowed != 0 {
		c.needQueueState().unwindowedCalls.Add(int32(unwindowed))
	}
}

func (c *Client) throttled() bool {
	calls := c.queueCalls.Load()
	if calls >= maxUnwindowedCalls && c.needQueueState().unwindowedCalls.Load() >= maxUnwindowedCalls {
		return true
	}
	return calls >= callAllowance && c.broker.queueCalls.Load() >= int64(c.broker.queues.CallCapacity())
}

// awaitAnswers blocks while the client is throttled. If the connection closes first, it returns the reason.
func (c *Client) awaitAnswers() *wire.Failure {
	c.Flush() // What this read has routed so far must not wait too.
	answered := c.needQueueState().answered
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for c.throttled() {
		if !c.stillOpen() {
			return c.out.CloseReason()
		}
		select {
		case <-answered:
		case <-tick.C:
		}
	}
	return nil
}

// reservePending blocks until a send's bytes fit within gateway.total-pending.
// It returns false if the store has stalled, or the connection has closed.
func (c *Client) reservePending(bytes int) bool {
	if c.broker.pendingBytes.TryAcquire(int64(bytes)) {
		return true
	}
	c.Flush()
	return c.broker.pendingBytes.Acquire(int64(bytes), c.stillOpen)
}

// stillOpen is polled while a client is not being read. That silence is the gateway's doing,
// so stillOpen also keeps the Monitor from closing the client as idle.
func (c *Client) stillOpen() bool {
	c.MarkHeard()
	return c.out.CloseReason() == nil
}

func (b *Broker) tooMuchPending() *wire.Failure {
	return wire.Fail(wire.Code_CODE_BUSY,
		"this gateway has %d KiB of messages waiting to be stored, and its store is not taking any; try again later, or raise gateway.total-pending",
		b.settings.TotalPending>>10)
}

// Overloaded returns why the broker should get no new connection now, or "".
func (b *Broker) Overloaded() string {
	if b.queues.WaitingCalls() >= maxWaitingCalls {
		return "its store has been stalled while very many clients came and went; see why /readyz fails"
	}
	return ""
}
