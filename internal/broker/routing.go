package broker

import (
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// The route table holds this gateway's subscribers, and the other gateways' subscribers to queues, topics
// and shared names. A client's own name is only in its own gateway's table; the others ask the Mesh.

// A routedMessage is a message whose subscribers are being chosen. It is decoded only if a selector needs that.
type routedMessage struct {
	codec.Envelope
	decoded    *queue.Message
	persistent bool // Durable subscribers get it from their queues.
}

func (m *routedMessage) suits(s *subscriber) bool {
	switch {
	case s.durable && m.persistent, s.excludes(m.From):
		return false
	case s.selector == nil:
		return true
	}
	return m.decode().Matches(s.selector)
}

func (m *routedMessage) decode() *queue.Message {
	if m.decoded == nil {
		m.decoded = &queue.Message{Envelope: &wire.Envelope{From: string(m.From)}, Decoded: codec.DecodeContent(m.Content)}
	}
	return m.decoded
}

// subscribersOf returns the subscribers of a name or a queue, on this gateway or another.
func (b *Broker) subscribersOf(to string) []*subscriber {
	subscribers := b.routes.Peek(to)
	if len(subscribers) == 0 {
		if remote, _ := b.mesh.Locate(to); remote != nil {
			return remote.inboxes
		}
	}
	return subscribers
}

// pick returns the subscriber whose turn it is to take m, or nil if none will.
func (b *Broker) pick(to string, m *routedMessage) *subscriber {
	subscribers, turn := b.routes.Links(to)
	if len(subscribers) == 0 {
		subscribers = b.subscribersOf(to)
	}
	count := uint32(len(subscribers))
	for i := range count {
		if s := subscribers[(turn+i)%count]; m.suits(s) {
			return s
		}
	}
	return nil
}
