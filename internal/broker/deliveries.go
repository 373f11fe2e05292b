package broker

import (
	"sync"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// deliveries follows a link's kept messages from the queues to its socket, for two purposes.
//
// The queues send a link only a window of bytes, and more as those are written. Credit alone
// would not do: it counts for each subscription, and a client may have thousands.
//
// When the link ends, the queues are told which deliveries were written. The client cannot have
// seen the others, so they do not bring their messages any closer to the dead letters.
type deliveries struct {
	mu         sync.Mutex
	waiting    []waitingDelivery // in the order of the socket
	written    map[uint64]uint64 // the last tag, by subscription
	unreported int               // bytes that have been written, and that the queues still count
}

type waitingDelivery struct {
	offset            int64 // in the link's Writer, at or before its start
	subscription, tag uint64
	size              int
}

// deliveryWindow returns how many bytes of deliveries may wait for one link.
func (s Settings) deliveryWindow() int { return max(s.LinkBacklog/8, queue.MinWindow) }

// deliver is the link's queue.Sink.
func (l *link) deliver(envelope []byte) {
	var m codec.Envelope
	_ = m.Parse(envelope) // The queues have encoded it.
	d := &l.needQueueing().deliveries
	d.mu.Lock()
	d.waiting = append(d.waiting, waitingDelivery{l.out.Appended(), m.Subscription, m.ID, len(envelope)})
	d.mu.Unlock()
	l.append(len(envelope), func(b []byte) []byte {
		return append(wire.AppendHeader(b, wire.KindKept, len(envelope)), envelope...)
	})
}

// Wrote implements stream.Follower. It notes the deliveries that the Writer has begun with.
func (l *link) Wrote() {
	state := l.queueing.Load()
	if state == nil || l.visitor { // A visitor's Adapter queues them once more, and tells when it has written them.
		return
	}
	d := &state.deliveries
	d.mu.Lock()
	defer d.mu.Unlock()
	n, begun := 0, l.out.Begun()
	for n < len(d.waiting) && d.waiting[n].offset < begun {
		n++
	}
	l.noteWritten(d, n)
}

// Wrote tells that the Adapter of a visitor has begun to write n more of the kept messages that it was given.
func (guest *Guest) Wrote(n int) {
	d := &guest.link.needQueueing().deliveries
	d.mu.Lock()
	defer d.mu.Unlock()
	guest.link.noteWritten(d, n)
}

// noteWritten takes the first n deliveries off those that wait. The caller holds d.mu.
func (l *link) noteWritten(d *deliveries, n int) {
	for _, w := range d.waiting[:n] {
		d.unreported += w.size
		if w.tag != 0 {
			d.written[w.subscription] = w.tag
		}
	}
	d.waiting = d.waiting[n:]
	if len(d.waiting) == 0 {
		d.waiting = nil
	}
	if d.unreported >= queue.MinWindow/2 && l.reason.Load() == nil {
		l.g.queues.DeliveriesWritten(l.client, d.unreported)
		d.unreported = 0
	}
}

// resumeDeliveries notes the last tag that a subscription got on an earlier link.
func (l *link) resumeDeliveries(request *wire.Subscribe) {
	if request.After == 0 {
		return
	}
	d := &l.needQueueing().deliveries
	d.mu.Lock()
	defer d.mu.Unlock()
	d.written[request.Id] = request.After
}

// forgetDeliveries drops what is known of a subscription that the queues have ended.
func (l *link) forgetDeliveries(subscription uint64) {
	d := &l.needQueueing().deliveries
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.written, subscription)
	for i := range d.waiting {
		if d.waiting[i].subscription == subscription {
			d.waiting[i].tag = 0
		}
	}
}

// lastWritten returns the last delivery that was written for each of the link's subscriptions.
func (l *link) lastWritten() []*wire.Cancel {
	l.Wrote()
	d := &l.needQueueing().deliveries
	d.mu.Lock()
	defer d.mu.Unlock()
	written := make([]*wire.Cancel, 0, len(l.subscriptions))
	for _, o := range l.subscriptions {
		written = append(written, &wire.Cancel{Subscription: o.id, After: d.written[o.id]})
	}
	return written
}
