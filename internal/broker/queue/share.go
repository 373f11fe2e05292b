package queue

import (
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A Share makes an Engine one partition of a cluster. It then has only that partition's
// queues, and what it does to the others' goes through its outbox.
type Share struct {
	Partition, Partitions int
	// Of returns a destination's partition. A durable subscription is in that of its topic.
	Of func(dest string) int
	// Posted is called, like a callback, when the outbox has a new letter for a partition.
	Posted func(target int)
	// MayShareBodies reports whether every gateway that may take the partition over can read
	// shared bodies. If it is nil, none are written.
	MayShareBodies func() bool
}

// OpenShare is Open for one partition.
func OpenShare(share Share, settings Settings, store Store, publish func(*Message), sums *Metrics) (*Engine, error) {
	return open(&outbox{Share: share, trays: make(map[int]*tray), received: make(map[int]uint64)}, settings, store, publish, sums)
}

// here reports whether dest is this Engine's.
func (e *Engine) here(dest string) bool {
	return e.outbox == nil || e.outbox.Of(dest) == e.outbox.Partition
}

// Totals are what the limits on all queues together apply to.
type Totals struct {
	Messages, Bytes, Queues int64
	// Names has the token names that use a notable part of a quota. It is never changed once it is passed on.
	Names map[string]Usage
}

// Weigh tells the Engine what the other partitions hold, and done what it holds itself.
func (e *Engine) Weigh(elsewhere Totals, done func(Totals)) {
	e.do(func() {
		for tokenName := range e.elsewhere.Names {
			if a := e.accounts[tokenName]; a != nil {
				e.review(&a.blocked)
			}
		}
		e.elsewhere = elsewhere
		e.then(func() {
			done(Totals{e.total.messages, e.total.bytes, int64(e.counted), e.heavyUsers(e.outbox.Partitions)})
		})
	})
}

// After calls done once the calls before it have taken effect.
func (e *Engine) After(done func()) { e.do(func() { e.then(done) }) }

// Restore returns the Message of an envelope that NewMessage has checked before.
func Restore(envelope *wire.Envelope) (*Message, error) {
	m := &Message{Envelope: envelope, Decoded: new(wire.Content)}
	return m, unmarshalContent(envelope.Content, m.Decoded)
}

// Yield sends a durable subscription's messages to the partition of its new topic, and ends it here.
func (e *Engine) Yield(query Query, heir int) {
	e.do(func() {
		page := new(wire.QueuePage)
		failure := e.yield(e.find(query.Queue), heir, page)
		e.afterDelivery(func() { query.Done(page, failure) }, heir)
	})
}

func (e *Engine) yield(q *queue, heir int, page *wire.QueuePage) *wire.Failure {
	switch {
	case q == nil:
		return nil
	case q.feed != nil && q.policy.Topic != "":
		return q.declaredOtherwise()
	case q.feed != nil && q.inUse():
		return q.usedOtherwise()
	}
	e.follow(q, nil)
	e.save(q)
	var letter storepb.Letter
	for work := 0; q.size.messages > 0 && work < e.queueBudget(); {
		kept := e.next(entry{queue: q, priority: priorities})
		envelope := appendFields(e.read(kept), &wire.Envelope{Deliveries: kept.deliveries})
		letter.Parcels = append(letter.Parcels, &storepb.Parcel{Envelope: envelope, Errand: storepb.Errand_ERRAND_MOVE, Queue: q.name})
		work += kept.work()
		e.remove(kept)
	}
	e.post(heir, &letter)
	if q.size.messages > 0 {
		page.Cursor = []byte{0}
	} else {
		e.destroy(q)
	}
	return nil
}

// forward posts one message to the partition of dest.
func (e *Engine) forward(dest string, errand storepb.Errand, envelope []byte) {
	e.post(e.outbox.Of(dest), &storepb.Letter{Parcels: []*storepb.Parcel{{Envelope: envelope, Errand: errand}}})
}

// origin returns a destination in the partition that a dead letter came from.
func (m *Message) origin() string {
	if name.KindOf(m.Origin) == name.Durable {
		return m.To
	}
	return m.Origin
}

// unpack does what a parcel from another partition asks.
func (e *Engine) unpack(p *storepb.Parcel) {
	envelope := new(wire.Envelope)
	e.fail(proto.Unmarshal(p.Envelope, envelope))
	m, err := Restore(envelope)
	e.fail(err)
	if e.turn.err != nil {
		return
	}
	switch p.Errand {
	case storepb.Errand_ERRAND_COMMIT:
		if !name.IsTemporary(m.To) && (name.KindOf(m.To) == name.Queue || name.KindOf(m.To) == name.Topic && m.Decoded.Delay != 0) {
			e.create(m.To, m.From) // even past MaxQueues and the quota
		}
		if e.keep(&Batch{Messages: []*Message{m}, promised: true}) != nil {
			e.metrics.dropped.WithLabelValues("purged").Inc() // its queue has been deleted since the transaction was checked
		}
	case storepb.Errand_ERRAND_OFFER:
		e.offer(m)
	case storepb.Errand_ERRAND_BURY:
		e.lay(m.entry(nil), p.Envelope)
	case storepb.Errand_ERRAND_REPLAY:
		if revived, _ := e.revive(m); !revived {
			e.lay(m.entry(nil), p.Envelope)
		}
	case storepb.Errand_ERRAND_MOVE:
		kept := m.entry(nil)
		kept.course = newCourse(course{expires: kept.expires, due: kept.due, deliveries: m.Deliveries})
		m.Deliveries = 0
		e.add(e.create(p.Queue, ""), kept, m.encoded())
	}
}
