package queue

import (
	"time"

	"google.golang.org/protobuf/proto"
)

// A turn collects what one iteration of Engine.Run has done, until the commit at its end.
type turn struct {
	writes         []Write
	envelopeWrites []Write // kept apart from writes, because a store is fastest with keys in order
	sync           bool    // the commit needs an fsync
	forceCommit    bool    // commit even if there is nothing to write; see confirmOwnership
	err            error   // the first failure to read or decode, which prevents the commit

	changedPages  []*page
	missedChanged map[*queue]bool // queues whose count of missed messages must be written
	destroyed     map[string]bool // queues that are gone from memory but are still in the store

	callbacks []func()  // to run after the commit
	toFlush   []*client // to flush after the callbacks

	work        int    // units of the budget that have been used, not counting one for each call
	sends       int    // calls of Enqueue by clients, which may send more once they have their receipts
	rereadBytes int    // of the pages that were read to compact them
	spaceErr    *error // the result of Store.CheckSpace, or nil if the turn has not asked yet
}

func newTurn() turn {
	return turn{destroyed: make(map[string]bool), missedChanged: make(map[*queue]bool)}
}

// next returns an empty turn. It reuses the memory of t, unless t was unusually large.
func (t *turn) next() turn {
	if cap(t.writes) > 8*maxBudget {
		return newTurn()
	}
	clear(t.destroyed)
	clear(t.missedChanged)
	return turn{
		writes:         emptied(t.writes),
		envelopeWrites: emptied(t.envelopeWrites),
		changedPages:   emptied(t.changedPages),
		missedChanged:  t.missedChanged,
		destroyed:      t.destroyed,
		callbacks:      emptied(t.callbacks),
		toFlush:        emptied(t.toFlush),
	}
}

// emptied returns list with length 0, after dropping its references for the garbage collector.
func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

// popFront removes and returns the first item of a list that is not empty.
func popFront[T any](list *[]T) T {
	first := (*list)[0]
	clear((*list)[:1])
	*list = (*list)[1:]
	return first
}

// putRecord adds a record to the turn's commit.
func (e *Engine) putRecord(key []byte, value proto.Message) {
	encoded, err := proto.Marshal(value)
	e.failTurn(err)
	e.turn.writes = append(e.turn.writes, Write{Key: key, Value: encoded})
}

// deleteRecord adds the deletion of a record to the turn's commit.
func (e *Engine) deleteRecord(key []byte) {
	e.turn.writes = append(e.turn.writes, Write{Key: key, Delete: true})
}

// getRecord decodes a committed record, and reports whether the store has it.
func (e *Engine) getRecord(key []byte, into proto.Message) bool {
	value, err := e.store.Get(key)
	if value != nil {
		err = proto.Unmarshal(value, into)
	}
	e.failTurn(err)
	return value != nil
}

// failTurn does nothing if err is nil. Otherwise the turn will not be committed, so it has no effect, and Run ends.
func (e *Engine) failTurn(err error) {
	if e.turn.err == nil {
		e.turn.err = err
	}
}

// confirmOwnership holds the turn's answers back until the partition's journal has accepted a commit.
// Only a commit tells an owner that another has replaced it. Without one it would answer from its
// outdated state that a call needs no change, and the call would never reach the true owner.
func (e *Engine) confirmOwnership() { e.turn.forceCommit = e.outbox != nil }

// afterCommit runs a callback once the turn has been committed. Callbacks run in the order of these calls.
func (e *Engine) afterCommit(callback func()) { e.turn.callbacks = append(e.turn.callbacks, callback) }

// flushAfterCommit flushes a client's connection once, after all of the turn's callbacks. c may be nil.
func (e *Engine) flushAfterCommit(c *client) {
	if c != nil && c.flush != nil && !c.flushPending {
		c.flushPending = true
		e.turn.toFlush = append(e.turn.toFlush, c)
	}
}

// commit ends a turn: it writes the changes to the store, runs the callbacks and flushes
// the connections. It returns how long the store took.
func (e *Engine) commit() (took time.Duration, _ error) {
	t := &e.turn
	for _, p := range t.changedPages {
		e.writePage(p)
	}
	for q := range t.missedChanged {
		e.writeQueue(q)
	}
	t.writes = append(t.writes, t.envelopeWrites...)
	e.writeDedupRecords()
	if t.err != nil {
		return 0, t.err
	}
	if len(t.writes) > 0 || t.forceCommit {
		began := time.Now()
		t.writes = append(t.writes, Write{Key: []byte(counterKey), Value: numberKey("", e.counter)})
		if err := e.store.Commit(t.writes, t.sync); err != nil {
			return 0, err
		}
		e.storedCounter = e.counter
		took = time.Since(began)
		e.metrics.commits.Observe(took.Seconds())
		if t.sync {
			e.budget.noteSyncedCommit(took)
		}
		e.groupCommit.expect(t.sends+e.WaitingCalls(), took)
	}
	e.updateGauges()
	for _, callback := range t.callbacks {
		callback()
	}
	for _, c := range t.toFlush {
		c.flushPending = false
		if c.flush != nil {
			c.flush()
		}
	}
	e.cache.evict()
	e.turn = t.next()
	return took, nil
}
