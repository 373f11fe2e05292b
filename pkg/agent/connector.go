package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/retry"
	"github.com/mooring/mooring/pkg/wire"
)

// reconnectWaits come before each try after a link is lost; the last repeats.
// Each is jittered, so that a fleet does not come back in step.
var reconnectWaits = []time.Duration{
	100 * time.Millisecond, 200 * time.Millisecond, 500 * time.Millisecond, time.Second, 2 * time.Second, 3 * time.Second,
}

// keepLinked is the Connector: it keeps a link up until the Agent ends or is turned away for good.
func (a *Agent) keepLinked() error {
	tries := retry.Timer{Waits: reconnectWaits}
	tries.Reset(time.Now(), 0)
	lost := ""      // the gateway of the last link
	successor := "" // the one that the Agent left it for, if any
	for again := false; ; again = true {
		a.mu.Lock()
		err := a.await(a.ctx, "", func() bool { return !a.offline && !a.leaving })
		a.mu.Unlock()
		if err != nil {
			return err
		}

		l, err := a.connect(again, lost, successor)
		successor = ""
		if err == nil {
			if lost != "" && a.uplink != nil { // a sleep or a new network may have ended the session too
				a.uplink.Beat()
			}
			err = a.serve(l)
			lost, successor = l.address, l.successor
			tries.Reset(time.Now().Add(a.turnToReturn(l)), 0)
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return final.error
		}
		a.mu.Lock()
		switch {
		case a.leaving || a.ctx.Err() != nil:
			a.linkErr = ErrClosed
		case a.offline:
			a.linkErr = errOffline
		default:
			a.linkErr = err
			a.log.Warn("no link to a gateway", "cause", err)
		}
		a.mu.Unlock()
		a.report()

		tries.Scale = 0.5 + rand.Float64()
		if await.Sleep(a.ctx, time.Until(tries.Next())) {
			tries.Try(time.Now())
		}
	}
}

// turnToReturn returns how long to wait after l has closed. With another gateway to go to, there is no need.
func (a *Agent) turnToReturn(l *link) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if l.spread == 0 || len(a.gateways) > 1 {
		return 0
	}
	return rand.N(l.spread)
}

// connect tries each known gateway once, in the order that the servers gave. The one
// that was lost comes last: if it hangs, trying it takes many seconds. A successor, which
// has just been probed, comes before all others.
func (a *Agent) connect(again bool, lost, successor string) (*link, error) {
	if successor != "" {
		l, err := a.dial(successor)
		if _, final := errors.AsType[finalError](err); err == nil || final {
			return l, err
		}
	}
	gateways, err := a.findGateways(again)
	if err != nil {
		return nil, balancerError{err}
	}
	if i := slices.Index(gateways, lost); i >= 0 {
		gateways = slices.Concat(gateways[:i], gateways[i+1:], gateways[i:i+1])
	}
	for _, address := range gateways {
		a.awaitingGateway(address)
		var l *link
		if l, err = a.dial(address); err == nil {
			return l, nil
		}
		if _, final := errors.AsType[finalError](err); final {
			break
		}
	}
	return nil, err
}

// A balancerError says why the Agent knows no gateway.
type balancerError struct{ error }

func (e balancerError) Unwrap() error { return e.error }

// awaitingGateway stops blaming the balancer for the missing link. A gateway whose port is
// blocked takes many seconds to fail, and the program may well give up before that.
func (a *Agent) awaitingGateway(address string) {
	a.mu.Lock()
	_, blamed := errors.AsType[balancerError](a.linkErr)
	if blamed || a.linkErr == nil {
		a.linkErr = fmt.Errorf("gateway %s: no answer", address)
	}
	a.mu.Unlock()
	if blamed {
		a.report()
	}
}

// findGateways prefers what the login session has learnt. It asks the balancer
// itself if that is nothing, or has just failed.
func (a *Agent) findGateways(again bool) ([]string, error) {
	ctx, cancel := context.WithTimeout(a.ctx, 1200*time.Millisecond) // the session turns to TCP after 1 s
	defer cancel()
	a.mu.Lock()
	if a.uplink != nil && !again {
		if a.linkErr == nil {
			a.linkErr = balancerError{fmt.Errorf("no answer from the balancer at %s", a.config.Server)}
		}
		_ = a.await(ctx, "", func() bool { return len(a.gateways) > 0 })
	}
	known := a.gateways
	a.mu.Unlock()
	if len(a.config.Gateways) > 0 || len(known) > 0 && !again {
		return known, nil
	}

	ctx, cancel = context.WithTimeout(a.ctx, 3*time.Second)
	defer cancel()
	fresh, err := loginclient.Gateways(ctx, a.config.Server)
	a.learnGateways(fresh)
	switch {
	case len(fresh) > 0:
		return fresh, nil
	case len(known) > 0:
		return known, nil // a gateway can outlive the balancer
	case err == nil:
		err = fmt.Errorf("the balancer at %s knows no gateway; start one", a.config.Server)
	}
	return nil, err
}

func (a *Agent) learnGateways(gateways []string) {
	if len(gateways) > 0 && len(a.config.Gateways) == 0 {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.gateways = gateways
		a.wake()
	}
}

// serve puts the Agent on a new link, and returns when that ends.
func (a *Agent) serve(l *link) error {
	a.mu.Lock()
	a.link, a.linkErr, a.maxBody = l, nil, int(l.welcome.MaxBody)
	// Resends go first: they keep their place before newer messages, and
	// acknowledgements arrive before the gateway considers what to deliver.
	a.calls.resend(l)
	for _, id := range slices.Sorted(maps.Keys(a.subs)) {
		a.subs[id].subscribe(l)
	}
	a.inbox.grant()
	if a.path.blocked {
		l.send(wire.KindBlocked, &wire.Blocked{})
	}
	if a.offline || a.leaving {
		l.hangUp(wire.Fail(wire.Code_CODE_BYE, "the application went offline"))
	}
	a.wake()
	a.mu.Unlock()
	a.report()

	defer a.startRenewing(l)()
	a.setIsolated(l, l.welcome.Isolated)
	err := l.receive(a.ctx, a.reactor(l))
	a.setIsolated(l, false)
	if _, final := errors.AsType[finalError](err); l.successor != "" && !final {
		err = fmt.Errorf("it is cut off from its cluster, so the Agent is moving to %s", l.successor)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.link = nil
	for _, reply := range l.requests {
		reply <- outcome{err: fmt.Errorf("%w: it was lost before the reply came, so the request may have been handled", ErrDisconnected)}
	}
	a.calls.linkLost()
	a.wake()
	return fmt.Errorf("gateway %s: %w", l.address, err)
}
