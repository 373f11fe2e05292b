package broker

import (
	"sync"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// maxPooledBatch keeps one large message from enlarging a pooled notificationBatch for good.
const maxPooledBatch = 256 << 10

// A notificationBatch is consecutive notifications to one topic, which are routed together.
type notificationBatch struct {
	to       []byte
	buffer   []byte
	contents [][]byte
	cost     int
}

var notificationBatches = sync.Pool{New: func() any { return new(notificationBatch) }}

// Notify sends a message with QoS 0 that has only a body. It is the quick form of PublishAtMostOnce, and copies the body.
func (r *ResumableSession) Notify(to string, body []byte) *wire.Failure {
	if b := r.notifications; b == nil || string(b.to) != to {
		if r.retaining > 0 || name.KindOf(to) != name.Topic {
			return r.PublishAtMostOnce(&Message{To: to, Content: &wire.Content{Body: body}})
		}
		if failure := r.startBatch(to); failure != nil {
			return failure
		}
	}
	r.addToBatch(&codec.Content{Body: body})
	return nil
}

// PublishAtMostOnce sends a message with QoS 0. If it is a retained value and the queues refuse it, the handler's Failed is called.
func (r *ResumableSession) PublishAtMostOnce(m *Message) *wire.Failure {
	if failure := r.checkSend(m); failure != nil {
		return failure
	}
	toTopic := name.KindOf(m.To) == name.Topic
	// A retained value goes through the queues, and so must the next message to its topic, which would otherwise overtake it.
	followsRetained := toTopic && r.retaining > 0 && r.chains[chainKey{series: r.series, dest: m.To}] != nil
	switch {
	case m.Content.Retain || followsRetained:
		m.Content.Qos = wire.Qos_QOS_AT_MOST_ONCE
		r.retaining++
		r.Publish(m, func(failure *wire.Failure) {
			r.retaining--
			if failure != nil {
				r.handler.Failed(failure)
			}
		})
		return nil
	case !toTopic:
		r.flushNotifications()
		r.awaitsCredit.Store(true)
		r.notify(m)
		return nil
	}
	if b := r.notifications; b == nil || string(b.to) != m.To {
		if failure := r.startBatch(m.To); failure != nil {
			return failure
		}
	}
	r.addToBatch(&codec.Content{Extra: codec.Encode(m.Content)})
	return nil
}

func (r *ResumableSession) startBatch(topic string) *wire.Failure {
	r.flushNotifications()
	if failure := r.client.CheckSend(topic); failure != nil {
		return failure
	}
	b := notificationBatches.Get().(*notificationBatch)
	b.to = append(b.to[:0], topic...)
	r.notifications = b
	return nil
}

// addToBatch routes the batch once it takes half of the sender's credit. A topic's credit comes back at once, so the client never runs out.
func (r *ResumableSession) addToBatch(content *codec.Content) {
	b := r.notifications
	start := len(b.buffer)
	b.buffer = content.Append(b.buffer)
	b.contents = append(b.contents, b.buffer[start:])
	b.cost += wire.LiveCost(len(b.buffer) - start)
	if b.cost >= r.client.broker.settings.Window/2 {
		r.flushNotifications()
	}
}

func (r *ResumableSession) flushNotifications() {
	b := r.notifications
	if b == nil {
		return
	}
	r.notifications = nil
	r.conn.Fail(r.client.Notify(b.to, b.contents))
	if cap(b.buffer) <= maxPooledBatch {
		clear(b.contents)
		*b = notificationBatch{to: b.to, buffer: b.buffer[:0], contents: b.contents[:0]}
		notificationBatches.Put(b)
	}
}

// Publish sends a message with QoS 1, and calls done once it is stored. If it is refused, so are the later
// ones to the same destination that are on their way by then.
func (r *ResumableSession) Publish(m *Message, done Done) {
	r.flushNotifications()
	r.send(m, codec.Encode(m.Content), done)
}

// Reply answers the request of a Publication, as for a Session.
func (r *ResumableSession) Reply(reply Reply) *wire.Failure {
	r.flushNotifications()
	return r.reply(reply)
}
