package broker

import (
	"slices"
	"time"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A Remote is another gateway of the cluster. Here it is a link without a socket, and
// its subscriptions are outlets among the routes. So selectors, groups, turns, credit
// and requests work across gateways by the code that serves one.
//
// The sender's gateway checks grants and chooses the outlet. The Peer trusts both.
type Remote struct {
	link  *link
	named []*outlet // the one for all the names that it has links for

	// Those of the goroutine that calls Handle.
	follows map[uint64]*outlet
	run     meshpb.Run

	// Guarded by link.mu.
	loans    map[string]*loan
	lent     map[*flow]*loan
	lastLoan uint64
}

// far marks an outlet that stands in for a Peer's.
type far struct {
	peer   *Remote
	except string // the publisher that it leaves out
}

// AddRemote returns a Peer whose frames go to out. One goroutine makes all its calls.
func (g *Broker) AddRemote(out *stream.Writer) *Remote {
	l := &link{g: g, out: out, batch: new(batch), flows: make(map[string]*flow)}
	p := &Remote{link: l, named: []*outlet{&l.inbox}, follows: make(map[uint64]*outlet), loans: make(map[string]*loan), lent: make(map[*flow]*loan)}
	l.inbox = outlet{link: l, far: &far{peer: p}}
	g.exports.addPeer(l)
	return p
}

// Handle takes one of the Peer's frames. Flush must follow.
func (p *Remote) Handle(kind wire.Kind, payload []byte) error {
	switch kind {
	case meshpb.KindRun:
		return p.onRun(payload)
	case meshpb.KindFollow:
		return stream.Handle(payload, p.onFollow)
	case wire.KindCredit:
		return stream.Handle(payload, p.onCredit)
	case wire.KindRequest, wire.KindReply, wire.KindRelay:
		var m codec.Envelope
		if err := m.Parse(payload); err != nil {
			return err
		}
		switch kind {
		case wire.KindRequest:
			p.onRequest(&m)
		case wire.KindReply:
			p.onReply(&m)
		default:
			p.onRelay(&m)
		}
	}
	return nil
}

// Flush writes what Handle has queued. It fails if the Peer takes too little of what it is sent.
func (p *Remote) Flush() error {
	p.link.batch.flush()
	// A sender's window may be spread so thinly over gateways that none would ever owe enough.
	p.link.mu.Lock()
	p.link.payBack()
	p.link.mu.Unlock()
	if why := p.link.reason.Load(); why != nil {
		return why
	}
	return nil
}

// Close forgets the Peer's subscriptions, fails the requests that it had, and frees the credit.
func (p *Remote) Close(cause error) {
	l, left := p.link, wire.Fail(wire.Code_CODE_LEFT, "the other side's gateway was lost before the reply came: %v", cause)
	l.close(left)
	l.batch.flush()
	l.g.exports.removePeer(l)
	for _, o := range p.follows {
		l.g.routes.Remove(o.routes[0], o)
	}
	l.mu.Lock()
	loans := p.loans
	p.loans, p.lent = nil, nil
	l.mu.Unlock()
	for _, loan := range loans {
		loan.flow.refund(loan.cost)
	}
	l.failRequests(func(*request) bool { return true }, left)
}

func (p *Remote) onFollow(f *meshpb.Follow) error {
	routes := &p.link.g.routes
	if o := p.follows[f.Id]; o != nil {
		delete(p.follows, f.Id)
		routes.Remove(o.routes[0], o)
	}
	if f.To == "" {
		return nil
	}
	filter, failure := compile(f.Selector)
	if failure != nil { // only a later version would have taken it
		p.link.g.log.Warn("cannot serve another gateway's subscription; run one version on all", "to", f.To, "cause", failure.Text)
		return nil
	}
	o := &outlet{
		link: p.link, id: f.Id, routes: []string{f.To}, selector: filter, group: f.Group, durable: f.Durable,
		noLocal: f.Except != "", far: &far{p, f.Except},
	}
	p.follows[f.Id] = o
	routes.Add(f.To, o)
	return nil
}

// offer is outlet.offer for those that stand in for the Peer's.
func (p *Remote) offer(follow uint64, m *codec.Envelope, contents [][]byte, f *flow) (held int) {
	l, g := p.link, p.link.g
	run := meshpb.Run{Follow: follow, To: m.To, From: m.From, Extra: m.Extra, Contents: contents}
	for _, content := range contents {
		held += wire.LiveCost(len(content))
	}
	// What credit holds back may wait longer than what a topic pours in.
	limit := 2 * g.settings.LinkBacklog
	if f == nil {
		limit = g.settings.LinkBacklog / 2 // well below where requests are refused
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case p.loans == nil:
		g.metrics.dropped.WithLabelValues("left").Add(float64(len(contents)))
		return 0
	case l.out.Queued() > limit:
		g.metrics.dropped.WithLabelValues("slow").Add(float64(len(contents)))
		return 0
	case f != nil:
		run.Loan = p.lend(f, held)
	}
	l.append(held, run.Append)
	return held
}

func (p *Remote) onRun(payload []byte) error {
	l, run := p.link, &p.run
	if err := run.Parse(payload); err != nil {
		return err
	}
	defer clear(run.Contents)
	var f *flow
	cost, held := 0, 0
	if len(run.Loan) > 0 {
		for _, content := range run.Contents {
			cost += wire.LiveCost(len(content))
		}
		f = l.borrow(run.Loan, cost)
	}
	m := codec.Envelope{To: run.To, From: run.From, Extra: run.Extra}
	outlets := p.outlets(run.Follow, run.To)
	if len(run.Extra) == 0 && p.overtaken(run.From) {
		outlets = nil
	}
	for _, o := range outlets {
		if !o.leavesOut(m.From) {
			held += o.offer(m, run.Contents, f)
			l.touch(o.link)
		}
	}
	if len(outlets) == 0 {
		l.g.metrics.dropped.WithLabelValues("left").Add(float64(len(run.Contents)))
	}
	if held < cost {
		f.refund(cost - held)
	}
	return nil
}

// overtaken reports whether a sender has moved on to another gateway. What it
// sent through this Peer could then arrive after what it has sent since.
func (p *Remote) overtaken(sender []byte) bool {
	holder, linked := p.link.g.mesh.Locate(string(sender))
	return linked && holder != p
}

// outlets returns those of this gateway that the Peer has chosen.
func (p *Remote) outlets(follow uint64, to []byte) []*outlet {
	g := p.link.g
	if follow != 0 {
		return g.exports.outlets(follow)
	}
	outlets := g.routes.Peek(string(to))
	if i := slices.IndexFunc(outlets, func(o *outlet) bool { return o.link.name == string(to) }); i >= 0 {
		return outlets[i : i+1]
	}
	return nil
}

const maxPeerAsking = 1 << 20

func (p *Remote) onRequest(in *codec.Envelope) {
	l, now := p.link, time.Now()
	r := &request{caller: l, id: in.ID, since: now, ends: now.Add(time.Duration(in.Timeout) * time.Millisecond)}
	if l.asking.Add(1) > maxPeerAsking { // a caller that has left is not seen from here
		r.fail(wire.Fail(wire.Code_CODE_BUSY, "%d requests between two gateways are in flight; try again later", maxPeerAsking))
		return
	}
	m := passing{Envelope: codec.Envelope{To: in.To, From: in.From, Timeout: in.Timeout, Content: in.Content}}
	var o *outlet
	if outlets := p.outlets(in.Subscription, in.To); len(outlets) > 0 {
		o = outlets[0]
	} else if in.Subscription != 0 { // one of several has just left, and another may stand in
		o = l.g.pick(string(in.To), &m)
	}
	if failure := l.hand(r, string(in.To), o, &m); failure != nil {
		r.fail(failure)
	}
}

func (p *Remote) onReply(in *codec.Envelope) {
	if r := p.link.served(in.ID); r != nil {
		r.reply(in)
		p.link.touch(r.caller)
	}
}

// onRelay takes a datagram whose ID is 1 if its sender has a grant for the target.
func (p *Remote) onRelay(in *codec.Envelope) {
	p.link.relay(p.outlets(0, in.To), in.From, in, in.ID == 1)
}

// congested reports whether l is a Peer's and has no room for replies. Those to one
// caller must not overfill, and so end, what all share.
func (l *link) congested() bool {
	return l.inbox.far != nil && l.out.Queued() > 2*l.g.settings.LinkBacklog
}

// leavesOut reports whether o does not want what this sender publishes.
func (o *outlet) leavesOut(sender []byte) bool {
	if o.noLocal && o.far != nil {
		return string(sender) == o.far.except
	}
	return o.noLocal && string(sender) == o.link.name
}
