package gateway

import (
	"github.com/mooring/mooring/internal/selector"
	"github.com/mooring/mooring/pkg/wire"
)

// maxCredit bounds what an Agent can invite for one outlet.
const maxCredit = 8 << 20

// An outlet is where live messages leave for an Agent: its own name, or one of its
// subscriptions. Each has its own credit, so a slow one holds up no other.
type outlet struct {
	link     *link
	id       uint64
	routes   []string
	selector *selector.Selector
	group    string // a topic's outlets with the same one share its messages
	noLocal  bool
	durable  bool // gets the topic's kept messages from its queue

	// Guarded by link.mu.
	credit int
	held   []parcel
	closed bool
}

// A parcel is a notification that waits for its outlet's credit.
type parcel struct {
	frame []byte
	cost  int
	flow  *flow // the sender's credit that it ties up; nil from a topic
}

func (o *outlet) open() {
	for _, dest := range o.routes {
		o.link.g.routes.Add(dest, o)
	}
}

func (o *outlet) shut() {
	for _, dest := range o.routes {
		o.link.g.routes.Remove(dest, o)
	}
	l := o.link
	l.mu.Lock()
	o.closed = true
	lost := o.take(len(o.held))
	l.mu.Unlock()
	l.g.metrics.dropped.WithLabelValues("left").Add(float64(len(lost)))
	refund(lost)
}

// offer queues a notification, or holds it if the outlet has no credit, or drops it
// if too much is held. It reports whether f's credit is tied up.
func (o *outlet) offer(m wire.Live, f *flow) (held bool) {
	l, g := o.link, o.link.g
	o.address(&m)
	cost := wire.LiveCost(len(m.Content))
	l.mu.Lock()
	defer l.mu.Unlock()
	if o.credit > 0 && len(o.held) == 0 {
		o.credit -= cost
		l.queueLive(wire.KindNotify, &m)
		return false
	}
	// What credit holds back may wait longer than what a topic pours in.
	own, all := g.settings.TotalBacklog/4, g.settings.TotalBacklog
	if f == nil {
		own, all = g.settings.LinkBacklog, all/2
	}
	switch {
	case o.closed:
		g.metrics.dropped.WithLabelValues("left").Inc()
		return false
	case l.backlog >= own || g.backlog.Load() >= int64(all):
		g.metrics.dropped.WithLabelValues("slow").Inc()
		return false
	}
	o.held = append(o.held, parcel{m.Append(make([]byte, 0, cost+len(m.To)+len(m.From)+len(m.More)), wire.KindNotify), cost, f})
	l.backlog += cost
	g.backlog.Add(int64(cost))
	return true
}

func (o *outlet) address(m *wire.Live) {
	if m.Subscription = o.id; string(m.To) == o.link.name {
		m.To = nil
	}
}

// grant adds the Agent's credit, and lets through what that pays for.
func (o *outlet) grant(credit uint64) {
	l := o.link
	l.mu.Lock()
	o.credit = min(o.credit+int(min(credit, 8*maxCredit)), maxCredit)
	n := 0
	for ; n < len(o.held) && o.credit > 0; n++ {
		o.credit -= o.held[n].cost
		l.append(func(b []byte) []byte { return append(b, o.held[n].frame...) })
	}
	sent := o.take(n)
	l.mu.Unlock()
	l.touch(l)
	refund(sent)
}

// take removes the first n parcels. The caller holds link.mu.
func (o *outlet) take(n int) []parcel {
	taken := o.held[:n:n]
	if o.held = o.held[n:]; len(o.held) == 0 {
		o.held = nil
	}
	cost := 0
	for _, p := range taken {
		cost += p.cost
	}
	o.link.backlog -= cost
	o.link.g.backlog.Add(int64(-cost))
	return taken
}

// refund returns the credit of parcels that have left the gateway.
func refund(parcels []parcel) {
	for _, p := range parcels {
		if p.flow != nil {
			p.flow.refund(p.cost)
		}
	}
	clear(parcels)
}
