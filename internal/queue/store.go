package queue

import (
	"encoding/binary"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/queue/record"
)

// A Store is an ordered map that survives a crash.
type Store interface {
	// Get returns nil for a key that is absent.
	Get(key []byte) ([]byte, error)
	// Scan visits the keys with the prefix, in order from start if that is not nil,
	// until visit says no. Its arguments are valid only during the call.
	Scan(prefix, start []byte, visit func(key, value []byte) (more bool)) error
	// Commit makes all the writes or none, in order. With sync, it returns only
	// once they and all earlier ones would survive a loss of power.
	Commit(writes []Write, sync bool) error
	// Room says why no new message should be stored, if so. Commits still succeed.
	Room() error
}

// A Write sets a key or, with Delete, removes it.
type Write struct {
	Key, Value []byte
	Delete     bool
	Frees      int // about how many bytes a Delete makes reclaimable
}

// The first byte of each key.
const (
	entryPrefix   = "e" // + number → record.Entry
	messagePrefix = "m" // + number → wire.Envelope
	counterKey    = "n" // → 8 bytes
	queuePrefix   = "q" // + name → record.QueueRecord
	markPrefix    = "s" // + instance name, 0, destination → record.Mark
	// NotePrefix starts the keys that the Engine leaves to its callers.
	NotePrefix = "t"
)

func numberKey(prefix string, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), prefix...), number)
}

// A turn is what awaits the next commit.
type turn struct {
	writes    []Write
	sync      bool
	changed   []*entry
	fresh     map[uint64][]byte // messages that the store does not have yet
	destroyed map[string]bool   // queues that the store still has
	effects   []func()
	spent     int
	room      *error // the store's answer, once asked
	err       error  // the first failure to read
}

func newTurn() turn { return turn{fresh: make(map[uint64][]byte), destroyed: make(map[string]bool)} }

// next returns an empty turn in the memory of t, unless that was an outsize one.
func (t *turn) next() turn {
	if cap(t.writes) > 8*turnBudget {
		return newTurn()
	}
	clear(t.fresh)
	clear(t.destroyed)
	return turn{writes: emptied(t.writes), changed: emptied(t.changed), effects: emptied(t.effects), fresh: t.fresh, destroyed: t.destroyed}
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

func (e *Engine) drop(key []byte, frees int) {
	e.turn.writes = append(e.turn.writes, Write{Key: key, Delete: true, Frees: frees})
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

// read returns an entry's encoded wire.Envelope.
func (e *Engine) read(m *entry) []byte {
	if stored, ok := e.turn.fresh[m.number]; ok {
		return stored
	}
	stored, err := e.store.Get(numberKey(messagePrefix, m.number))
	if err == nil && stored == nil {
		err = fmt.Errorf("message %d of %q is missing", m.number, m.queue.name)
	}
	e.fail(err)
	return stored
}

// fail dooms the turn: it will not be committed, and so has no effect.
func (e *Engine) fail(err error) {
	if e.turn.err == nil {
		e.turn.err = err
	}
}

// then runs an effect after the commit.
func (e *Engine) then(effect func()) { e.turn.effects = append(e.turn.effects, effect) }

// change notes that m is to be written, once however often it changes in this turn.
func (e *Engine) change(m *entry) {
	if !m.changed {
		m.changed = true
		e.turn.changed = append(e.turn.changed, m)
		e.turn.sync = e.turn.sync || !m.transient
	}
}

func (e *Engine) commit() error {
	t := &e.turn
	for _, m := range t.changed {
		e.writeEntry(m)
	}
	e.writeMarks()
	if t.err != nil {
		return t.err
	}
	if len(t.writes) > 0 {
		began := time.Now()
		t.writes = append(t.writes, Write{Key: []byte(counterKey), Value: numberKey("", e.counter)})
		if err := e.store.Commit(t.writes, t.sync); err != nil {
			return err
		}
		e.metrics.commits.Observe(time.Since(began).Seconds())
	}
	e.metrics.observe(e)
	for _, effect := range t.effects {
		effect()
	}
	e.turn = t.next()
	return nil
}

func (e *Engine) writeEntry(m *entry) {
	m.changed = false
	stored, fresh := e.turn.fresh[m.number]
	if m.queue == nil {
		if !fresh {
			e.drop(numberKey(entryPrefix, m.number), 0)
			e.drop(numberKey(messagePrefix, m.number), int(m.size))
		}
		return
	}
	if fresh {
		e.turn.writes = append(e.turn.writes, Write{Key: numberKey(messagePrefix, m.number), Value: stored})
	}
	r := &e.record
	*r = record.Entry{
		Queue: m.queue.name, Size: m.size, Priority: uint32(m.priority), Expires: m.expires, Due: m.due,
		Transient: m.transient, Deliveries: m.deliveries,
	}
	if c := m.holder; c != nil {
		r.Holder, r.Subscription, r.Tag = c.client.name, c.id, m.tag
	}
	e.put(numberKey(entryPrefix, m.number), r)
}
