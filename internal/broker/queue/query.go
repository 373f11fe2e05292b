package queue

import (
	"encoding/binary"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxBrowseBytes ends a page of messages, so that it fits a frame along with one more message of any size.
	maxBrowseBytes = 32 << 10
	// maxListBytes ends a page of queues.
	maxListBytes = 256 << 10
	// itemOverhead is about what a message or a queue takes in a page, beside its own encoding.
	itemOverhead = 16
)

// A Query is an operator's request to inspect or change the queues. One call does at most one turn's
// work. If there is more, the page that Done gets has a cursor, and the caller repeats the query with that.
type Query struct {
	Queue    string
	Selector *selector.Selector
	Cursor   []byte

	Delayed     bool   // for Browse: show the messages whose delay has yet to pass, and no others
	MessageID   string // for Remove
	Sender      string // for Remove: the token name that must have sent the message, unless empty
	DeadLetters string // for Replay; see Settings.DeadLettersOf

	Done func(*wire.QueuePage, *wire.Failure)
}

// repeatCursor returns the cursor of a query that needs no position, because each call removes what it has handled.
func repeatCursor() []byte { return []byte{0} }

// runQuery submits a call that fills a page, and passes that page to query.Done after the commit.
// The answer also waits until the target partitions, if any, have applied what was posted to them.
func (e *Engine) runQuery(query Query, fill func(*wire.QueuePage) *wire.Failure, targets ...int) {
	e.calls.submit(noClient, barrier, func() {
		page := new(wire.QueuePage)
		failure := fill(page)
		e.afterDelivery(func() { query.Done(page, failure) }, targets...)
	})
}

func noSuchQueue(dest string) *wire.Failure {
	return wire.Fail(wire.Code_CODE_NOBODY, "there is no %q; `mooring queues` lists them by their full names", dest)
}

// List describes the queues, in the order of their names, or the one that the query names.
func (e *Engine) List(query Query) {
	e.runQuery(query, func(page *wire.QueuePage) *wire.Failure {
		if query.Queue != "" {
			if q := e.queues[query.Queue]; q != nil && q.sessions != nil {
				page.Queues = append(page.Queues, q.describe())
			} else {
				e.listAmong([]string{query.Queue}, query.Cursor, page)
			}
			return nil
		}
		if len(query.Cursor) == 0 || e.sortedNames == nil {
			e.sortedNames = e.listedNames()
		}
		e.listAmong(e.sortedNames, query.Cursor, page)
		if page.Cursor == nil {
			e.sortedNames = nil
		}
		return nil
	})
}

// listed reports whether List shows q, which may be nil. It leaves out mailboxes, sessions and the dead-letter queue while they are empty.
func (q *queue) listed() bool { return q != nil && (isCounted(q.name) || q.size.messages > 0) }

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
		bytes += proto.Size(described) + itemOverhead
		if bytes > maxListBytes {
			page.Cursor = []byte(dest)
			return
		}
	}
}

func (q *queue) describe() *wire.Queue {
	described := &wire.Queue{
		Name:           q.name,
		Messages:       uint64(q.size.messages),
		Bytes:          uint64(q.size.bytes),
		Unacknowledged: uint64(q.held),
		Delayed:        uint64(q.delayed),
		Groups:         uint64(len(q.groups)),
		DeadLetters:    q.policy.DeadLetters,
	}
	if c := q.activeExclusive(); c != nil {
		described.Exclusive = c.client.name
	}
	for _, c := range q.consumers {
		if c.connected() {
			described.Consumers++
		}
	}
	if b := q.binding; b != nil {
		topics := b.topics.Topics()
		described.Topic = topics[0]
		if len(topics) > 1 {
			described.Topics = topics
		}
		described.Selector = b.selector.String()
		described.Expiry = uint64(b.expiry)
	}
	if s := q.ownSession(); s != nil {
		described.Expiry = s.record.Expiry
	}
	return described
}

// Browse returns the matching messages whose delay is over, or with query.Delayed the others, in the order of
// delivery. A named queue that has not been used yet counts as empty, and so does a topic without delayed messages.
func (e *Engine) Browse(query Query) {
	e.runQuery(query, func(page *wire.QueuePage) *wire.Failure {
		q := e.findQueue(query.Queue)
		if q == nil {
			if kind := name.KindOf(query.Queue); kind == name.Queue || kind == name.Topic {
				return nil
			}
			return noSuchQueue(query.Queue)
		}
		bytes := 0
		page.Cursor = e.walk(q, query, func(m *entry, message *Message) bool {
			if m.isScheduled() == query.Delayed && !m.expired(e.now) {
				page.Messages = append(page.Messages, message.Envelope)
				bytes += proto.Size(message.Envelope) + itemOverhead
			}
			return bytes < maxBrowseBytes
		})
		return nil
	})
}

// walk visits q's matching messages from the query's cursor on, for one turn or until visit returns
// false. It returns the cursor to continue from, or nil at the end. It leaves out the messages that
// arrive after the first call, so that a busy queue cannot keep a walk going for ever.
//
// The cursor is a priority in one byte, the entry number to continue from, and the last number to visit.
func (e *Engine) walk(q *queue, query Query, visit func(*entry, *Message) bool) (cursor []byte) {
	position := q.start()
	last := e.counter
	if len(query.Cursor) == 1+2*numberSize {
		position.priority = query.Cursor[0]
		position.number = binary.BigEndian.Uint64(query.Cursor[1:])
		last = binary.BigEndian.Uint64(query.Cursor[1+numberSize:])
	}
	limit := e.turn.work + e.queueBudget()
	for e.turn.work < limit {
		m := e.firstInAnyState(position)
		if m == nil {
			return nil
		}
		position.priority = m.priority
		position.number = m.number + 1
		if m.number > last {
			position.number = math.MaxUint64 // Skip to the next priority.
			continue
		}
		if query.Delayed && !m.isScheduled() { // It need not be read.
			e.turn.work++
			continue
		}
		message := e.examine(m)
		if message.Matches(query.Selector) && !visit(m, message) {
			break
		}
	}
	cursor = binary.BigEndian.AppendUint64([]byte{position.priority}, position.number)
	return binary.BigEndian.AppendUint64(cursor, last)
}

// CountDurable counts the durable subscriptions to the topic that the query names.
func (e *Engine) CountDurable(query Query) {
	e.runQuery(query, func(page *wire.QueuePage) *wire.Failure {
		page.Count = uint64(len(e.topics.Match(query.Queue)))
		return nil
	})
}

// Purge drops a queue's messages.
func (e *Engine) Purge(query Query) { e.purgeOrDelete(query, false) }

// Delete drops a queue's messages and then the queue, unless it has a consumer.
// Deleting a session's queue ends the sessions that it belongs to, even if their clients are connected.
func (e *Engine) Delete(query Query) { e.purgeOrDelete(query, true) }

func (e *Engine) purgeOrDelete(query Query, destroy bool) {
	e.runQuery(query, func(page *wire.QueuePage) *wire.Failure {
		e.confirmOwnership()
		q := e.findQueue(query.Queue)
		switch {
		case q == nil:
			return noSuchQueue(query.Queue)
		case destroy && q.policy.Topic != "":
			return wire.Fail(wire.Code_CODE_INVALID,
				"%q is declared in the settings; take it out of queues.declare first, or purge instead", q.name)
		case destroy && q.sessions != nil:
			page.Count = uint64(q.size.messages)
			e.endSessionsOf(q, endedByOperator)
			return nil
		case destroy && q.inUse():
			return wire.Fail(wire.Code_CODE_BUSY, "%q has a consumer; close that first, or purge instead", q.name)
		case q.sessions != nil:
			page.Count = uint64(e.purgeUnleased(q, int64(8*e.turnBudget())))
			if q.size.messages > int64(q.held) {
				page.Cursor = repeatCursor()
			}
			return nil
		}
		page.Count = uint64(e.purge(q, int64(8*e.turnBudget()), "purged"))
		if q.size.messages > 0 {
			page.Cursor = repeatCursor()
		} else if destroy && q.name != name.DeadLetters {
			e.destroyQueue(q)
		}
		return nil
	})
}
