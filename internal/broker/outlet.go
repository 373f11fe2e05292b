package broker

import (
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxCredit bounds what an Agent can invite for one outlet.
	maxCredit = 8 << 20
	// maxParcel is where a parcel takes no more. It goes out whole, so credit can be overdrawn by this and one message.
	maxParcel = 16 << 10
)

// An outlet is where live messages leave for an Agent: its own name, or one of its
// subscriptions. Each has its own credit, so a slow one holds up no other.
type outlet struct {
	link     *link
	id       uint64
	routes   []string
	selector *selector.Selector
	group    string // a topic's outlets with the same one share its messages
	far      *far   // nil unless it stands in for another gateway's
	noLocal  bool
	durable  bool // gets the topic's kept messages from its queue
	consumes bool // it has a consumer in the queues; the Receiver's own

	// Guarded by link.mu.
	closed bool
	credit int32
	held   []parcel
}

// A parcel is notifications that wait for their outlet's credit.
type parcel struct {
	frames      []byte
	count, cost int
	flow        *flow // the sender's credit that it ties up; nil from a topic
}

func (o *outlet) open() {
	g := o.link.g
	for _, dest := range o.routes {
		g.routes.Add(dest, o)
		if g.mesh != nil && dest != o.link.name {
			g.exports.add(dest, o)
		}
	}
}

func (o *outlet) shut() {
	l := o.link
	for _, dest := range o.routes {
		l.g.routes.Remove(dest, o)
		if l.g.mesh != nil && dest != l.name {
			l.g.exports.remove(dest, o)
		}
	}
	l.mu.Lock()
	o.closed = true
	lost := o.take(len(o.held))
	l.mu.Unlock()
	for _, p := range lost {
		l.g.metrics.dropped.WithLabelValues("left").Add(float64(p.count))
	}
	refund(lost)
}

// choosy reports whether o may take one of a sender's messages and leave the next.
func (o *outlet) choosy() bool { return o.selector != nil || o.group != "" }

// offer queues a notification like m for each of the contents, as far as the outlet
// has credit, and holds the rest. It returns how much of f's credit that ties up.
func (o *outlet) offer(m codec.Envelope, contents [][]byte, f *flow) (held int) {
	if o.far != nil {
		return o.far.peer.offer(o.id, &m, contents, f)
	}
	l := o.link
	o.address(&m)
	l.mu.Lock()
	defer l.mu.Unlock()
	paid, size := 0, 0
	for ; paid < len(contents) && o.credit > 0 && len(o.held) == 0; paid++ {
		o.credit -= int32(wire.LiveCost(len(contents[paid])))
		size += len(contents[paid])
	}
	if paid > 0 {
		l.append(size+paid*m.Overhead(), func(b []byte) []byte { return m.AppendEach(b, wire.KindNotify, contents[:paid]) })
	}
	for rest := contents[paid:]; len(rest) > 0; {
		p := parcel{flow: f}
		for p.count < len(rest) && p.cost < maxParcel {
			p.cost += wire.LiveCost(len(rest[p.count]))
			p.count++
		}
		if o.mayHold(&p) {
			p.frames = m.AppendEach(make([]byte, 0, p.cost+p.count*(m.Overhead()-wire.LiveCost(0))), wire.KindNotify, rest[:p.count])
			o.held = append(o.held, p)
			l.backlog += int32(p.cost)
			l.g.backlog.Add(int64(p.cost))
			held += p.cost
		}
		rest = rest[p.count:]
	}
	return held
}

// mayHold reports whether there is room for a parcel, and counts it as dropped if not.
func (o *outlet) mayHold(p *parcel) bool {
	l, g := o.link, o.link.g
	// What credit holds back may wait longer than what a topic pours in.
	own, all := g.settings.TotalBacklog/4, g.settings.TotalBacklog
	if p.flow == nil {
		own, all = g.settings.LinkBacklog, all/2
	}
	switch {
	case o.closed:
		g.metrics.dropped.WithLabelValues("left").Add(float64(p.count))
		return false
	case int(l.backlog) >= own || g.backlog.Load() >= int64(all):
		g.metrics.dropped.WithLabelValues("slow").Add(float64(p.count))
		return false
	}
	return true
}

func (o *outlet) address(m *codec.Envelope) {
	m.Subscription = o.id
	if string(m.To) == o.link.name {
		m.To = nil
	}
}

// grant adds the Agent's credit, and lets through what that pays for.
func (o *outlet) grant(credit uint64) {
	l := o.link
	l.mu.Lock()
	o.credit = min(o.credit+int32(min(credit, 8*maxCredit)), maxCredit)
	n := 0
	for ; n < len(o.held) && o.credit > 0; n++ {
		o.credit -= int32(o.held[n].cost)
		l.append(len(o.held[n].frames), func(b []byte) []byte { return append(b, o.held[n].frames...) })
	}
	sent := o.take(n)
	l.mu.Unlock()
	l.touch(l)
	refund(sent)
}

// take removes the first n parcels. The caller holds link.mu.
func (o *outlet) take(n int) []parcel {
	taken := o.held[:n:n]
	o.held = o.held[n:]
	if len(o.held) == 0 {
		o.held = nil
	}
	cost := 0
	for _, p := range taken {
		cost += p.cost
	}
	o.link.backlog -= int32(cost)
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
