package queue

import (
	"time"

	"google.golang.org/protobuf/proto"
)

// A turn is what awaits the next commit.
type turn struct {
	writes    []Write
	envelopes []Write // set apart, since a store is quickest with keys in order
	sync      bool
	fence     bool // it must be committed even if it writes nothing
	changed   []*page
	destroyed map[string]bool // queues that the store still has
	recounted map[*queue]bool // those whose count of missed messages has changed
	effects   []func()
	told      []*client
	sends     int    // of clients, who may soon have more
	spent     int    // of the budget
	reread    int    // bytes of pages that it rewrites
	room      *error // the store's answer, once asked
	err       error  // the first failure to read
}

func newTurn() turn {
	return turn{destroyed: make(map[string]bool), recounted: make(map[*queue]bool)}
}

// next returns an empty turn in the memory of t, unless that was an outsize one.
func (t *turn) next() turn {
	if cap(t.writes) > 8*maxBudget {
		return newTurn()
	}
	clear(t.destroyed)
	clear(t.recounted)
	return turn{
		writes: emptied(t.writes), envelopes: emptied(t.envelopes), changed: emptied(t.changed),
		effects: emptied(t.effects), told: emptied(t.told), destroyed: t.destroyed, recounted: t.recounted,
	}
}

func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

func (e *Engine) put(key []byte, value proto.Message) {
	encoded, err := proto.Marshal(value)
	e.fail(err)
	e.turn.writes = append(e.turn.writes, Write{Key: key, Value: encoded})
}

func (e *Engine) drop(key []byte) {
	e.turn.writes = append(e.turn.writes, Write{Key: key, Delete: true})
}

// get reports whether the store has the key.
func (e *Engine) get(key []byte, into proto.Message) bool {
	value, err := e.store.Get(key)
	if value != nil {
		err = proto.Unmarshal(value, into)
	}
	e.fail(err)
	return value != nil
}

// fail dooms the turn: it will not be committed, and so has no effect.
func (e *Engine) fail(err error) {
	if e.turn.err == nil {
		e.turn.err = err
	}
}

// confirmOwnership holds the turn's answers back until the partition's log has taken a commit.
// Only a commit tells an owner that another has replaced it. Without one it would answer from its
// outdated state that a call needs no change, and the call would never reach the true owner.
func (e *Engine) confirmOwnership() { e.turn.fence = e.outbox != nil }

// then runs an effect after the commit.
func (e *Engine) then(effect func()) { e.turn.effects = append(e.turn.effects, effect) }

// flush has a client's link flushed after the effects.
func (e *Engine) flush(c *client) {
	if c != nil && c.flush != nil && !c.told {
		c.told = true
		e.turn.told = append(e.turn.told, c)
	}
}

// commit ends a turn, and returns how long the store took over it.
func (e *Engine) commit() (took time.Duration, _ error) {
	t := &e.turn
	for _, p := range t.changed {
		e.writePage(p)
	}
	for q := range t.recounted {
		e.writeQueue(q)
	}
	t.writes = append(t.writes, t.envelopes...)
	e.writeMarks()
	if t.err != nil {
		return 0, t.err
	}
	if len(t.writes) > 0 || t.fence {
		began := time.Now()
		t.writes = append(t.writes, Write{Key: []byte(counterKey), Value: numberKey("", e.counter)})
		if err := e.store.Commit(t.writes, t.sync); err != nil {
			return 0, err
		}
		took = time.Since(began)
		e.metrics.commits.Observe(took.Seconds())
		e.linger.expect(t.sends+e.calls.Len(), took)
	}
	e.metrics.observe(e)
	for _, effect := range t.effects {
		effect()
	}
	for _, c := range t.told {
		c.told = false
		if c.flush != nil {
			c.flush()
		}
	}
	e.cache.age()
	e.turn = t.next()
	return took, nil
}
