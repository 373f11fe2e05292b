package broker

import (
	"context"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

var timedOut = wire.Fail(wire.Code_CODE_TIMEOUT, "no reply came in time")

// monitor is the Monitor: all of the gateway's clockwork, so that no link needs a timer.
func (g *Broker) monitor(ctx context.Context) {
	tick := time.NewTicker(min(time.Second, g.settings.Ping/2))
	defer tick.Stop()
	began := time.Now()
	previous := began
	var links []*link // kept, so that an idle fleet makes no garbage
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		now, slow := time.Now(), 0
		isolated := g.isolated() != nil
		links = g.links.AppendAll(links[:0])
		for _, l := range links {
			l.tellIsolation(isolated)
			if l.inspect(now, now.Sub(began), now.Sub(previous)) {
				slow++
			}
		}
		previous = now
		clear(links)
		g.metrics.slow.Set(float64(slow))
		for _, l := range g.exports.links() {
			l.tidy(now)
		}
		g.budget.tidy()
		g.roll.Tick(now)
		g.alarms.ring(now)
	}
}

// inspect does a link's periodic work, and reports whether messages are waiting for it.
// The Monitor's last round was elapsed ago.
func (l *link) inspect(now time.Time, uptime, elapsed time.Duration) (slow bool) {
	settings := &l.g.settings
	if l.heard.Swap(false) {
		l.silentFor.Store(0)
		// The pings of an Agent on a slow line queue behind its data, and it must not take the wait for a dead gateway.
		if l.pinged.Swap(false) || l.pongDue == 0 {
			l.pongDue = uptime + settings.Ping*3/2
		} else if uptime > l.pongDue {
			l.pongDue = uptime + settings.Ping
			l.send(wire.KindPong, &wire.Pong{})
		}
	} else if time.Duration(l.silentFor.Add(int64(elapsed))) >= l.patience {
		l.close(wire.Fail(wire.Code_CODE_IDLE, "it sent nothing for %v", l.patience))
	}
	if why := l.checkStanding(now); why != nil {
		l.close(why)
	}
	return l.tidy(now)
}

// tidy is the part of that which a Peer's link needs too.
func (l *link) tidy(now time.Time) (slow bool) {
	l.failRequests(func(r *request) bool { return now.After(r.ends) || r.caller.reason.Load() != nil }, timedOut)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.payBack()
	return l.backlog > 0 || l.out.Queued() > relayBacklog
}
