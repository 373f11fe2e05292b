// Package queue keeps messages. One mechanism serves mailboxes, queues and
// durable subscriptions.
//
// One goroutine owns all state and works in turns:
//
//	take the calls that wait → deliver what can be → commit → tell the callers
//
// Nothing is told before the commit that backs it, so a receipt, a delivery and
// its count all survive a crash; and the calls that arrive during one fsync share
// the next. Memory holds a small entry for each message; bodies stay in the store.
package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/google/btree"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/common/await"
)

// Past maxNotes that wait for the store, Note waits for room. If the store then does
// nothing for notePatience, further notes are dropped, since their caller must go on.
const (
	maxNotes     = 100_000
	notePatience = time.Second
)

// An Engine holds a gateway's queues. Its methods return at once, and take effect
// in the order of their calls. Their callbacks run on the Engine's goroutine, after
// the commit; they must not block. Calls pile up while the store is slow, so callers
// must limit how many they have unanswered.
type Engine struct {
	settings Settings
	policies []Declared
	store    Store
	publish  func(*Message)
	watch    *watch  // or nil
	outbox   *outbox // nil outside a cluster
	metrics  *metrics
	clock    func() time.Time
	calls    *await.Inbox
	notes    *await.Budget
	pace     pace

	// The rest belongs to Run.
	now       int64     // Unix milliseconds, fixed for a turn
	reading   time.Time // that it was taken from
	uptime    int64     // milliseconds for which Engines have run on this store, fixed for a turn
	upSince   time.Time // when the uptime would have been 0
	counter   uint64    // the last number given to a queue, a message or a delivery
	turn      turn
	linger    linger
	total     size
	elsewhere Totals   // in a cluster's other partitions
	delivery  delivery // reused, as is draft
	draft     draft
	cache     cache

	queues  map[string]*queue // all but the empty, unused mailboxes
	counted int               // those that count against MaxQueues
	topics  map[string][]*queue

	stirred    []*queue // those that may have something new to deliver
	unfinished []*queue // those that had more than their share of a turn to do

	reviews         map[*rotation[consumer]]bool // blocked consumers whose obstacle may have gone
	accounts        map[string]*account          // by token name
	largestIsolated *queue                       // the largest isolated subscription among those that have lately been sent a message

	selectors int      // bytes in those of the feeds
	listing   []string // the queues' names, sorted once for all the pages of a list

	// Every entry is in ready or in aside; both are in the order of delivery.
	ready  *line
	aside  *line                 // delayed, or held by a consumer
	alarms *btree.BTreeG[*entry] // those with a delay or an expiry to come

	clients map[string]*client // by instance name
	sole    map[string]*client // by token name, where a token allows one link
	graces  []grace            // in order of time
	marks   marks
}

// Open loads an Engine from its store. It calls publish, like a callback, with
// each message sent to a topic, for the live subscribers.
func Open(settings Settings, store Store, publish func(*Message), registry prometheus.Registerer) (*Engine, error) {
	return open(nil, settings, store, publish, NewMetrics(registry))
}

func open(outbox *outbox, settings Settings, store Store, publish func(*Message), sums *Metrics) (*Engine, error) {
	e := &Engine{
		settings: settings, policies: settings.policies(), store: store, publish: publish, metrics: &metrics{Metrics: sums},
		clock: time.Now, outbox: outbox, calls: await.NewInbox(), notes: await.NewBudget(maxNotes, notePatience),
		reviews: make(map[*rotation[consumer]]bool), accounts: make(map[string]*account),
		now: time.Now().UnixMilli(), turn: newTurn(), cache: newCache(cacheBytes),
		queues: make(map[string]*queue), topics: make(map[string][]*queue),
		ready: newLine(), aside: newLine(), alarms: btree.NewG(32, ringsBefore),
		clients: make(map[string]*client), sole: make(map[string]*client), marks: marks{cache: make(map[series]*mark)},
	}
	e.pace.budget.Store(maxBudget)
	if err := e.load(); err != nil {
		return nil, fmt.Errorf("the store cannot be read: %w; restore it from a back-up", err)
	}
	_, err := e.commit()
	return e, err
}

// Run works until ctx ends, or the store fails. Memory is then ahead of the
// store, so the only way on is to open the Engine anew.
func (e *Engine) Run(ctx context.Context) error {
	defer e.calls.Close()
	defer e.metrics.show(gauges{})
	// The uptime starts above 0, which stands for a mark that has none.
	e.upSince = time.Now().Add(-time.Duration(e.uptime+1) * time.Millisecond)
	e.cutAll()
	e.capRedeliveryWaits() // The clock may have been set back since the last run.
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	e.linger.timer = time.NewTimer(0)
	for e.awaitWork(ctx, alarm.C) {
		if err := e.takeTurn(); err != nil {
			return fmt.Errorf("the store failed: %w", err)
		}
		alarm.Reset(min(time.UnixMilli(e.nextTurn()).Sub(e.clock()), sweepEvery)) // the clock may be set meanwhile
	}
	return nil
}

// takeTurn does the work that is due and makes the calls that wait, within the budget, and commits it all.
func (e *Engine) takeTurn() error {
	began := time.Now()
	e.linger.waited = 0
	e.readClock()
	e.sweepMarks()
	e.endGraces()
	e.ringAlarms()
	calls := 0
	for ; calls == 0 || calls+e.turn.spent < e.turnBudget(); calls++ {
		call := e.nextCall(calls)
		if call == nil {
			break
		}
		call()
	}
	e.dispatch()
	done := calls + e.turn.spent
	committing, err := e.commit()
	e.pace.learn(done, time.Since(began)-e.linger.waited-committing, committing)
	return err
}

// awaitWork returns false once ctx has ended and no call is left.
func (e *Engine) awaitWork(ctx context.Context, alarm <-chan time.Time) bool {
	for e.calls.Len() == 0 {
		select {
		case <-e.calls.Ready:
		case <-alarm:
			return true
		case <-ctx.Done():
			return e.calls.Len() > 0
		}
	}
	return true
}

// nextTurn returns when there is work even without a call.
func (e *Engine) nextTurn() int64 {
	if len(e.stirred) > 0 || len(e.unfinished) > 0 || len(e.reviews) > 0 {
		return 0
	}
	next := e.marks.sweepAt
	if first, ok := e.alarms.Min(); ok {
		next = min(next, first.alarm())
	}
	if len(e.graces) > 0 {
		next = min(next, e.graces[0].ends)
	}
	return next
}

// do has Run make the call. It never waits, whatever the disk does.
func (e *Engine) do(call func()) { e.calls.Put(call) }

// WaitingCalls returns how many calls are waiting for their turn.
func (e *Engine) WaitingCalls() int { return e.calls.Len() }

// CallCapacity returns how many unanswered calls keep the Engine busy, which is one turn's budget.
func (e *Engine) CallCapacity() int { return e.turnBudget() }

// Partitions returns over how many Engines the queues are spread.
func (e *Engine) Partitions() int { return 1 }

func (e *Engine) nextNumber() uint64 {
	e.counter++
	return e.counter
}
