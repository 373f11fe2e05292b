package queue

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/google/btree"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/common/await"
)

// An Engine holds a gateway's queues, or those of one partition of a cluster.
//
// Its methods return at once (WriteRecord can wait briefly). The calls for the clients of one token name take effect in the order
// in which they were made, and so do the calls for no client. Join, Leave and WriteRecord also take
// effect before all later calls. The outbox's calls and the queries keep their place among all calls.
// Otherwise the scheduler shares the Engine fairly between token names.
//
// Callbacks run on the Engine's goroutine after the commit, and must not block. Calls pile
// up while the store is slow, so callers must limit how many they have unanswered.
type Engine struct {
	settings       Settings
	policies       []Declared
	store          Store
	publish        func(*Message) // passes a topic's message to the non-durable subscribers
	outbox         *outbox        // nil outside a cluster
	metrics        *metrics
	clock          func() time.Time
	calls          *scheduler
	pendingRecords *await.Budget // limits the calls of WriteRecord that are waiting
	budget         budgetController

	// These are the arguments of NotifyUndelivered, or nil.
	wantsNotice func(queue string) bool
	notice      func(m *Message, expired bool) *Message

	// Only Run's goroutine uses the fields below.

	now           int64     // Unix milliseconds, fixed for a turn
	clockReading  time.Time // the reading that now was taken from
	uptime        int64     // milliseconds for which Engines have run on this store, fixed for a turn
	upSince       time.Time // when the uptime would have been 0
	counter       uint64    // the last number given to a queue, a message or a delivery
	storedCounter uint64    // what counter was at the last commit

	turn           turn
	groupCommit    groupCommit
	cache          cache
	deliveryBuffer deliveryBuffer
	pageBuffer     pageBuffer

	queues        map[string]*queue // by name; empty mailboxes without a consumer are only in the store
	topics        topic.Table[*binding]
	unusedQueues  deadlines[*queue] // the subscriptions that will expire
	sortedNames   []string          // of the queues, sorted once for all the pages of a List
	countedQueues int               // the queues that count against MaxQueues
	selectorBytes int               // the length of all durable subscriptions' selectors

	total           size                // of the messages in all queues
	otherPartitions Totals              // what the rest of a cluster holds
	accounts        map[string]*account // by token name
	largestLossy    *queue              // among the lossy subscriptions that have lately been sent a message

	// Every entry is in exactly one of ready and unavailable.
	ready       *entryTree
	unavailable *entryTree            // the entries that are delayed, leased, or waiting in a group
	timers      *btree.BTreeG[*entry] // the entries with a delay or an expiry to come, by deadline

	dirty      []*queue                 // queues that may have something new to deliver
	unfinished []*queue                 // queues that had more to deliver than a turn's budget allowed
	rechecks   map[*ring[consumer]]bool // blocked consumers that may be able to go on

	withdrawals map[*queue][]withdrawal

	clients      map[string]*client   // by instance name
	soleClients  map[string]*client   // by token name, for tokens that allow one connection
	preparedTxs  map[string][]*client // the pseudo-clients among clients, by the instance whose transactions they are
	gracePeriods []gracePeriod        // in the order in which they end
	dedup        dedupState
	retained     retainedValues
	wills        wills
	sessions     sessions
}

// Open loads an Engine from its store. The Engine calls publish, like a callback, with
// each message that is sent to a topic, so that the non-durable subscribers get it too.
func Open(settings Settings, store Store, publish func(*Message), registry prometheus.Registerer) (*Engine, error) {
	return open(nil, settings, store, publish, NewMetrics(registry))
}

func open(outbox *outbox, settings Settings, store Store, publish func(*Message), shared *Metrics) (*Engine, error) {
	e := &Engine{
		settings:       settings,
		policies:       settings.policies(),
		store:          store,
		publish:        publish,
		outbox:         outbox,
		metrics:        &metrics{Metrics: shared},
		clock:          time.Now,
		calls:          newScheduler(runtime.GOMAXPROCS(0)),
		pendingRecords: await.NewBudget(maxPendingRecords, recordStallTimeout),
		now:            time.Now().UnixMilli(),
		turn:           newTurn(),
		cache:          newCache(cacheBytes),
		queues:         make(map[string]*queue),
		retained:       newRetainedValues(),
		wills:          wills{byKey: make(map[string]*will), waiting: make(map[string]int)},
		sessions:       newSessions(settings),
		accounts:       make(map[string]*account),
		ready:          newEntryTree(),
		unavailable:    newEntryTree(),
		timers:         btree.NewG(treeDegree, deadlineBefore),
		rechecks:       make(map[*ring[consumer]]bool),
		withdrawals:    make(map[*queue][]withdrawal),
		clients:        make(map[string]*client),
		soleClients:    make(map[string]*client),
		preparedTxs:    make(map[string][]*client),
		dedup:          dedupState{cache: make(map[chainID]*dedupRecord)},
	}
	e.budget.units.Store(maxBudget)
	if err := e.load(); err != nil {
		return nil, fmt.Errorf("the store cannot be read: %w; restore it from a back-up", err)
	}
	_, err := e.commit()
	return e, err
}

// Run takes turns until ctx ends or the store fails. After a failure, memory holds changes
// that the store does not, so the only way to continue is to open a new Engine.
func (e *Engine) Run(ctx context.Context) error {
	defer e.calls.inbox.Close()
	defer e.metrics.setGauges(gauges{})
	// The uptime starts above 0, because 0 marks a deduplication record without one, and a consumer that is connected.
	e.upSince = time.Now().Add(-time.Duration(e.uptime+1) * time.Millisecond)
	e.disconnectAll()
	e.resumeUnusedTimers()
	e.resumeSessionTimers()
	e.capRedeliveryWaits() // The clock may have been set back since the last run.
	wakeUp := time.NewTimer(0)
	defer wakeUp.Stop()
	e.groupCommit.timer = time.NewTimer(0)
	for e.awaitWork(ctx, wakeUp.C) {
		if err := e.takeTurn(); err != nil {
			return fmt.Errorf("the store failed: %w", err)
		}
		wakeUp.Reset(e.timeToNextTurn())
	}
	return nil
}

// takeTurn does the work that is due and runs the waiting calls, within the budget, and commits it all.
func (e *Engine) takeTurn() error {
	began := time.Now()
	e.groupCommit.waited = 0
	e.calls.beginTurn(began)
	e.readClock()
	e.sweepDedupRecords()
	e.endGracePeriods()
	if !e.calls.resting {
		e.fireTimers()
	}
	calls := 0
	for calls == 0 || calls+e.turn.work < e.turnBudget() {
		run := e.nextCall(calls)
		if run == nil {
			break
		}
		workBefore := e.turn.work
		run()
		e.calls.charge(1 + e.turn.work - workBefore)
		calls++
	}
	e.dispatch()
	work := calls + e.turn.work
	commitTime, err := e.commit()

	ended := time.Now()
	workTime := ended.Sub(began) - e.groupCommit.waited - commitTime
	if !e.calls.contended() {
		e.budget.adjust(work, workTime, max(targetWorkTime, commitTime))
		return err
	}
	// A large commit, or one that waits for a processor, delays a sparse sender as much as the work itself does.
	busyTime := workTime + max(commitTime-e.budget.fastestCommit, 0)
	e.calls.endTurn(ended, work, busyTime)
	if !e.calls.resting {
		e.budget.adjustContended(work, workTime, busyTime)
	}
	return err
}

// awaitWork waits until a turn is needed. It returns false once ctx has ended and no call is left.
func (e *Engine) awaitWork(ctx context.Context, wakeUp <-chan time.Time) bool {
	for !e.calls.hasRunnable(time.Now()) {
		select {
		case <-e.calls.inbox.Ready:
		case <-wakeUp:
			return true
		case <-ctx.Done():
			e.calls.restUntil = time.Time{}
			return e.calls.waiting() > 0
		}
	}
	return true
}

// timeToNextTurn returns how long the Engine may sleep if no call arrives.
func (e *Engine) timeToNextTurn() time.Duration {
	if len(e.dirty) > 0 || len(e.rechecks) > 0 {
		return 0
	}
	if rest := e.calls.restLeft(time.Now()); rest > 0 {
		return rest
	}
	if len(e.unfinished) > 0 || len(e.sessions.retired) > 0 {
		return 0
	}
	next := e.dedup.sweepAt
	if len(e.gracePeriods) > 0 {
		next = min(next, e.gracePeriods[0].ends)
	}
	sleep := time.Duration(next)*time.Millisecond - time.Since(e.upSince)
	if first, ok := e.timers.Min(); ok {
		sleep = min(sleep, time.UnixMilli(first.deadline()).Sub(e.clock()))
	}
	// The sleep is bounded, because the wall clock may be set meanwhile.
	millis := e.wills.timers.wait(e.uptime, sweepInterval.Milliseconds())
	millis = e.unusedQueues.wait(e.now, millis)
	millis = e.sessions.timers.wait(e.now, millis)
	millis = e.retained.expiries.wait(e.now, millis)
	millis = e.retained.tombstones.wait(e.now, millis)
	return min(sleep, time.Duration(millis)*time.Millisecond)
}

// AfterClient calls done once a client's earlier calls have taken effect. It holds up no other client.
func (e *Engine) AfterClient(client string, done func()) {
	e.calls.submit(client, inFlow, func() { e.afterCommit(done) })
}

// WaitingCalls returns how many calls have been submitted and have not run yet.
func (e *Engine) WaitingCalls() int { return e.calls.waiting() }

// CallCapacity returns how many unanswered calls keep the Engine busy, which is one turn's budget.
func (e *Engine) CallCapacity() int { return e.turnBudget() }

// Partitions returns the number of Engines that the queues are spread over.
func (e *Engine) Partitions() int { return 1 }

// PartitionOf returns the number of the Engine that has a destination.
func (e *Engine) PartitionOf(string) int { return 0 }

// nextNumber returns a number that this store has never used.
func (e *Engine) nextNumber() uint64 {
	e.counter++
	return e.counter
}
