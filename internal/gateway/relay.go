package gateway

import (
	"github.com/mooring/mooring/internal/token"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxDatagram = 2 << 10
	// relayBacklog is where datagrams start to drop, which is what tells their sender to slow down.
	relayBacklog = 1 << 20
	maxCallers   = 4096
)

// onRelay passes a datagram between peers. The way back needs no grant.
func (l *link) onRelay(in *wire.Live) {
	to := string(in.To)
	l.mu.Lock()
	calledBy := l.callers[to]
	l.mu.Unlock()
	granted := token.MaySend(l.token.Claims, to)
	targets, _ := l.g.routes.Links(to)
	dropped := l.g.metrics.dropped
	switch {
	case !granted && !calledBy, len(in.Content) > maxDatagram:
		dropped.WithLabelValues("forbidden").Inc()
	case len(targets) == 0 || targets[0].link.name != to:
		dropped.WithLabelValues("nobody").Inc()
	case targets[0].link.out.Queued() > relayBacklog:
		dropped.WithLabelValues("relay").Inc()
	default:
		target := targets[0].link
		if granted {
			target.noteCaller(l.name)
		}
		target.queueLive(wire.KindRelay, &wire.Live{From: l.stamp, Content: in.Content})
		l.touch(target)
	}
}

func (l *link) noteCaller(caller string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers == nil || len(l.callers) >= maxCallers { // live callers are noted again with their next datagram
		l.callers = make(map[string]bool)
	}
	l.callers[caller] = true
}
