package queue

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// tagsPerUnit is how many of a Settle's tags cost one unit of a turn's budget.
	tagsPerUnit = 4
	// maxRetries is where a consumer's own retries stop being counted, so that it cannot make the count overflow.
	maxRetries = 1 << 16
)

// Settle applies an outcome to those of the request's tags that the consumer still holds.
func (e *Engine) Settle(client string, request *wire.Settle, done func()) {
	e.calls.submit(client, inFlow, func() {
		if c := e.findConsumer(client, request.Subscription); c != nil {
			e.settleTags(c, request)
			e.turn.work += len(request.Tags) / tagsPerUnit
		}
		if request.Outcome != wire.Outcome_OUTCOME_RETRY {
			e.disownPinned(client, request)
		}
		e.confirmOwnership()
		e.afterCommit(done)
		e.flushAfterCommit(e.clients[client])
	})
}

func (e *Engine) settleTags(c *consumer, request *wire.Settle) {
	tags := request.Tags
	// Any outcome but an acknowledgement also recalls the later messages of a group, and marks them as
	// delivered. So of a failure only a group's first message takes the blame, and a release starts with the last.
	if request.Outcome != wire.Outcome_OUTCOME_ACK && c.queue.groups != nil {
		tags = slices.Sorted(slices.Values(tags))
		if request.Outcome == wire.Outcome_OUTCOME_RELEASE {
			slices.Reverse(tags)
		}
	}
	for _, tag := range tags {
		if m := c.held[tag]; m != nil {
			e.settle(m, request)
		}
	}
}

// settle applies the request's outcome to a message. Every outcome but a retry and a receipt ends its lease.
func (e *Engine) settle(m *entry, request *wire.Settle) {
	outcome := request.Outcome
	if outcome == wire.Outcome_OUTCOME_ACK {
		e.acknowledge(m)
		return
	}
	if outcome == wire.Outcome_OUTCOME_RETRY {
		e.setDeliveries(m, min(m.deliveries+1, maxRetries))
		return
	}
	if outcome == wire.Outcome_OUTCOME_RECEIVED {
		e.markReceived(m)
		return
	}
	rejected := outcome == wire.Outcome_OUTCOME_REJECT || outcome == wire.Outcome_OUTCOME_DEAD_LETTER
	lastTry := m.queue.name != name.DeadLetters &&
		(int(m.deliveries) >= m.queue.policy.Tries || outcome == wire.Outcome_OUTCOME_DEAD_LETTER)
	if !request.KeepLater || outcome != wire.Outcome_OUTCOME_DEAD_LETTER || !lastTry {
		e.recallLater(m)
	}
	m.chosenWait = 0
	switch {
	case outcome == wire.Outcome_OUTCOME_RELEASE: // The consumer has not tried it.
		m.deliveries--
		e.requeue(m, 0)
	case m.expired(e.now):
		e.giveUp(m, wire.CauseExpired, request.Reason)
	case lastTry && rejected:
		e.giveUp(m, wire.CauseRejected, request.Reason)
	case lastTry:
		e.giveUp(m, wire.CauseAbandoned, request.Reason)
	case rejected && request.Delay != nil:
		wait := time.Duration(min(*request.Delay, maxWait)) * time.Millisecond
		m.chosenWait = uint32(math.Ceil(wait.Seconds()))
		e.requeue(m, wait)
	case rejected:
		waits := e.settings.Redelivery
		e.requeue(m, waits[min(int(m.deliveries), len(waits))-1])
	default:
		e.requeue(m, 0)
	}
}

// setDeliveries changes how often a leased message counts as delivered.
func (e *Engine) setDeliveries(m *entry, deliveries uint32) {
	m.deliveries = deliveries
	e.markChanged(m)
}

func (e *Engine) acknowledge(m *entry) {
	e.removeEntry(m)
	e.metrics.acknowledged.Inc()
}

// requeue returns a leased message to its original position in the queue. It becomes ready after the wait.
func (e *Engine) requeue(m *entry, wait time.Duration) {
	e.detach(m)
	m.lease = lease{}
	m.packetID = 0
	m.stage = 0
	if m.member != nil {
		e.rewind(m)
	}
	m.due = e.now + wait.Milliseconds()
	e.markChanged(m)
	e.attach(m)
}

// releaseUnreceived requeues the deliveries that never reached the client, without using up a try. Tags
// rise, so the last tag that the client received tells which those are, and none need be sent again first.
func (e *Engine) releaseUnreceived(c *consumer, lastReceived uint64) {
	unreceived := slices.DeleteFunc(slices.Collect(maps.Keys(c.held)), func(tag uint64) bool {
		return tag <= lastReceived || c.held[tag].mayHaveBeenSentOnce()
	})
	e.settleTags(c, &wire.Settle{Outcome: wire.Outcome_OUTCOME_RELEASE, Tags: unreceived})
}

// addLease is the part of attach that adds a leased entry to its consumer, and to the counts of unacknowledged messages.
func (e *Engine) addLease(m *entry) {
	c := m.lease.holder
	if c.held == nil {
		c.held = make(map[uint64]*entry)
	}
	c.held[m.lease.tag] = m
	m.queue.held++
	e.metrics.held++
	if m.packetID != 0 {
		c.client.takePacketID(m.packetID)
	} else {
		e.countUnacknowledged(c, +1)
	}
}

// countUnacknowledged adds one of a consumer's leases to its token name's quota if n is +1, and takes it off if n is -1.
func (e *Engine) countUnacknowledged(c *consumer, n int64) {
	if c.account == nil {
		c.account = e.ensureAccount(name.Base(c.client.name))
	}
	a := c.account
	a.Unacknowledged += n
	c.unacknowledged += n
	switch {
	case n < 0:
		e.recheck(&a.blocked)
	case a.Unacknowledged == e.settings.Quota.Unacknowledged:
		e.metrics.quotas.WithLabelValues("unacknowledged").Inc()
	}
	if c.unacknowledged == 0 {
		e.deleteIfUnused(a)
		c.account = nil
	}
}

// removeLease undoes addLease.
func (e *Engine) removeLease(m *entry) {
	c := m.lease.holder
	delete(c.held, m.lease.tag)
	m.queue.held--
	e.metrics.held--
	if m.packetID != 0 {
		e.freePacketID(c.client, m.packetID)
	} else {
		e.countUnacknowledged(c, -1)
	}
	if len(c.held) == 0 {
		c.held = nil
		if m.queue.standbys.front() != nil {
			e.markDirty(m.queue) // An exclusive consumer may have been waiting for this.
		}
	}
}
