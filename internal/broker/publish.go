package broker

import (
	"slices"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// publish gives the contents to each of a topic's subscribers, and to one member of each group. It calls flush for each recipient.
func (m *routedMessage) publish(subscribers []*subscriber, contents [][]byte, flush func(*endpoint)) {
	var filtered []*subscriber
	for _, s := range subscribers {
		if s.filtered() {
			filtered = append(filtered, s)
		} else if m.suits(s) {
			s.owner.offer(s, m.Envelope, contents, nil)
			flush(s.owner.base())
		}
	}
	for i := 0; i < len(contents) && len(filtered) > 0; i++ {
		m.Content = contents[i]
		for _, s := range m.choose(filtered) {
			s.owner.offer(s, m.Envelope, contents[i:i+1], nil)
			flush(s.owner.base())
		}
		m.decoded = nil
	}
}

// choose returns the subscribers that m suits. Of each group it returns only one member.
func (m *routedMessage) choose(subscribers []*subscriber) (chosen []*subscriber) {
	groups := make(map[string][]*subscriber)
	for _, s := range subscribers {
		switch {
		case !m.suits(s):
		case !s.isShared():
			chosen = append(chosen, s)
		default:
			groups[s.topics.group] = append(groups[s.topics.group], s)
		}
	}
	for _, members := range groups {
		chosen = append(chosen, members[m.turnAmong(members)%uint64(len(members))])
	}
	return chosen
}

// turnAmong returns a number that chooses among a group's members. They take turns, unless they have asked to share by key.
func (m *routedMessage) turnAmong(members []*subscriber) uint64 {
	first := members[0].topics
	if first.ordered && m.decode().Decoded.Group != "" {
		return queue.GroupHash(m.decoded.Decoded.Group)
	}
	return uint64(first.turn.Add(1))
}

// publishPersistent gives a topic's non-durable subscribers their copy of a message that the queues have stored.
// If that is at most once, the durable subscribers get theirs in the same way.
func (b *Broker) publishPersistent(stored *queue.Message) {
	subscribers := b.topics.Match(stored.To)
	persistent := !stored.AtMostOnce()
	if slices.ContainsFunc(subscribers, func(s *subscriber) bool { return !s.durable || !persistent }) {
		m := routedMessage{Envelope: liveEnvelope(stored.Envelope), decoded: stored, persistent: persistent}
		m.publish(subscribers, [][]byte{stored.Content}, func(e *endpoint) { e.out.Flush() })
	}
}

// liveEnvelope returns the envelope, without its content, in which a stored message goes to a subscriber that need not settle it.
func liveEnvelope(stored *wire.Envelope) codec.Envelope {
	headers := &wire.Envelope{
		MessageId: stored.MessageId, Time: stored.Time, Expires: stored.Expires, Deliveries: 1, Retained: stored.Retained, Version: stored.Version,
	}
	return codec.Envelope{To: []byte(stored.To), From: []byte(stored.From), Extra: codec.Encode(headers)}
}

// isStoredCopy reports whether a notification is one that liveEnvelope has made from a persistent message.
func isStoredCopy(envelope *codec.Envelope) bool { return len(envelope.Extra) > 0 }
