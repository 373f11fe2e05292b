package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/mooring/mooring/test/faults"
)

// recoveryTimeout is how long, in simulated time, a world without faults has for each step of its recovery.
const recoveryTimeout = 3 * time.Minute

// simulate runs one seed, and leaves the outcome in the recorder. It must be called in a synctest bubble.
func simulate(seed uint64, r *recorder) {
	w := newWorld(seed, r)
	defer w.stop()

	// The mailbox and the durable subscriptions must exist before anything is sent to them.
	w.consumers = w.startClients("consumer", consumerRoles...)
	w.workers = w.startClients("worker", workerRole, workerRole)
	if !eventually(w.clientsHaveStarted) {
		r.failf("the consumers could not subscribe within %v", recoveryTimeout)
		return
	}
	w.senders = w.startClients("sender", senderRole, senderRole, senderRole)

	w.injectFaults()
	for _, g := range w.gateways {
		g.clock.correct()
	}
	w.awaitService()
	w.stopSending()
	w.drain()
	if !r.failed() {
		w.restartDrained()
	}
}

// eventually reports whether a condition comes true within recoveryTimeout.
func eventually(condition func() bool) bool {
	deadline := time.Now().Add(recoveryTimeout)
	for pause := 500 * time.Millisecond; !condition(); pause += pause / 2 {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func (w *world) clientsHaveStarted() bool {
	return !slices.ContainsFunc(w.clients(), func(c *client) bool { return !c.started.Load() })
}

// awaitService fails the run unless every sender gets a new message kept by
// every destination, a notification through, and a reply to a request.
func (w *world) awaitService() {
	healed := time.Now()
	w.recorder.logf("all faults have ended")
	var missing []string
	eventually(func() bool {
		missing = w.unservedSince(healed)
		return len(missing) == 0
	})
	if len(missing) > 0 {
		w.recorder.failf("service is not back %v after the last fault: %q", recoveryTimeout, missing)
	}
}

func (w *world) unservedSince(healed time.Time) (missing []string) {
	type lane struct{ sender, flow string }
	served := make(map[lane]bool)
	for _, e := range w.recorder.events() {
		kept := e.What == faults.Kept && e.Sent.After(healed)
		live := e.What == faults.Notified && e.Time.After(healed) && e.Flow != newsTopic
		if kept || live {
			served[lane{e.Sender, e.Flow}] = true
		}
	}
	for _, sender := range w.senders {
		id := sender.name
		if p := sender.current(); p != nil {
			id = p.id
		}
		for _, flow := range slices.Concat(flows, []string{typeNotify, typeRequest}) {
			if !served[lane{id, flow}] {
				missing = append(missing, fmt.Sprint(id, " to ", flow))
			}
		}
	}
	return missing
}

// drain waits for the queues to empty, and fails the run for each broken promise. No connection
// is cut meanwhile, so a call that a gateway has dropped is not rescued by a resend.
func (w *world) drain() {
	var violations []faults.Violation
	var backlog int
	drained := func() bool {
		violations = faults.Check(w.recorder.events())
		backlog = w.sumOfMetric("mooring_queue_messages")
		return len(violations) == 0 && backlog == 0
	}
	if eventually(drained) {
		// A second copy of a message may still be on its way, or wait for a partition to get an owner.
		time.Sleep(2 * w.cluster.Lease)
		eventually(drained)
	}
	if backlog > 0 {
		w.recorder.failf("the queues still hold %d messages that their consumers do not get", backlog)
	}
	w.recorder.failOn(violations)
}

// restartDrained cuts the power of every gateway, so that the empty queues are loaded
// again from the store or the logs. Nothing that was acknowledged may come back.
func (w *world) restartDrained() {
	w.recorder.logf("the queues are empty, and all gateways restart")
	before := len(w.recorder.events())
	for _, g := range w.gateways {
		g.crash(true, w.random)
	}
	time.Sleep(4 * w.cluster.Lease) // The Agents notice after three pings, and the partitions wait for a lease.
	if links := w.sumOfMetric("mooring_gateway_links"); links != len(w.clients()) {
		w.recorder.failf("%d of %d Agents are back after the last restart", links, len(w.clients()))
	}
	if backlog := w.sumOfMetric("mooring_queue_messages"); backlog > 0 {
		w.recorder.failf("the queues were empty, and hold %d messages after a restart", backlog)
	}
	var violations []faults.Violation
	for _, e := range w.recorder.events()[before:] {
		if e.What == faults.Received {
			violations = append(violations, faults.Violation{Promise: "a consumed message came back after a restart", Event: e})
		}
	}
	w.recorder.failOn(violations)
}

// sumOfMetric adds up a metric of the gateways that are running.
func (w *world) sumOfMetric(name string) (sum int) {
	for _, g := range w.gateways {
		p := g.current()
		if p == nil {
			continue
		}
		value, ok := w.recorder.readMetrics(p.metrics)[name]
		if !ok {
			w.recorder.failf("%s has no metric %s", g.name, name)
		}
		sum += value
	}
	return sum
}
