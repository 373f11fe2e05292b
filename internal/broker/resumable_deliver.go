package broker

import (
	"maps"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// sharedPrefetch limits what a session takes ahead from a queue that others may consume too.
const sharedPrefetch = 64

// deliveries are a stored session's messages on their way from its queues to its client.
type deliveries struct {
	own      *sessionConsumer            // of the session's own queue
	others   map[uint64]*sessionConsumer // of its shared queues and its mailboxes, by id; nil while there are none
	waiting  []waitingEnvelope           // for room in the client's window
	inFlight map[uint16]flight           // by packet id; nil while there are none
	dirty    []*sessionConsumer          // those with outcomes to pass on
	missed   uint64                      // as in wire.Envelope, from deliveries that the client was not sent
}

// A sessionConsumer takes the messages of one queue for a ResumableSession. Its id is the same on every connection.
type sessionConsumer struct {
	id           uint64
	subscription *subscription // nil for the session's own queue
	closed       bool
	lastTag      uint64 // of the last delivery that has been written

	// These wait for the next Flush.
	dirty        bool
	acknowledged []uint64 // tags
	confirmed    []uint16 // packet ids
	credit       int
}

type waitingEnvelope struct {
	*wire.Envelope
	consumer *sessionConsumer
	size     int // as it came from the queues
}

// startDeliveries starts the consumers of a session that has just been stored or resumed.
func (r *ResumableSession) startDeliveries() {
	r.deliveries = &deliveries{own: r.startConsumer(name.SessionQueue(r.client.instanceKey), int(r.window))}
	r.updateConsumers()
}

func (r *ResumableSession) startConsumer(dest string, prefetch int) *sessionConsumer {
	c := r.client
	consumer := &sessionConsumer{id: stableConsumerID(dest)}
	s := &subscriber{owner: c, id: consumer.id}
	c.addSubscriber(s)
	request := &wire.Subscribe{Id: s.id, To: dest, Kept: uint64(prefetch), Grants: token.TopicGrants(c.claims), AfterUnknown: true}
	r.conn.Fail(c.startConsumer(s, request, func(answer *wire.Answer) {
		if answer.Failure != nil {
			r.post(func() {
				if !consumer.closed {
					r.handler.Failed(answer.Failure)
				}
			})
		}
	}))
	return consumer
}

// updateConsumers starts and ends consumers, so that a stored session has one for each queue of its shared subscriptions and its inbox.
func (r *ResumableSession) updateConsumers() {
	d, c := r.deliveries, r.client
	if d == nil {
		return
	}
	unused := maps.Clone(d.others)
	for _, s := range r.subscriptions.Load().list() {
		var dests []string
		if s.isInbox() {
			dests = c.ownNames()
		} else if s.Group != "" {
			dests = []string{queue.SharedQueueName(c.instanceKey, s.stored())}
		}
		for _, dest := range dests {
			id := stableConsumerID(dest)
			if d.others == nil {
				d.others = make(map[uint64]*sessionConsumer)
			}
			if d.others[id] == nil {
				d.others[id] = r.startConsumer(dest, min(int(r.window), sharedPrefetch))
			}
			d.others[id].subscription = s
			delete(unused, id)
		}
	}
	r.flushSettlements() // What the client has acknowledged must not be delivered again.
	for id, consumer := range unused {
		consumer.closed = true
		delete(d.others, id)
		d.moveBegunFlights(consumer)
		r.conn.Fail(c.Cancel(&wire.Cancel{Subscription: id, After: consumer.lastTag}, func() {}))
	}
}

// Deliver takes a message from the queues, or their notice that the session has ended.
func (r resumableOutbound) Deliver(envelope []byte) {
	if size := len(envelope); r.conn.Reserve(size) {
		clone := slices.Clone(envelope)
		r.postReserved(size, func() { r.addWaiting(codec.DecodeEnvelope(clone), size) })
	}
}

// findConsumer returns the consumer with an id, or nil. d may be nil.
func (d *deliveries) findConsumer(id uint64) *sessionConsumer {
	switch {
	case d == nil:
		return nil
	case id == d.own.id:
		return d.own
	}
	return d.others[id]
}

func (r *ResumableSession) addWaiting(envelope *wire.Envelope, size int) {
	d := r.deliveries
	consumer := d.findConsumer(envelope.Subscription)
	switch {
	case envelope.Failure != nil:
		r.handler.Failed(envelope.Failure)
	case consumer == nil:
		r.track(TrackedDelivery{Size: size})
	default:
		d.waiting = append(d.waiting, waitingEnvelope{Envelope: envelope, consumer: consumer, size: size})
		r.conn.AddBuffered(size)
	}
}

// writeWaiting writes the deliveries that the client's window has room for.
func (r *ResumableSession) writeWaiting() {
	d := r.deliveries
	if d == nil || len(d.waiting) == 0 {
		return
	}
	for len(d.waiting) > 0 && !r.changing && r.conn.CloseReason() == nil {
		w := d.waiting[0]
		if len(d.inFlight) >= int(r.window) && w.Stage != wire.Stage_STAGE_RECEIVED { // A release needs no room.
			break
		}
		d.waiting[0] = waitingEnvelope{}
		d.waiting = d.waiting[1:]
		r.conn.AddBuffered(-w.size)
		tracked := TrackedDelivery{Size: w.size}
		start := r.conn.Progress().Appended
		if !w.consumer.closed {
			r.write(w)
			w.consumer.lastTag = w.Id
			tracked.Subscription = w.consumer.id
			tracked.Tag = w.Id
		}
		// Routes write from other goroutines, so only the earliest place at which the delivery can start is known.
		r.trackAt(min(start+1, r.conn.Progress().Appended), tracked)
	}
	if len(d.waiting) == 0 {
		d.waiting = nil
	}
}

// write gives the client one delivery, or settles it if the client is not to have it.
func (r *ResumableSession) write(w waitingEnvelope) {
	f := flight{consumer: w.consumer, tag: w.Id, cost: int32(wire.KeptCost(len(w.Content))), stage: w.Stage}
	packetID := uint16(w.PacketId)
	d := r.deliveries
	// After moveBegunFlights, a partition's new owner may repeat a delivery that is in flight.
	if earlier, found := d.inFlight[packetID]; found && earlier.tag == f.tag {
		earlier.cost += f.cost
		d.inFlight[packetID] = earlier
		return
	}
	if w.Stage == wire.Stage_STAGE_RECEIVED {
		r.addFlight(packetID, f)
		r.handler.WriteRelease(packetID)
		return
	}
	d.missed += w.Missed
	p, wanted := r.publicationOf(w)
	if !wanted {
		r.skip(w, f)
		return
	}
	if failure := r.handler.Write(p, [][]byte{w.Content}); failure != nil {
		r.giveUp(w, f, failure)
		return
	}
	d.missed = 0
	switch p.QoS {
	case 0:
		r.conn.AfterWrite(func() { r.acknowledge(f) })
	case 1:
		f.stage = wire.Stage_STAGE_UNSPECIFIED
		r.addFlight(packetID, f)
	default:
		r.addFlight(packetID, f)
	}
}

// publicationOf says how a delivery is to be sent, and whether at all. The client may have unsubscribed since its message was stored.
func (r *ResumableSession) publicationOf(w waitingEnvelope) (p Publication, wanted bool) {
	c := r.client
	p = Publication{To: []byte(w.To), From: []byte(w.From), QoS: 1, Retained: w.Retained, Expires: w.Expires, Missed: r.deliveries.missed}
	if w.Stage == wire.Stage_STAGE_SENT {
		p.QoS = 2
	}
	own := w.From == c.name && !w.Retained
	var m match
	if s := w.consumer.subscription; s == nil {
		m = r.subscriptions.Load().match(w.To, own)
	} else {
		m.add(s, false)
		if s.isInbox() {
			p.To = nil
		}
	}
	p.RetainAsPublished = m.retainAsPublished
	p.Identifiers = m.identifiers

	// A delivery that may have begun on an earlier connection is completed as it began, if the client's token still allows that.
	begun := w.Deliveries > 1 && (w.consumer == r.deliveries.own || p.QoS == 2)
	if begun {
		leftOut := m.queued && !m.found
		wanted = m.found || !leftOut && token.MayReceive(c.claims, c.instanceKey, w.To)
	} else {
		p.QoS = min(p.QoS, m.qos)
		wanted = m.found && (w.Expires == 0 || w.Expires > time.Now().UnixMilli())
	}
	if p.QoS > 0 {
		p.PacketID = uint16(w.PacketId)
		p.Redelivered = w.Deliveries > 1
	}
	return p, wanted
}
