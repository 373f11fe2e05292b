package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A run is notifications that follow one another in a read, from one sender to one
// subscription. They share a lock, a task of the pool and the return of their credit.
type run struct {
	to, from     []byte
	subscription uint64
	contents     [][]byte // in the Reactor's buffer
	size         int
}

func (a *Agent) extendRun(l *link, in *codec.Envelope) {
	r := &l.run
	if len(r.contents) == 0 || in.Subscription != r.subscription || !bytes.Equal(in.From, r.from) || !bytes.Equal(in.To, r.to) {
		a.endRun(l)
		r.to, r.from, r.subscription = in.To, in.From, in.Subscription
	}
	r.contents, r.size = append(r.contents, in.Content), r.size+len(in.Content)
}

// endRun hands on the run, if there is one.
func (a *Agent) endRun(l *link) {
	r := &l.run
	if len(r.contents) == 0 {
		return
	}
	from, to := string(r.from), cmp.Or(string(r.to), a.name)
	a.mu.Lock()
	s := a.subscription(r.subscription)
	handled := s != nil && s.options.Handler != nil
	if handled {
		s.offerRun(r, decoder{from: from, to: to})
	}
	a.mu.Unlock()
	for i := 0; i < len(r.contents) && !handled; i++ {
		a.onMessage(l, wire.KindNotify, &wire.Envelope{To: to, From: from, Subscription: r.subscription, Content: r.contents[i]})
	}
	clear(r.contents)
	*r = run{contents: r.contents[:0]}
}

// A bundle is a run that waits for its handler. Each message is decoded only when
// its turn comes, so it is made, used and dropped within the processor's cache.
type bundle struct {
	delivery // that of all its messages
	decoder
	buf  []byte // borrowed; each content follows its length
	read int
	owed int // the credit of those handled
}

func (s *Subscription) offerRun(r *run, d decoder) {
	if s.agent.config.ReuseMessages {
		d.spare = new(Message)
	}
	b := &bundle{delivery: delivery{sub: s, kind: wire.KindNotify}, decoder: d, buf: stream.Borrow(r.size + 4*len(r.contents))}
	for _, content := range r.contents {
		b.buf = append(binary.LittleEndian.AppendUint32(b.buf, uint32(len(content))), content...)
	}
	s.live.spend(r.size + len(r.contents)*wire.LiveCost(0))
	s.handling++
	s.agent.pool.submit(s.lane(d.from), b.handleNext)
}

// handleNext is the bundle's task.
func (b *bundle) handleNext(ctx context.Context) (done bool) {
	s, a := b.sub, b.sub.agent
	size := int(binary.LittleEndian.Uint32(b.buf[b.read:]))
	content := b.buf[b.read+4:][:size]
	if m, err := b.decode(content); err != nil { // one sender's rubbish must not cost this Agent its link
		a.log.Warn("dropped a message", "cause", err)
	} else {
		m.delivery = &b.delivery
		_, _ = a.invoke(ctx, s.options.Handler, m) // nobody waits for the outcome
	}
	b.read, b.owed = b.read+4+size, b.owed+wire.LiveCost(size)
	if b.read < len(b.buf) {
		return false
	}
	stream.GiveBack(b.buf)
	b.buf, b.last = nil, codec.Content{}
	a.mu.Lock()
	defer a.mu.Unlock()
	s.live.used -= b.owed
	s.grant()
	s.handled()
	return true
}
