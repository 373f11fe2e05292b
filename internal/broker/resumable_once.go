package broker

import (
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

// maxReceivedIDs limits the messages that a client has sent exactly once and has yet to release.
const maxReceivedIDs = 16 << 10

// receivedIDs are the packet ids under which a ResumableSession's client has sent messages exactly once.
type receivedIDs struct {
	// all has, for each id, those who wait for its message to be stored. That list is nil once it is.
	all map[uint16][]Done

	// These wait for the next Flush.
	released   []uint32
	onReleased []func()
}

func (r *ResumableSession) needReceived() *receivedIDs {
	if r.received == nil {
		r.received = &receivedIDs{all: make(map[uint16][]Done)}
	}
	return r.received
}

// MarkReceived takes a packet id until the client releases it, for a message that has needed no storing.
func (r *ResumableSession) MarkReceived(packetID uint16) {
	if all := r.needReceived().all; all[packetID] == nil {
		all[packetID] = nil
	}
}

// PublishExactlyOnce is Publish with QoS 2. Until the client releases the packet id, on this connection
// or a later one of its session, any further message with that id counts as the same one.
func (r *ResumableSession) PublishExactlyOnce(packetID uint16, m *Message, done Done) {
	all := r.needReceived().all
	switch waiting, known := all[packetID]; {
	case waiting != nil:
		all[packetID] = append(waiting, done)
		return
	case known:
		done(nil)
		return
	case len(all) >= maxReceivedIDs:
		done(wire.Fail(wire.Code_CODE_QUEUE_FULL, "%d messages with QoS 2 have not been released, which is the limit; complete those first", maxReceivedIDs))
		return
	}
	all[packetID] = []Done{done}
	stored := func(failure *wire.Failure) {
		waiting := all[packetID]
		all[packetID] = nil
		if failure != nil {
			delete(all, packetID)
		}
		for _, done := range waiting {
			done(failure)
		}
	}
	m.Content.Qos = wire.Qos_QOS_EXACTLY_ONCE
	if r.expiry == 0 { // No later connection can send it again.
		r.Publish(m, stored)
	} else {
		r.commitWithPacketID(packetID, m, stored)
	}
}

// commitWithPacketID stores a message and its packet id in one transaction, since in a cluster they belong to different partitions.
func (r *ResumableSession) commitWithPacketID(packetID uint16, m *Message, done Done) {
	r.flushNotifications()
	// Each destination has its own series, so that a refusal fails only the later messages to that destination.
	staged := Staged{series: r.series ^ stableConsumerID(m.To), packetID: packetID}
	id := r.nextCallID()
	envelope := &codec.Envelope{To: []byte(m.To), ID: id, Content: codec.Encode(m.Content)}
	if err := r.client.stageWith(sendOptions{series: r.series}, &staged, envelope); err != nil {
		r.conn.Fail(err)
		return
	}
	previous, answer := r.extendChain(chainKey{series: staged.series, dest: queue.CommitChain}, id, done)
	r.conn.Fail(r.client.Commit(&staged, &wire.Commit{Id: id, Previous: previous}, answer))
}

// Release frees the packet id of a message that has been stored. It calls done once the client may use that id for another message,
// and says whether the id was taken. It reports false, and does nothing, if the message is still being stored.
func (r *ResumableSession) Release(packetID uint16, done func(taken bool)) (ok bool) {
	received := r.needReceived()
	waiting, taken := received.all[packetID]
	if waiting != nil {
		return false
	}
	delete(received.all, packetID)
	if r.expiry == 0 {
		done(taken)
		return true
	}
	// Also an id that is not taken here waits, because an earlier release of it may still be on its way.
	received.released = append(received.released, uint32(packetID))
	received.onReleased = append(received.onReleased, func() { done(taken) })
	return true
}

func (r *ResumableSession) flushReleases() {
	received := r.received
	if received == nil {
		return
	}
	if waiting := received.onReleased; len(waiting) > 0 {
		r.change(&storepb.SessionChange{Kind: storepb.SessionChange_KIND_RELEASE, PacketIds: received.released}, func(_ *storepb.SessionAnswer, failure *wire.Failure) {
			if failure != nil {
				r.handler.Failed(failure)
				return
			}
			for _, done := range waiting {
				done()
			}
		})
		received.released = nil
		received.onReleased = nil
	}
	if len(received.all) == 0 {
		r.received = nil
	}
}
