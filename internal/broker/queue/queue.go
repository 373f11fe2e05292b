package queue

import (
	"slices"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A queue is a mailbox, a named or temporary queue, or a durable subscription.
// One under a topic's own name holds that topic's delayed messages.
type queue struct {
	name        string
	number      uint64 // orders queues in the Engine's trees
	policy      *Declared
	feed        *feed    // of a durable subscription
	account     *account // whose quota it counts against, or nil
	size        size
	charge      int64 // its bytes, counting only its share of each shared body
	ready, held int
	missed      uint64 // messages dropped for want of room, which no delivery has reported yet
	page        *page  // the last that it began

	consumers []*consumer     // also those in their grace
	plain     group           // those without a selector
	filters   *filters        // the selectors of the others, or nil
	active    rotation[group] // the groups that may have something to get

	stirred    bool
	unfinished bool // listed in Engine.unfinished
	declared   bool // by its own name, in the settings
	isolated   bool // see overflow.go
	halfFull   bool
}

// maxTemporary keeps one Agent from using up MaxQueues.
const maxTemporary = 256

// maxFeedSelectors bounds the text of all feeds' selectors, which stay in memory, compiled, whoever is connected.
const maxFeedSelectors = 16 << 20

// A feed says which messages a durable subscription keeps.
type feed struct {
	topic      string
	selector   *selector.Selector
	notFrom    string
	dropOldest bool
}

func (f *feed) equal(other *feed) bool {
	return f.topic == other.topic && f.selector.String() == other.selector.String() && f.notFrom == other.notFrom
}

type size struct{ messages, bytes int64 }

func (s *size) add(n int64, each uint32) {
	s.messages += n
	s.bytes += n * int64(each)
}

func (s size) plus(other size) size { return size{s.messages + other.messages, s.bytes + other.bytes} }

func (s size) exceeds(messages, bytes int64) bool { return s.messages > messages || s.bytes > bytes }

// selectorSize returns the length of its feed's selector. q may be nil.
func (q *queue) selectorSize() int {
	if q == nil || q.feed == nil {
		return 0
	}
	return len(q.feed.selector.String())
}

// isMailbox reports whether dest is a lasting name's mailbox, which stays out of memory while idle.
func isMailbox(dest string) bool { return name.KindOf(dest) == name.Agent && !name.IsTemporary(dest) }

// counts reports whether a queue counts against MaxQueues.
func counts(dest string) bool { return name.KindOf(dest) != name.Agent && dest != name.DeadLetters }

// find returns the queue if it exists.
func (e *Engine) find(dest string) *queue {
	if q := e.queues[dest]; q != nil || !isMailbox(dest) || e.turn.destroyed[dest] {
		return q
	}
	var r storepb.QueueRecord
	if e.get([]byte(queuePrefix+dest), &r) {
		return e.admit(dest, &r)
	}
	return nil
}

// findOrMake also makes what is made on first use. The client is the one that uses it.
func (e *Engine) findOrMake(dest, client string) (*queue, *wire.Failure) {
	if q := e.find(dest); q != nil {
		return q, nil
	}
	switch {
	case name.IsTemporary(dest) && e.clients[name.Owner(dest)] == nil:
		return nil, wire.Fail(wire.Code_CODE_NOBODY, "the Agent that %q belonged to has gone", dest)
	case name.IsTemporary(dest) && len(e.clients[name.Owner(dest)].temporary) >= maxTemporary:
		return nil, wire.Fail(wire.Code_CODE_QUEUE_FULL, "an Agent has at most %d temporary queues; use one for many replies, or delete some", maxTemporary)
	case isMailbox(dest):
		return nil, wire.Fail(wire.Code_CODE_NOBODY,
			"%q has no mailbox: it has never connected to a gateway, or an admin has deleted that; check the name, which is case-sensitive, or send to queue:NAME", dest)
	case counts(dest) && e.counted+int(e.elsewhere.Queues) >= e.settings.MaxQueues:
		return nil, wire.Fail(wire.Code_CODE_QUEUE_FULL, "%d queues exist, which is the limit; delete some or raise queues.max-queues", e.settings.MaxQueues)
	}
	if counts(dest) {
		if failure := e.checkQuota(dest, payer(dest, name.Base(client))); failure != nil {
			return nil, failure
		}
	}
	return e.create(dest, client), nil
}

// create makes a queue unless it exists. The client is the one that asked for it, or "".
func (e *Engine) create(dest, client string) *queue {
	q := e.find(dest)
	if q == nil {
		q = e.admit(dest, &storepb.QueueRecord{Creator: name.Base(client)})
		e.save(q)
	}
	return q
}

// admit puts a queue into memory.
func (e *Engine) admit(dest string, r *storepb.QueueRecord) *queue {
	q := &queue{name: dest, number: e.nextNumber(), missed: r.Missed}
	q.plain.init(nil)
	e.applyPolicy(q)
	if tokenName := payer(dest, r.Creator); tokenName != "" {
		q.account = e.account(tokenName)
	}
	e.countQueue(q, +1)
	e.queues[dest] = q
	if counts(dest) {
		e.counted++
	}
	if name.IsTemporary(dest) {
		owner := e.client(name.Owner(dest))
		owner.temporary = append(owner.temporary, q)
	}
	e.stir(q)
	return q
}

func (e *Engine) save(q *queue) {
	e.writeQueue(q)
	e.turn.sync = true
}

func (e *Engine) writeQueue(q *queue) {
	r := storepb.QueueRecord{Missed: q.missed}
	if f := q.feed; f != nil {
		r.Topic, r.Selector, r.NotFrom, r.DropOldest = f.topic, f.selector.String(), f.notFrom, f.dropOldest
	}
	if q.account != nil && payer(q.name, "") == "" {
		r.Creator = q.account.name
	}
	e.put([]byte(queuePrefix+q.name), &r)
}

// follow changes a durable subscription's feed; nil ends it.
func (e *Engine) follow(q *queue, f *feed) {
	if old := q.feed; old != nil {
		e.selectors -= q.selectorSize()
		e.topics[old.topic] = without(e.topics[old.topic], q)
		if len(e.topics[old.topic]) == 0 {
			delete(e.topics, old.topic)
		}
	}
	q.feed = f
	if f != nil {
		e.selectors += q.selectorSize()
		e.topics[f.topic] = append(e.topics[f.topic], q)
	}
	e.applyPolicy(q)
}

// purge drops up to most messages of a queue, and returns how many.
func (e *Engine) purge(q *queue, most int64) int64 {
	n := min(most, q.size.messages)
	e.turn.spent += int(n)
	for range n {
		e.discard(e.next(entry{queue: q, priority: priorities}), "purged")
	}
	return n
}

// destroy ends a queue with all that it has.
func (e *Engine) destroy(q *queue) {
	if e.queues[q.name] != q {
		return
	}
	e.purge(q, q.size.messages)
	for len(q.consumers) > 0 {
		e.dismiss(q.consumers[0])
	}
	e.follow(q, nil)
	if owner := e.clients[name.Owner(q.name)]; owner != nil {
		owner.temporary = without(owner.temporary, q)
	}
	delete(e.queues, q.name)
	if counts(q.name) {
		e.counted--
	}
	e.countQueue(q, -1)
	delete(e.turn.recounted, q)
	e.drop([]byte(queuePrefix + q.name))
	e.turn.sync = true
	e.turn.destroyed[q.name] = true
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
