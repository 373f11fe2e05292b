package gateway

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/name"
	"github.com/mooring/mooring/internal/queue"
	"github.com/mooring/mooring/pkg/wire"
)

func (l *link) onNotify(in *wire.Live) error {
	cost := wire.LiveCost(len(in.Content))
	f, err := l.spend(in.To, cost)
	if err != nil {
		return err
	}
	m := passing{Live: wire.Live{To: in.To, From: l.stamp, Content: in.Content}}
	held := false
	if !f.allowed {
		l.g.metrics.dropped.WithLabelValues("forbidden").Inc()
	} else if f.kind == name.Topic {
		l.g.publish(f.to, &m, l.touch)
	} else if o := l.g.pick(f.to, &m); o != nil {
		held = o.offer(m.Live, f)
		l.touch(o.link)
	} else {
		l.g.metrics.dropped.WithLabelValues("nobody").Inc()
	}
	if !held {
		f.refund(cost)
	}
	return nil
}

// A passing message is decoded only if a selector needs to look at it.
type passing struct {
	wire.Live
	decoded *queue.Message
	kept    bool // durable subscriptions have it already
}

func (m *passing) suits(o *outlet) bool {
	switch {
	case o.durable && m.kept, o.noLocal && string(m.From) == o.link.name:
		return false
	case o.selector == nil:
		return true
	case m.decoded == nil:
		m.decoded = &queue.Message{Envelope: new(wire.Envelope), Decoded: new(wire.Content)}
		_ = proto.Unmarshal(m.Content, m.decoded.Decoded) // rubbish has no properties; its receiver drops it
	}
	return m.decoded.Matches(o.selector)
}

// pick returns the outlet whose turn it is to take m, or nil if none will.
func (g *Gateway) pick(to string, m *passing) *outlet {
	outlets, turn := g.routes.Links(to)
	for i := range uint32(len(outlets)) {
		if o := outlets[(turn+i)%uint32(len(outlets))]; m.suits(o) {
			return o
		}
	}
	return nil
}

// publish offers m to each of a topic's subscribers, and to one member of each group.
func (g *Gateway) publish(topic string, m *passing, touch func(*link)) {
	outlets, turn := g.routes.Links(topic)
	var groups [][]*outlet
	for _, o := range outlets {
		if !m.suits(o) {
			continue
		}
		if o.group == "" {
			o.offer(m.Live, nil)
			touch(o.link)
		} else if i := slices.IndexFunc(groups, func(members []*outlet) bool { return members[0].group == o.group }); i >= 0 {
			groups[i] = append(groups[i], o)
		} else {
			groups = append(groups, []*outlet{o})
		}
	}
	for _, members := range groups {
		o := members[turn%uint32(len(members))]
		o.offer(m.Live, nil)
		touch(o.link)
	}
}

// publishKept gives live subscribers their copy of a message that was sent to their topic.
func (g *Gateway) publishKept(m *queue.Message) {
	if !g.routes.Any(m.To, func(o *outlet) bool { return !o.durable }) {
		return
	}
	headers, _ := proto.Marshal(&wire.Envelope{MessageId: m.MessageId, Time: m.Time, Expires: m.Expires, Deliveries: 1}) // it encoded before
	live := wire.Live{To: []byte(m.To), From: []byte(m.From), Content: m.Content, More: headers}
	g.publish(m.To, &passing{Live: live, decoded: m, kept: true}, func(l *link) { l.out.Flush() })
}
