package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/fleet/history"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxWaitingCalls limits the calls that wait for a slow store.
	maxWaitingCalls = 8192
	// maxTurnWrites is the size at which a turn is committed although further calls are waiting.
	maxTurnWrites = 4096
	// presencePause is the least time between two commits that only presence causes, so that a storm of connections shares a few.
	presencePause = 100 * time.Millisecond
	// trimInterval is how often an idle Partition deletes the history that has become too old.
	trimInterval = 10 * time.Second
	// erasedMemory is how long after a name's erasure its earlier positions may still arrive from a Recorder.
	erasedMemory = 2 * callTimeout
)

// Queues are what a Partition needs of the queue.Engine on its store, which describes the methods.
type Queues interface {
	WriteRecord(record *queue.Write, event *queue.Message)
	AfterRecords(done func())
	DeleteEmptyMailboxes(names []string, done func(deleted []string))
}

// A Partition holds the names of one store.
//
// Its Table is safe for concurrent use. All else happens on one goroutine, in turns: it runs the waiting calls,
// commits their changes together, and then answers them. Presence alone is stored through the
// Queues, because each change shares a commit with its event.
type Partition struct {
	Table *presence.Table

	host       *Host
	partitions int // how many share the limits
	store      queue.Store
	queues     Queues

	records      history.Buffer // those that arise in the Partition itself
	recorded     await.Signal   // One has been added.
	arrived      await.Signal   // There is a waiting call.
	historyBytes [4]atomic.Int64

	mu      sync.Mutex
	waiting []waitingCall
	stopped bool

	// These belong to Run's goroutine.
	history *history.Log
	turn    turn
	erased  map[string]time.Time // when each name's history was erased, for erasedMemory
}

// An AnswerFunc takes the answer to a call, or nil if the Partition has stopped. It must not block.
type AnswerFunc func(*registrypb.RegistryAnswer)

type waitingCall struct {
	call   *registrypb.RegistryCall
	answer AnswerFunc
}

// A turn collects the changes that are to share a commit.
type turn struct {
	records map[string][]byte            // by key; nil for a deletion
	labels  map[string]map[string]string // of the names that have been registered or labelled
	history []queue.Write
	answers []func(committed bool)
	err     error // the first failure of the store, which ends Run
}

// Open loads one of a number of partitions from its store.
func (h *Host) Open(store queue.Store, queues Queues, partitions int) (*Partition, error) {
	p := &Partition{host: h, partitions: partitions, store: store, queues: queues, recorded: await.NewSignal(), arrived: await.NewSignal()}
	p.erased = make(map[string]time.Time)
	var err error
	p.Table, err = loadPresence(store, h.log, queues.WriteRecord)
	if err != nil {
		return nil, err
	}
	p.Table.Record = p.record
	p.history, err = history.Open(store, history.Limits{Age: h.Settings.HistoryAge, Bytes: h.Settings.HistoryBytes / int64(partitions)})
	if err := errors.Join(err, p.loadRegistry(), p.loadTrackers()); err != nil {
		return nil, fmt.Errorf("the store's registry or history cannot be read: %w; restore it from a back-up", err)
	}
	return p, nil
}

func (p *Partition) record(record *wire.HistoryRecord) {
	if p.host.add(&p.records, record.Name, record) {
		p.recorded.Notify()
	}
}

// Call starts a call, and returns at once.
func (p *Partition) Call(call *registrypb.RegistryCall, answer AnswerFunc) {
	p.mu.Lock()
	stopped, full := p.stopped, len(p.waiting) >= maxWaitingCalls
	if !stopped && !full {
		p.waiting = append(p.waiting, waitingCall{call: call, answer: answer})
	}
	p.mu.Unlock()
	switch {
	case stopped:
		answer(nil)
	case full:
		answer(refusal(wire.Code_CODE_BUSY, "%d calls are waiting for the registry's store; try again later", maxWaitingCalls))
	default:
		p.arrived.Notify()
	}
}

func refusal(code wire.Code, format string, args ...any) *registrypb.RegistryAnswer {
	return &registrypb.RegistryAnswer{Failure: wire.Fail(code, format, args...)}
}

// Run takes turns until ctx ends or the store fails. Its last turn stores what the Table has recorded by then.
func (p *Partition) Run(ctx context.Context) error {
	p.host.setRunning(p, true)
	defer p.host.setRunning(p, false)
	defer await.Start(p.forgetAbsent)()

	trim := time.NewTicker(trimInterval)
	defer trim.Stop()
	var paused <-chan time.Time
	recorded := p.recorded
	for last := false; ; {
		p.takeTurn(p.takeCalls(last))
		if p.turn.err != nil {
			p.takeTurn(p.takeCalls(true))
			return fmt.Errorf("the store failed: %w", p.turn.err)
		} else if last {
			return nil
		}
		select {
		case <-p.arrived:
		case <-trim.C:
		case <-recorded:
			recorded = nil
			paused = time.After(presencePause)
		case <-paused:
			recorded = p.recorded
		case <-ctx.Done():
			last = true
		}
	}
}

// takeCalls returns the waiting calls. With last, later ones are turned away.
func (p *Partition) takeCalls(last bool) []waitingCall {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := p.waiting
	p.waiting = nil
	p.stopped = last
	return calls
}

func (p *Partition) takeTurn(calls []waitingCall) {
	for _, c := range calls {
		if p.turn.err != nil {
			c.answer(nil)
			continue
		}
		p.run(c)
		if len(p.turn.records)+len(p.turn.history) >= maxTurnWrites {
			p.commit()
		}
	}
	p.commit()
}

// run makes a call's changes in the turn, and arranges for its answer.
func (p *Partition) run(c waitingCall) {
	terminal := c.call.Name
	var answer *registrypb.RegistryAnswer
	switch verb := c.call.Verb.(type) {
	case *registrypb.RegistryCall_LookUp:
		answer = &registrypb.RegistryAnswer{Entry: p.entry(terminal)}
	case *registrypb.RegistryCall_LookUpTracker:
		answer = &registrypb.RegistryAnswer{Entry: p.entry(terminal), Tracker: p.tracker(terminal)}
	case *registrypb.RegistryCall_Acknowledge:
		answer = p.acknowledge(terminal, verb.Acknowledge.Sos)
	case *registrypb.RegistryCall_Register:
		answer = p.register(verb.Register, c.call.Actor)
	case *registrypb.RegistryCall_Take:
		answer = p.take(terminal, verb.Take)
	case *registrypb.RegistryCall_CheckClaim:
		answer = p.checkClaim(terminal, verb.CheckClaim)
	case *registrypb.RegistryCall_Claim:
		answer = p.claim(terminal, verb.Claim)
	case *registrypb.RegistryCall_Confirm:
		answer = p.confirm(terminal, verb.Confirm)
	case *registrypb.RegistryCall_Use:
		answer = p.use(terminal, verb.Use)
	case *registrypb.RegistryCall_Unregister:
		answer = p.unregister(terminal)
	case *registrypb.RegistryCall_Erase:
		p.erase(terminal, c.answer)
		return
	case *registrypb.RegistryCall_History:
		answer = p.query(verb.History)
	case *registrypb.RegistryCall_Append:
		p.appendHistory(slices.DeleteFunc(slices.Clone(verb.Append.Chunks), p.isErased))
		for _, update := range verb.Append.Trackers {
			p.updateTracker(update)
		}
		answer = new(registrypb.RegistryAnswer)
	default:
		answer = refusal(wire.Code_CODE_BUSY, "the gateway that has this name is of an earlier release; upgrade it")
	}
	p.turn.answers = append(p.turn.answers, func(committed bool) {
		if !committed {
			answer = nil
		}
		c.answer(answer)
	})
}

// get returns a key's value as the turn has left it, or nil.
func (p *Partition) get(key string) []byte {
	value, changed := p.turn.records[key]
	if !changed {
		var err error
		value, err = p.store.Get([]byte(key))
		p.fail(err)
	}
	return value
}

// put sets a key in the turn. A nil value deletes it.
func (p *Partition) put(key string, value []byte) {
	if p.turn.records == nil {
		p.turn.records = make(map[string][]byte)
	}
	p.turn.records[key] = value
}

// fail does nothing if err is nil. Otherwise nothing more is committed.
func (p *Partition) fail(err error) {
	if p.turn.err == nil {
		p.turn.err = err
	}
}

// commit stores the turn's changes and the Table's records, and answers the turn's calls.
func (p *Partition) commit() {
	t := &p.turn
	if t.err == nil {
		p.appendHistory(p.records.Take())
		writes := t.history
		for _, key := range slices.Sorted(maps.Keys(t.records)) {
			writes = append(writes, queue.Write{Key: []byte(key), Value: t.records[key], Delete: t.records[key] == nil})
		}
		p.write(writes, true)
		trimmed, err := p.history.Trim(time.Now())
		p.fail(err)
		p.write(trimmed, false)
		if len(trimmed) >= history.MaxTrim {
			p.arrived.Notify() // There is more to trim in another turn.
		}
	}
	if t.err == nil && len(t.labels) > 0 {
		p.Table.Register(t.labels)
	}
	for i, kind := range history.Kinds {
		p.historyBytes[i].Store(p.history.Bytes(kind))
	}
	for _, answer := range t.answers {
		answer(t.err == nil)
	}
	p.turn = turn{err: t.err}
}

func (p *Partition) write(writes []queue.Write, sync bool) {
	if len(writes) > 0 && p.turn.err == nil {
		p.fail(p.store.Commit(writes, sync))
	}
}
