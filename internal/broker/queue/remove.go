package queue

import (
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Remove drops the message with query.MessageID from a queue, unless a consumer holds it. For a topic it
// calls off a message whose delay has yet to pass, together with its copies in the durable subscriptions.
// The page counts the message if this call has found it.
func (e *Engine) Remove(query Query) {
	isTopic := name.KindOf(query.Queue) == name.Topic
	var targets []int
	if isTopic {
		targets = e.otherPartitionNumbers()
	}
	e.runQuery(query, func(page *wire.QueuePage) (failure *wire.Failure) {
		e.confirmOwnership()
		q := e.findQueue(query.Queue)
		if q == nil {
			return nil
		}
		found := false
		page.Cursor = e.walk(q, query, func(m *entry, message *Message) bool {
			found = message.MessageId == query.MessageID && (query.Sender == "" || query.Sender == name.Base(message.From))
			switch {
			case !found:
			case m.leased(), isTopic && m.due == 0:
				failure = wire.Fail(wire.Code_CODE_BUSY, "the message is being delivered, so it is too late; see what its consumer has done")
			default:
				page.Count++
				e.discard(m, "removed")
				if isTopic {
					e.callOff(message, targets)
				}
			}
			return !found
		})
		if found {
			page.Cursor = nil
		}
		return failure
	}, targets...)
}

// callOff removes the copies of a topic's delayed message, here and in the given partitions.
func (e *Engine) callOff(m *Message, partitions []int) {
	e.removeCopies(m)
	for _, partition := range partitions { // A subscription may have moved with its copy, so none can be left out.
		removal := &storepb.Parcel{Envelope: m.encoded(), Errand: storepb.Errand_ERRAND_REMOVE}
		e.post(partition, &storepb.Letter{Parcels: []*storepb.Parcel{removal}})
	}
}

// removeCopies drops this Engine's copies of a delayed message. They are all due at the same time, so the timers lead to them.
func (e *Engine) removeCopies(m *Message) {
	due := m.Time + int64(m.Decoded.Delay)
	var copies []*entry
	e.timers.AscendGreaterOrEqual(&entry{deliveryState: &deliveryState{due: due}}, func(other *entry) bool {
		if other.due == due && other.size == uint32(len(m.Content)) {
			if stored := e.examine(other); stored.MessageId == m.MessageId && stored.From == m.From && stored.To == m.To {
				copies = append(copies, other)
			}
		}
		return other.deadline() == due
	})
	for _, other := range copies {
		e.discard(other, "removed")
	}
}
