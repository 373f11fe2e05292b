package queue

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
)

// The scheduler decides which waiting call runs next, so that a client that works the Engine at
// full speed does not delay one that sends a message now and then. It has three rules:
//
//  1. Fair queueing. The calls of one token name, from all its instances, form a flow, which keeps
//     their order. Flows are served by deficit round robin, measured in units of the turn's budget.
//  2. Light flows first. A flow is bulk if it has caused much work lately, or if it is consuming a
//     backlog. Light flows go before bulk flows, as sparse ones do in FQ-CoDel. When both classes
//     are saturated, each gets half of the work.
//  3. Rests. The Engine is contended while it has a sparse sender, which is one that causes little
//     work. Turns are then kept shorter. One that was mostly bulk work is followed by a rest, in which
//     only light work is done. So the sparse sender mostly finds the Engine idle and a processor free.
//     Settings.BulkYields turns this rule on.
//
// Calls of different flows may therefore run in another order than they were submitted in. No client can
// tell that from a delay on the network, since a call is answered only after it has run. The
// calls whose order matters without an answer say so with their ordering.

// The scheduler's tuning. Work is measured in units of the turn's budget.
const (
	// quantum is the work that a flow may do before the next flow of its class is served.
	quantum = 32
	// maxLightLead is how far light work may get ahead while bulk flows are waiting.
	maxLightLead = 256

	// A flow's recent work is halved every decayInterval, so a steady 1,000 units a second make 100 to 200.
	decayInterval = 100 * time.Millisecond
	// sparseWork is the most recent work that a sparse sender has.
	sparseWork = 1024
	// bulkWork is the most recent work that a light flow has. It is well above sparseWork, so
	// that among equally busy senders, none rests for the sake of another.
	bulkWork = 4096
	// backlogWork is the work of delivering a queue's ready messages, above which its consumers are bulk.
	backlogWork = 1024

	// contendedFor is how long the Engine stays contended after a sparse sender's message.
	contendedFor = time.Second
	// contendedBudget is the budget that a contended Engine returns to while it has little to do.
	contendedBudget = 256
	// A rest lasts up to maxRestFactor times as long as the bulk work before it, and at most maxRest.
	// A rest shorter than minRest is left out, because a timer would overshoot it.
	maxRestFactor = 4
	minRest       = 250 * time.Microsecond
	maxRest       = 10 * time.Millisecond
)

// An ordering says which other calls a call keeps its place among.
type ordering uint8

const (
	// inFlow keeps its place among the calls of its own flow.
	inFlow ordering = iota
	// beforeLater also runs before every later call of any flow. It is for a call whose caller acts
	// without waiting for an answer. For example, a client is welcomed as soon as Join has
	// returned, and another client may then send to the mailbox that Join creates.
	beforeLater
	// barrier runs after every earlier call and before every later call. It is for a call that
	// depends on other clients' calls, or whose client the Engine does not know.
	barrier
)

// noClient names the flow of the calls that belong to no client, such as the batches of trackers.
const noClient = ""

// A call is one use of an exported method of the Engine, waiting to run on the Engine's goroutine.
type call struct {
	run      func()
	client   string // the instance name, or noClient
	ordering ordering
}

// A callFlow is the calls of one token name. It exists while it has waiting calls or recent work.
type callFlow struct {
	calls      []func()
	deficit    int // the work that it may still do in this round
	recentWork int // see decayInterval
	// fleet marks the flow of a gateway's own messages, such as the positions of all its trackers. It stands
	// for many light clients that can wait a moment. So it is never bulk, and never a sparse sender.
	fleet bool
	node  ringNode[callFlow] // in the ring of its class while it has calls
}

// A scheduler holds the calls that have not run yet. It reads no clock. Any goroutine
// may call submit and waiting, and only the Engine's goroutine uses the rest.
type scheduler struct {
	inbox    *await.Queue[call]
	admitted atomic.Int64 // the calls that have left the inbox and have not run

	flows       map[string]*callFlow // by token name
	light, bulk ring[callFlow]       // the flows that have calls
	lightLead   int                  // see maxLightLead
	decayedAt   time.Time

	// fence is a call that is not inFlow. Later calls stay in the inbox until it has run.
	fence call
	// current is the flow of the call that next returned last, or nil if that was a fence.
	current *callFlow

	sparseSender *callFlow // the last flow that sent a message while it was sparse
	sparseSentAt time.Time
	restFactor   int
	restUntil    time.Time

	// These describe the current turn.
	now       time.Time
	resting   bool
	lightWork int
}

// newScheduler returns a scheduler for a process that may use so many processors. The more there are,
// the less it takes to keep one free, so the rests get shorter. With more than eight there are none.
func newScheduler(processors int) *scheduler {
	return &scheduler{inbox: await.NewQueue[call](), flows: make(map[string]*callFlow), restFactor: min(8/processors, maxRestFactor)}
}

// submit adds a call. It never waits, whatever the disk does.
func (s *scheduler) submit(client string, order ordering, run func()) {
	s.inbox.Put(call{run: run, client: client, ordering: order})
}

// waiting returns how many calls have been submitted and have not run.
func (s *scheduler) waiting() int { return s.inbox.Len() + int(s.admitted.Load()) }

// admit moves calls from the inbox to their flows, until it meets a fence.
func (s *scheduler) admit() {
	for s.fence.run == nil && s.inbox.Len() > 0 {
		s.admitted.Add(1)
		c := s.inbox.Take()
		if c.ordering != inFlow {
			s.fence = c
			return
		}
		f := s.ensureFlow(c.client)
		f.calls = append(f.calls, c.run)
		if len(f.calls) == 1 {
			f.deficit = quantum
			s.classify(f)
		}
	}
}

// ensureFlow returns the flow of a client's token name, and creates it if necessary.
func (s *scheduler) ensureFlow(client string) *callFlow {
	tokenName := name.Base(client)
	f := s.flows[tokenName]
	if f == nil {
		f = &callFlow{fleet: client == noClient || strings.HasPrefix(client, name.ServerPrefix)}
		f.node.value = f
		s.flows[tokenName] = f
	}
	return f
}

// classify puts a flow into the ring that it belongs in. If it is there already, it keeps its position.
func (s *scheduler) classify(f *callFlow) {
	switch {
	case len(f.calls) == 0:
		f.node.unlink()
	case f.recentWork > bulkWork && !f.fleet:
		s.bulk.pushBack(&f.node)
	default:
		s.light.pushBack(&f.node)
	}
}

// hasRunnable reports whether a turn that began at now would have a call to run.
func (s *scheduler) hasRunnable(now time.Time) bool {
	s.admit()
	return s.fence.run != nil || s.light.front() != nil || s.bulk.front() != nil && s.restLeft(now) <= 0
}

// beginTurn decides whether the turn is part of a rest, and lets the flows' recent work decay.
func (s *scheduler) beginTurn(now time.Time) {
	s.now = now
	s.resting = s.restLeft(now) > 0
	s.lightWork = 0

	halvings := now.Sub(s.decayedAt) / decayInterval
	if halvings <= 0 {
		return
	}
	s.decayedAt = now
	for tokenName, f := range s.flows {
		f.recentWork >>= halvings
		s.classify(f)
		if f.recentWork == 0 && len(f.calls) == 0 {
			delete(s.flows, tokenName)
		}
	}
}

// next returns the call that is to run now, or nil if there is none. The caller runs it, and then calls charge.
func (s *scheduler) next() func() {
	s.admit()
	if s.fenceMayRun() {
		run := s.fence.run
		s.fence = call{}
		s.current = nil
		s.admitted.Add(-1)
		return run
	}
	class := &s.light
	if s.bulkMayRun() && (s.light.front() == nil || s.lightLead > maxLightLead) {
		class = &s.bulk
	}
	if class.front() == nil {
		return nil
	}
	for class.front().deficit <= 0 {
		class.front().deficit += quantum
		class.rotate()
	}
	f := class.front()
	s.current = f
	s.admitted.Add(-1)
	if len(f.calls) > 1 {
		return popFront(&f.calls)
	}
	run := f.calls[0]
	f.calls = emptied(f.calls) // The next call reuses the memory.
	return run
}

// fenceMayRun reports whether there is a fence, and the calls that it must follow have run.
func (s *scheduler) fenceMayRun() bool {
	switch {
	case s.fence.run == nil:
		return false
	case s.light.front() == nil && s.bulk.front() == nil:
		return true
	case s.fence.ordering == barrier:
		return false
	case s.current == nil: // Fences alternate with the flows, so that a stream of them starves no flow.
		return false
	}
	own := s.flows[name.Base(s.fence.client)]
	return own == nil || len(own.calls) == 0
}

// bulkMayRun reports whether a bulk flow has a call that may run in this turn. A
// fence overrides a rest, because all later calls wait for it, the light ones too.
func (s *scheduler) bulkMayRun() bool {
	return s.bulk.front() != nil && (!s.resting || s.fence.run != nil)
}

// charge records the work of the call that next returned. That is known only once the call has run.
func (s *scheduler) charge(work int) {
	f := s.current
	if f == nil {
		s.lightWork += work
		return
	}
	if f.node.ring == &s.bulk {
		s.lightLead = max(s.lightLead-work, 0)
	} else {
		s.lightWork += work
		s.lightLead += work
		if s.bulk.front() == nil {
			s.lightLead = 0
		}
	}
	f.deficit -= work
	f.recentWork += work
	s.classify(f)
}

// noteSend is called by a running call that stores a client's messages.
func (s *scheduler) noteSend() {
	if s.current.recentWork <= sparseWork && !s.current.fleet {
		s.sparseSender = s.current
		s.sparseSentAt = s.now
	}
}

// noteDelivery is called for each delivery, with the work of delivering the rest of the queue. A client that
// consumes a backlog is bulk however few calls it makes, since hundreds of clients may share that backlog.
func (s *scheduler) noteDelivery(client string, remainingWork int) {
	if remainingWork > backlogWork {
		f := s.ensureFlow(client)
		f.recentWork = max(f.recentWork, 4*bulkWork) // It stays bulk for at least one decay interval.
		s.classify(f)
	}
}

// contended reports whether the Engine has a sparse sender. A bulk sender's first messages look
// sparse too, so the sender counts only for as long as it stays sparse.
func (s *scheduler) contended() bool {
	return s.sparseSender != nil && s.sparseSender.recentWork <= sparseWork && s.now.Sub(s.sparseSentAt) < contendedFor
}

// endTurn starts a rest if the turn calls for one. It is given all the work that the turn did, and the
// time that the work took. Only the bulk work in excess of the light work counts, so that a turn in
// which many light clients keep the Engine busy causes no rest. Nor does one that leaves light calls waiting.
func (s *scheduler) endTurn(now time.Time, work int, workTime time.Duration) {
	excess := work - 2*s.lightWork
	if s.resting || excess <= 0 || s.light.front() != nil || !s.contended() {
		return
	}
	rest := workTime * time.Duration(s.restFactor*excess) / time.Duration(work)
	if rest >= minRest {
		s.restUntil = now.Add(min(rest, maxRest))
	}
}

// restLeft returns how much longer the current rest lasts. That is not positive if there is none.
func (s *scheduler) restLeft(now time.Time) time.Duration { return s.restUntil.Sub(now) }
