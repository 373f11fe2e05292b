package broker

import (
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxDatagram = 2 << 10
	// relayBacklog is where datagrams start to drop, which is what tells their sender to slow down.
	relayBacklog = 1 << 20
	maxCallers   = 4096
)

// onRelay passes a datagram between peers. The way back needs no grant.
func (l *link) onRelay(in *codec.Envelope) {
	to := string(in.To)
	l.mu.Lock()
	calledBy := l.callers[to]
	l.mu.Unlock()
	granted := token.MaySend(l.claims, to)
	if !granted && !calledBy || len(in.Content) > maxDatagram {
		l.g.metrics.dropped.WithLabelValues("forbidden").Inc()
		return
	}
	l.relay(l.g.outletsFor(to), l.stamp, in, granted)
}

// relay passes a datagram to the very link that it names, or to the Peer that has that.
func (l *link) relay(targets []*outlet, from []byte, in *codec.Envelope, granted bool) {
	if len(targets) == 0 || targets[0].id != 0 || targets[0].far == nil && targets[0].link.name != string(in.To) {
		l.g.metrics.dropped.WithLabelValues("nobody").Inc()
		return
	}
	target, out := targets[0].link, codec.Envelope{From: from, Content: in.Content}
	switch {
	case target.out.Queued() > relayBacklog:
		l.g.metrics.dropped.WithLabelValues("relay").Inc()
		return
	case targets[0].far != nil:
		out.To = in.To
		if granted {
			out.ID = 1
		}
	case granted:
		target.noteCaller(string(from))
	}
	target.queueLive(wire.KindRelay, &out)
	l.touch(target)
}

func (l *link) noteCaller(caller string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers == nil || len(l.callers) >= maxCallers { // live callers are noted again with their next datagram
		l.callers = make(map[string]bool)
	}
	l.callers[caller] = true
}
