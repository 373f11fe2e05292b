package broker

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A run is notifications that follow one another in a read, to one destination.
type run struct {
	to       []byte
	contents [][]byte
	cost     int
	// forbidden says that their reply-to is beyond the sender's grants.
	forbidden bool
}

func (l *link) onNotify(payload []byte) error {
	var in codec.Envelope
	if err := in.Parse(payload); err != nil {
		return err
	}
	r, forbidden := &l.batch.run, l.checkReplyTo(in.Content) != nil
	if !bytes.Equal(in.To, r.to) || forbidden != r.forbidden {
		if err := l.endRun(); err != nil {
			return err
		}
	}
	r.to, r.forbidden = in.To, forbidden
	r.contents = append(r.contents, in.Content)
	r.cost += wire.LiveCost(len(in.Content))
	return nil
}

// endRun forwards the run, if there is one.
func (l *link) endRun() error {
	r := &l.batch.run
	if len(r.contents) == 0 {
		return nil
	}
	defer func() {
		clear(r.contents)
		*r = run{contents: r.contents[:0]}
	}()
	l.g.metrics.messages[wire.KindNotify].Add(float64(len(r.contents)))
	f, err := l.spend(r)
	if err != nil {
		return err
	}
	m, held := passing{Envelope: codec.Envelope{To: r.to, From: l.stamp}}, 0
	switch {
	case !f.allowed || r.forbidden:
		l.g.metrics.dropped.WithLabelValues("forbidden").Add(float64(len(r.contents)))
	case f.kind == name.Topic:
		l.g.publish(f.to, &m, r.contents, l.touch)
	default:
		held = l.notify(f, &m, r.contents)
	}
	if held < r.cost {
		f.refund(r.cost - held)
	}
	return nil
}

// notify offers each of the contents to one outlet, and returns the credit that they tie up.
func (l *link) notify(f *flow, m *passing, contents [][]byte) (held int) {
	if outlets := l.g.outletsFor(f.to); len(outlets) == 1 && !outlets[0].choosy() {
		defer l.touch(outlets[0].link)
		return outlets[0].offer(m.Envelope, contents, f)
	}
	for i, content := range contents {
		m.Content, m.decoded = content, nil
		if o := l.g.pick(f.to, m); o != nil {
			held += o.offer(m.Envelope, contents[i:i+1], f)
			l.touch(o.link)
		} else {
			l.g.metrics.dropped.WithLabelValues("nobody").Inc()
		}
	}
	return held
}

// A passing message is decoded only if a selector needs to look at it.
type passing struct {
	codec.Envelope
	decoded *queue.Message
	kept    bool // durable subscriptions have it already
}

func (m *passing) suits(o *outlet) bool {
	switch {
	case o.durable && m.kept, o.leavesOut(m.From):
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
func (g *Broker) pick(to string, m *passing) *outlet {
	outlets, turn := g.routes.Links(to)
	if len(outlets) == 0 {
		outlets = g.outletsFor(to)
	}
	for i := range uint32(len(outlets)) {
		if o := outlets[(turn+i)%uint32(len(outlets))]; m.suits(o) {
			return o
		}
	}
	return nil
}

// publish offers the contents to each of a topic's subscribers, and to one member of each group.
func (g *Broker) publish(topic string, m *passing, contents [][]byte, touch func(*link)) {
	var choosy []*outlet
	for _, o := range g.routes.Peek(topic) {
		if o.choosy() {
			choosy = append(choosy, o)
		} else if m.suits(o) {
			o.offer(m.Envelope, contents, nil)
			touch(o.link)
		}
	}
	for i := 0; i < len(contents) && len(choosy) > 0; i++ {
		m.Content = contents[i]
		if i > 0 {
			m.decoded = nil
		}
		_, turn := g.routes.Links(topic)
		for _, o := range m.takers(choosy, turn) {
			o.offer(m.Envelope, contents[i:i+1], nil)
			touch(o.link)
		}
	}
}

// takers returns the outlets that m suits, of each group only the one whose turn it is.
func (m *passing) takers(outlets []*outlet, turn uint32) (takers []*outlet) {
	var groups [][]*outlet
	places := make(map[string]int) // in groups
	for _, o := range outlets {
		if !m.suits(o) {
			continue
		}
		if o.group == "" {
			takers = append(takers, o)
		} else if i, ok := places[o.group]; ok {
			groups[i] = append(groups[i], o)
		} else {
			places[o.group], groups = len(groups), append(groups, []*outlet{o})
		}
	}
	for _, members := range groups {
		takers = append(takers, members[turn%uint32(len(members))])
	}
	return takers
}

// publishKept gives live subscribers their copy of a message that was sent to their topic.
func (g *Broker) publishKept(m *queue.Message) {
	if !slices.ContainsFunc(g.routes.Peek(m.To), func(o *outlet) bool { return !o.durable }) {
		return
	}
	headers, _ := proto.Marshal(&wire.Envelope{MessageId: m.MessageId, Time: m.Time, Expires: m.Expires, Deliveries: 1}) // it encoded before
	live := codec.Envelope{To: []byte(m.To), From: []byte(m.From), Content: m.Content, Extra: headers}
	g.publish(m.To, &passing{Envelope: live, decoded: m, kept: true}, [][]byte{m.Content}, func(l *link) { l.out.Flush() })
}
