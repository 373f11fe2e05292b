package queue

import (
	"maps"
	"slices"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// A lease to a client that has a session also has a packet id and a stage, which are stored with it.
// The client knows the delivery by that id, so each later connection gets the message under the same one.
//
// Such a lease outlasts the grace period if no other consumer may have its message: if that is in the
// session's own queue, or is being delivered exactly once. It counts against no quota of unacknowledged
// messages, because clients that are away would use that up.

// maxPacketIDs limits a client's leases to half of the 16-bit ids, so that a free one is soon found.
const maxPacketIDs = 1 << 15

func (m *entry) isAt(stage wire.Stage) bool { return wire.Stage(m.stage) == stage }

// mayHaveBeenSentOnce reports whether m is being delivered exactly once, and may have reached its client on an earlier connection.
func (m *entry) mayHaveBeenSentOnce() bool {
	return !m.isAt(wire.Stage_STAGE_UNSPECIFIED) && m.deliveries > 1
}

// numberLease gives a new lease its packet id and its stage, if the holder has a session. The entry is detached.
func (e *Engine) numberLease(m *entry) {
	c := m.lease.holder.client
	s := c.session
	if s == nil {
		return
	}
	// The ids go round, so that an acknowledgement which comes late or twice does not settle another message.
	for taken := true; taken; {
		s.lastPacketID = max(s.lastPacketID+1, 1)
		_, taken = c.packetIDs[s.lastPacketID]
	}
	m.packetID = s.lastPacketID
	if e.deliversExactlyOnce(s, m) {
		m.stage = uint8(wire.Stage_STAGE_SENT)
	}
}

// deliversExactlyOnce reports whether both a message's publisher and the session's subscription have asked for QoS 2.
func (e *Engine) deliversExactlyOnce(s *session, m *entry) bool {
	q := m.queue
	own := q == s.queue
	if own && s.exactlyOnce == nil || !own && (q.sessions == nil || q.sessions.shared.qosOf(s) != 2) {
		return false
	}
	var envelope codec.Envelope
	e.failTurn(envelope.Parse(e.readEnvelope(m)))
	return codec.QosOf(envelope.Content) == wire.Qos_QOS_EXACTLY_ONCE && (!own || s.exactlyOnce.Match(string(envelope.To)))
}

func (c *client) takePacketID(id uint16) {
	if c.packetIDs == nil {
		c.packetIDs = make(map[uint16]struct{})
	}
	c.packetIDs[id] = struct{}{}
}

func (e *Engine) freePacketID(c *client, id uint16) {
	if len(c.packetIDs) == maxPacketIDs {
		e.recheck(&c.blocked)
	}
	delete(c.packetIDs, id)
	if len(c.packetIDs) == 0 { // A map never gives its memory back.
		c.packetIDs = nil
	}
}

// markReceived notes that the client has a message which is being delivered exactly once.
func (e *Engine) markReceived(m *entry) {
	if m.isAt(wire.Stage_STAGE_SENT) {
		m.stage = uint8(wire.Stage_STAGE_RECEIVED)
		e.markChanged(m)
	}
}

// moveBegunLeases is called when a session cancels its consumer of a shared queue. The client may already have the messages
// with QoS 2 that the consumer holds, so no other member may get them. They move to the session's own queue, with their packet ids and stages.
//
// The deliveries up to lastWritten keep their tags, which the connection knows. The others are sent again under new ones.
func (e *Engine) moveBegunLeases(from *consumer, lastWritten uint64) {
	s := from.client.session
	if s == nil || from.queue == s.queue || len(s.queue.consumers) == 0 {
		return
	}
	own := s.queue.consumers[0]
	for _, tag := range slices.Sorted(maps.Keys(from.held)) {
		m := from.held[tag]
		if m.isAt(wire.Stage_STAGE_UNSPECIFIED) {
			continue
		}
		message := e.examine(m)
		moved := message.newEntry(nil)
		moved.priority = defaultPriority
		moved.deliveryState = &deliveryState{
			expires: m.expires, deliveries: m.deliveries, packetID: m.packetID, stage: m.stage, lease: lease{holder: own, tag: tag},
		}
		if tag > lastWritten {
			moved.lease.tag = e.nextNumber()
		}
		e.removeEntry(m)
		e.addEntry(s.queue, moved, message.encoded(), 0)
		e.turn.sync = true
		if tag > lastWritten && own.connected() {
			own.retransmits = append(own.retransmits, moved.lease.tag)
		}
	}
	e.retransmit(own)
}

// purgeUnleased is purge for a session's queue. It leaves the deliveries that have begun. If one with QoS 2
// were never completed, its client would take the next message with that packet id for the same one.
func (e *Engine) purgeUnleased(q *queue, limit int64) (purged int64) {
	for m := e.firstInAnyState(q.start()); m != nil && purged < limit; {
		next := e.firstInAnyState(entry{queue: q, priority: m.priority, number: m.number + 1})
		if !m.leased() {
			e.discard(m, "purged")
			purged++
		}
		e.turn.work++
		m = next
	}
	return purged
}

// abandon ends a consumer that has not been resumed within the grace period. If some of its leases are to last, it requeues only the others.
func (e *Engine) abandon(c *consumer) {
	lasts := func(m *entry) bool { return c.queue.ownSession() != nil || !m.isAt(wire.Stage_STAGE_UNSPECIFIED) }
	held := slices.Collect(maps.Values(c.held))
	if !slices.ContainsFunc(held, lasts) {
		e.removeConsumer(c)
		return
	}
	for _, m := range slices.DeleteFunc(held, lasts) {
		e.requeue(m, 0)
	}
}
