package queue

import (
	"encoding/binary"
	"slices"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// pageBytes ends a page, so that it fits a frame along with one more message of any size.
const pageBytes = 32 << 10

// A Query is an operator's question or order. Each does one turn's work, and
// returns a cursor if there is more.
type Query struct {
	Queue    string
	Selector *selector.Selector
	Cursor   []byte
	Done     func(*wire.QueuePage, *wire.Failure)
}

func (e *Engine) answer(query Query, work func(*wire.QueuePage) *wire.Failure) {
	e.do(func() {
		page := new(wire.QueuePage)
		failure := work(page)
		e.then(func() { query.Done(page, failure) })
	})
}

func noSuchQueue(dest string) *wire.Failure {
	return wire.Fail(wire.Code_CODE_NOBODY, "there is no %q; `mooring queues` lists them by their full names", dest)
}

// List describes the queues, in the order of their names, or the one that the query names.
func (e *Engine) List(query Query) {
	e.answer(query, func(page *wire.QueuePage) *wire.Failure {
		if query.Queue != "" {
			e.listAmong([]string{query.Queue}, query.Cursor, page)
			return nil
		}
		if len(query.Cursor) == 0 || e.listing == nil {
			e.listing = e.listedNames()
		}
		e.listAmong(e.listing, query.Cursor, page)
		if page.Cursor == nil {
			e.listing = nil
		}
		return nil
	})
}

func (q *queue) listed() bool { return q != nil && (counts(q.name) || q.size.messages > 0) }

func (e *Engine) listedNames() (names []string) {
	for dest, q := range e.queues {
		if q.listed() {
			names = append(names, dest)
		}
	}
	slices.Sort(names)
	return names
}

// listAmong fills a page from those of the sorted names that come after the cursor.
func (e *Engine) listAmong(names []string, cursor []byte, page *wire.QueuePage) {
	first, _ := slices.BinarySearch(names, string(cursor)+"\x00")
	bytes := 0
	for _, dest := range names[first:] {
		q := e.queues[dest]
		if !q.listed() {
			continue
		}
		described := q.describe()
		page.Queues = append(page.Queues, described)
		bytes += len(dest) + len(described.Topic) + len(described.Selector) + 32
		if bytes > 8*pageBytes {
			page.Cursor = []byte(dest)
			return
		}
	}
}

func (q *queue) describe() *wire.Queue {
	described := &wire.Queue{
		Name: q.name, Messages: uint64(q.size.messages), Bytes: uint64(q.size.bytes), Unacknowledged: uint64(q.held),
	}
	for _, c := range q.consumers {
		if c.cutAt == 0 {
			described.Consumers++
		}
	}
	if f := q.feed; f != nil {
		described.Topic, described.Selector = f.topic, f.selector.String()
	}
	return described
}

// Browse returns the matching messages whose delay is over, in the order of delivery.
// A queue that has not been used yet is an empty one.
func (e *Engine) Browse(query Query) {
	e.answer(query, func(page *wire.QueuePage) *wire.Failure {
		q, bytes := e.find(query.Queue), 0
		if q == nil && name.KindOf(query.Queue) != name.Queue {
			return noSuchQueue(query.Queue)
		} else if q == nil {
			return nil
		}
		page.Cursor = e.walk(q, query, func(kept *entry, m *Message) bool {
			if (kept.due == 0 || kept.deliveries > 0) && !kept.expired(e.now) {
				page.Messages = append(page.Messages, m.Envelope)
				bytes += len(m.Content) + len(m.To) + len(m.From) + len(m.Origin) + 100
			}
			return bytes < pageBytes
		})
		return nil
	})
}

// walk visits q's matching messages from the cursor on, for one turn or until
// visit says no, and returns the cursor to go on from. It ends at what q held when
// the walk began, so that a busy queue cannot keep it going for ever.
func (e *Engine) walk(q *queue, query Query, visit func(*entry, *Message) bool) (cursor []byte) {
	from, last := entry{queue: q, priority: priorities}, e.counter
	if c := query.Cursor; len(c) == 17 {
		from.priority, from.number, last = c[0], binary.BigEndian.Uint64(c[1:]), binary.BigEndian.Uint64(c[9:])
	}
	for limit, more := e.turn.spent+e.queueBudget(), true; more && e.turn.spent < limit; {
		kept := e.next(from)
		if kept == nil {
			return nil
		}
		from.priority, from.number = kept.priority, kept.number+1
		if kept.number > last {
			from.number = ^uint64(0) // on to the next priority
			continue
		}
		if m := e.examine(kept); m.Matches(query.Selector) {
			more = visit(kept, m)
		}
	}
	return append(numberKey(string(rune(from.priority)), from.number), numberKey("", last)...)
}

// CountDurable counts the durable subscriptions to the topic that the query names.
func (e *Engine) CountDurable(query Query) {
	e.answer(query, func(page *wire.QueuePage) *wire.Failure {
		page.Count = uint64(len(e.topics[query.Queue]))
		return nil
	})
}

// Purge drops a queue's messages.
func (e *Engine) Purge(query Query) { e.empty(query, false) }

// Delete drops a queue's messages and then the queue, unless it has a consumer.
func (e *Engine) Delete(query Query) { e.empty(query, true) }

func (e *Engine) empty(query Query, destroy bool) {
	e.answer(query, func(page *wire.QueuePage) *wire.Failure {
		e.confirmOwnership()
		q := e.find(query.Queue)
		switch {
		case q == nil:
			return noSuchQueue(query.Queue)
		case destroy && q.policy.Topic != "":
			return wire.Fail(wire.Code_CODE_INVALID, "%q is declared in the settings; take it out of queues.declare first, or purge instead", q.name)
		case destroy && q.inUse():
			return wire.Fail(wire.Code_CODE_BUSY, "%q has a consumer; close that first, or purge instead", q.name)
		}
		page.Count = uint64(e.purge(q, int64(8*e.turnBudget())))
		if q.size.messages > 0 {
			page.Cursor = []byte{0}
		} else if destroy && q.name != name.DeadLetters {
			e.destroy(q)
		}
		return nil
	})
}

// Replay moves the matching dead letters to the end of the queues that they came
// from, with their tries and their time to live restored.
// If query.Queue is set, only its are moved.
// Those whose origin has gone for good, or that a consumer holds, stay.
func (e *Engine) Replay(query Query) {
	e.answer(query, func(page *wire.QueuePage) (failure *wire.Failure) {
		e.confirmOwnership()
		all := query.Queue == "" || query.Queue == name.DeadLetters
		page.Cursor = e.walk(e.queues[name.DeadLetters], query, func(dead *entry, m *Message) bool {
			if dead.leased() || !all && m.Origin != query.Queue {
				return true
			}
			moved := !e.here(m.origin())
			if moved {
				e.forward(m.origin(), storepb.Errand_ERRAND_REPLAY, e.read(dead))
			} else {
				moved, failure = e.revive(m, dead)
			}
			if moved {
				e.remove(dead)
				page.Count++
			}
			return failure == nil
		})
		return failure
	})
}

// revive puts a dead letter's message into the queue that it came from, unless that has gone or is full.
func (e *Engine) revive(m *Message, leaving ...*entry) (revived bool, failure *wire.Failure) {
	home := e.find(m.Origin)
	if home == nil && name.KindOf(m.Origin) == name.Queue {
		home, _ = e.findOrMake(m.Origin, m.From)
	}
	if home == nil {
		return false, nil
	}
	if failure := e.checkRoom([]placement{{message: m, queue: home}}, leaving...); failure != nil {
		return false, failure
	}
	m.Origin, m.Deliveries = "", 0
	if m.Decoded.Ttl != 0 {
		m.Expires = e.now + int64(m.Decoded.Ttl)
	}
	e.insert(placement{message: m, queue: home})
	return true, nil
}
