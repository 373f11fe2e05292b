package broker

import "github.com/mooring/mooring/pkg/wire"

// A flight is a delivery that a ResumableSession's client has been sent, and has yet to acknowledge.
type flight struct {
	consumer *sessionConsumer
	tag      uint64
	cost     int32 // in credit
	stage    wire.Stage
	storing  bool // The client has confirmed it, and the queues have yet to store that.
}

func (r *ResumableSession) addFlight(packetID uint16, f flight) {
	d := r.deliveries
	if d.inFlight == nil {
		d.inFlight = make(map[uint16]flight)
	}
	d.inFlight[packetID] = f
}

func (r *ResumableSession) findFlight(packetID uint16) (f flight, found bool) {
	if r.deliveries != nil {
		f, found = r.deliveries.inFlight[packetID]
	}
	return f, found
}

// Acknowledge ends the delivery with a packet id, which the client takes to be at the given stage. It reports
// whether that is so. An id that is not in flight has no effect, since it may stem from an earlier connection.
func (r *ResumableSession) Acknowledge(packetID uint16, stage wire.Stage) (ok bool) {
	f, found := r.findFlight(packetID)
	if found && f.stage == stage {
		delete(r.deliveries.inFlight, packetID)
		r.acknowledge(f)
	}
	return !found || f.stage == stage
}

// Confirm notes that the client has the message of a delivery with QoS 2. Once that is stored, the handler's WriteRelease is called.
// It reports false for a delivery with another QoS. An id that is not in flight must get no release, since its message may yet come again.
func (r *ResumableSession) Confirm(packetID uint16) (ok bool) {
	f, found := r.findFlight(packetID)
	switch {
	case !found, f.storing:
	case f.stage == wire.Stage_STAGE_UNSPECIFIED:
		return false
	case f.stage == wire.Stage_STAGE_RECEIVED:
		r.handler.WriteRelease(packetID)
	default:
		f.storing = true
		r.deliveries.inFlight[packetID] = f
		f.consumer.confirmed = append(f.consumer.confirmed, packetID)
		r.markDirty(f.consumer)
	}
	return true
}

func (r *ResumableSession) release(packetID uint16, f flight) {
	f.storing = false
	f.stage = wire.Stage_STAGE_RECEIVED
	r.deliveries.inFlight[packetID] = f
	r.handler.WriteRelease(packetID)
}

func (r *ResumableSession) acknowledge(f flight) {
	f.consumer.acknowledged = append(f.consumer.acknowledged, f.tag)
	f.consumer.credit += int(f.cost)
	r.markDirty(f.consumer)
}

// skip ends a delivery that the client is not sent. If it has QoS 2 and may have begun on an
// earlier connection, the client may be holding its packet id, and is sent the release.
func (r *ResumableSession) skip(w waitingEnvelope, f flight) {
	if w.Stage == wire.Stage_STAGE_SENT && w.Deliveries > 1 {
		r.addFlight(uint16(w.PacketId), f)
		r.Confirm(uint16(w.PacketId))
	} else {
		r.acknowledge(f)
	}
}

// moveBegunFlights follows the queues, which give the deliveries with QoS 2 of a consumer that ends to the session's own consumer.
func (d *deliveries) moveBegunFlights(from *sessionConsumer) {
	for packetID, f := range d.inFlight {
		if f.consumer == from && f.stage != wire.Stage_STAGE_UNSPECIFIED {
			f.consumer = d.own
			f.cost = 0 // It has taken none of that one's credit.
			d.inFlight[packetID] = f
		}
	}
}

// giveUp ends a delivery that the client cannot be sent. Only a message that was meant for one consumer becomes a dead letter.
func (r *ResumableSession) giveUp(w waitingEnvelope, f flight, failure *wire.Failure) {
	if f.consumer == r.deliveries.own {
		r.skip(w, f)
		return
	}
	r.settle(&wire.Settle{Subscription: f.consumer.id, Outcome: wire.Outcome_OUTCOME_DEAD_LETTER, Tags: []uint64{f.tag}, Reason: failure.Text, KeepLater: true}, func() {})
	f.consumer.credit += int(f.cost)
	r.markDirty(f.consumer)
}

func (r *ResumableSession) markDirty(consumer *sessionConsumer) {
	if !consumer.dirty {
		consumer.dirty = true
		r.deliveries.dirty = append(r.deliveries.dirty, consumer)
	}
}

func (r *ResumableSession) settle(request *wire.Settle, stored func()) {
	r.conn.Fail(r.client.Settle(request, stored))
}

// flushSettlements passes the outcomes and the credit that have built up to the queues.
func (r *ResumableSession) flushSettlements() {
	d := r.deliveries
	if d == nil {
		return
	}
	for _, consumer := range d.dirty {
		if !consumer.closed {
			r.flushConsumer(consumer)
		}
		*consumer = sessionConsumer{id: consumer.id, subscription: consumer.subscription, closed: consumer.closed, lastTag: consumer.lastTag}
	}
	d.dirty = nil
	if len(d.inFlight) == 0 { // A map never gives its memory back.
		d.inFlight = nil
	}
}

func (r *ResumableSession) flushConsumer(consumer *sessionConsumer) {
	if len(consumer.confirmed) > 0 {
		r.storeConfirmations(consumer.id, consumer.confirmed)
	}
	if len(consumer.acknowledged) > 0 {
		r.settle(&wire.Settle{Subscription: consumer.id, Outcome: wire.Outcome_OUTCOME_ACK, Tags: consumer.acknowledged}, func() {})
	}
	if consumer.credit > 0 {
		r.conn.Fail(r.client.Credit(&wire.Credit{Subscription: consumer.id, Kept: uint64(consumer.credit)}))
	}
}

// storeConfirmations releases deliveries once the queues have stored that the client has them.
// After a release the client forgets the packet id, and would take the same message for a new one.
func (r *ResumableSession) storeConfirmations(consumerID uint64, packetIDs []uint16) {
	request := &wire.Settle{Subscription: consumerID, Outcome: wire.Outcome_OUTCOME_RECEIVED}
	for _, id := range packetIDs {
		if f, found := r.findFlight(id); found {
			request.Tags = append(request.Tags, f.tag)
		}
	}
	r.settle(request, func() {
		r.post(func() {
			for _, id := range packetIDs {
				if f, _ := r.findFlight(id); f.storing {
					r.release(id, f)
				}
			}
		})
	})
}
