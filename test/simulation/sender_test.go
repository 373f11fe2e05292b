package simulation

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/test/faults"
)

const (
	sendEvery    = 150 * time.Millisecond
	notifyEvery  = 400 * time.Millisecond
	requestEvery = time.Second
)

// A burst is many sends to one flow, with no pause between them.
type burst struct {
	flow        string
	count, size int
}

// A series is one process's sends to one flow.
type series struct {
	flow string
	sent int
	open atomic.Int64 // sends without an answer
	// dials is the process's count of connections at the last time that no send was open.
	dials int64
}

func (p *clientProcess) startSending() {
	p.workers.Go(p.sendAll)
	p.workers.Go(func() { p.repeat(notifyEvery, p.notify) })
	p.workers.Go(func() { p.repeat(requestEvery, p.request) })
}

// sendAll sends to the flows in turn. It makes the bursts too, so that each flow's numbers are sent in order.
func (p *clientProcess) sendAll() {
	byFlow := make(map[string]*series)
	for _, flow := range flows {
		byFlow[flow] = &series{flow: flow}
	}
	for turn := 0; ; turn++ {
		var next burst
		select {
		case <-p.ctx.Done():
			return
		case <-p.world.sending.Done():
			return
		case next = <-p.bursts:
		case <-time.After(between(p.random, 0, 2*sendEvery)):
			next = burst{flow: flows[turn%len(flows)], count: 1, size: p.random.IntN(200)}
			if p.random.IntN(10) == 0 {
				next.count = 3 // These are in flight together.
			}
			if p.random.IntN(200) == 0 {
				next.size = p.random.IntN(maxBody)
			}
		}
		for range next.count {
			p.send(byFlow[next.flow], next.size)
		}
	}
}

// send records the call, and its outcome whenever that comes.
func (p *clientProcess) send(s *series, size int) {
	if s.open.Add(1) == 1 {
		s.dials = p.host.dials.Load()
	}
	s.sent++
	r, flow, n, dials := p.world.recorder, s.flow, s.sent, s.dials
	e := faults.Event{What: faults.Called, Sender: p.id, Flow: flow, N: n, Places: placesOf(flow, n), Sent: time.Now()}
	r.record(e)
	to, m := flow, newMessage(typeSend, e, size)
	if flow == carTopics {
		to = strings.Replace(flow, "*", p.id, 1)
		m = newMessage(typeSend, e, max(size, 1)) // An empty body would clear the value.
		m.Group, m.Retain, e.Retained = to, true, true
	}
	receipt, err := p.agent.Send(p.ctx, to, m)
	p.check("send", err)
	p.workers.Go(func() {
		if err == nil {
			err = receipt.Wait(context.Background())
		}
		e.What = faults.Kept
		if err != nil {
			e.What = faults.Refused
			e.Certain = p.isCertain(err, dials)
			r.countRefusal(err)
		}
		s.open.Add(-1)
		r.record(e)
	})
}

// isCertain reports whether a send's error promises that the message was not stored. In a cluster no
// error does once the Agent has reconnected, because its earlier gateway may still hold a copy.
func (p *clientProcess) isCertain(err error, dialsBefore int64) bool {
	if p.ctx.Err() != nil || errors.Is(err, agent.ErrTimeout) {
		return false
	}
	return p.world.nats == nil || p.host.dials.Load() == dialsBefore
}

// repeat calls step with 1, 2, 3 and so on, for as long as the senders are to go on.
func (p *clientProcess) repeat(pause time.Duration, step func(n int)) {
	for n := 1; p.world.sending.Err() == nil && await.Sleep(p.ctx, pause); n++ {
		step(n)
	}
}

func (p *clientProcess) notify(n int) {
	m := newMessage(typeNotify, faults.Event{Sender: p.id, Flow: typeNotify, N: n}, 50)
	err := p.call("notify call", func() error { return p.agent.Notify(p.ctx, mailbox, m) })
	if !errors.Is(err, agent.ErrDisconnected) { // A fault may have taken the Agent offline.
		p.check("notify", err)
	}
}

// request expects its own message back. Any error is a fair answer while there are faults.
func (p *clientProcess) request(n int) {
	ctx, cancel := context.WithTimeout(p.ctx, 3*time.Second)
	defer cancel()
	reply, err := p.agent.Request(ctx, mailbox, newMessage(typeRequest, faults.Event{Sender: p.id, Flow: typeRequest, N: n}, 50))
	if err != nil {
		return
	}
	e := p.arrival(faults.Notified, "reply", reply)
	if e.Sender != p.id || e.N != n {
		p.check("trust a reply", errors.New("it answers another request"))
	}
	p.world.recorder.record(e)
}

// countRefusal notes which limit a send or a transaction has met.
func (r *recorder) countRefusal(err error) {
	switch {
	case errors.Is(err, agent.ErrQueueFull):
		r.count(sawQueueFull, 1)
	case errors.Is(err, agent.ErrDiskFull):
		r.count(sawDiskFull, 1)
	case errors.Is(err, agent.ErrBusy):
		r.count(sawBusy, 1)
	case errors.Is(err, agent.ErrRolledBack):
		r.count(sawRollback, 1)
	}
}
