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

const (
	// sessionGatewaysTimeout is how long the Connector first waits for the login session to name
	// gateways. The session asks over TCP after 1 s without an answer over UDP.
	sessionGatewaysTimeout = 1200 * time.Millisecond
	// balancerTimeout bounds the Connector's own request to the balancer.
	balancerTimeout = 3 * time.Second
)

// reconnectWaits are the waits before each try to reconnect; the last repeats. Each is
// jittered, so that the Agents of a fleet do not all come back at once.
var reconnectWaits = []time.Duration{
	100 * time.Millisecond, 200 * time.Millisecond, 500 * time.Millisecond, time.Second, 2 * time.Second, 3 * time.Second,
}

// runConnector is the Connector. It connects to a gateway, serves the connection until that fails,
// waits, and starts again. It returns when the Agent ends, or a gateway refuses it for good.
func (a *Agent) runConnector() error {
	tries := retry.Timer{Waits: reconnectWaits}
	tries.Reset(time.Now(), 0)
	lastGateway := "" // the gateway of the last connection
	nextGateway := "" // the gateway that the Agent chose to move to, if any; see isolation.go
	for reconnecting := false; ; reconnecting = true {
		a.mu.Lock()
		err := a.await(a.ctx, "", func() bool { return !a.offline && !a.closing })
		a.mu.Unlock()
		if err != nil {
			return err
		}

		conn, err := a.connect(reconnecting, lastGateway, nextGateway)
		nextGateway = ""
		if err == nil {
			if lastGateway != "" && a.login != nil { // what broke the connection may have ended the login session too
				a.login.HeartbeatNow()
			}
			err = a.serve(conn)
			lastGateway, nextGateway = conn.address, conn.nextGateway
			tries.Reset(time.Now().Add(a.reconnectDelay(conn)), 0)
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return final.error
		}
		a.mu.Lock()
		switch {
		case a.closing || a.ctx.Err() != nil:
			a.connErr = ErrClosed
		case a.offline:
			a.connErr = errOffline
		default:
			a.connErr = err
			a.log.Warn("no connection to a gateway", "cause", err)
		}
		a.mu.Unlock()
		a.reportStatus()

		tries.Scale = 0.5 + rand.Float64()
		if await.Sleep(a.ctx, time.Until(tries.Next())) {
			tries.Try(time.Now())
		}
	}
}

// reconnectDelay returns a random part of the period over which a stopping gateway has asked its
// Agents to spread their return. An Agent that knows another gateway need not wait.
func (a *Agent) reconnectDelay(conn *connection) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if conn.reconnectSpread == 0 || len(a.gateways) > 1 {
		return 0
	}
	return rand.N(conn.reconnectSpread)
}

// connect tries each known gateway once, in the order that the servers gave, with two exceptions:
// nextGateway, which has just been probed, comes first, and lastGateway comes last, because
// trying it takes many seconds if it hangs.
func (a *Agent) connect(reconnecting bool, lastGateway, nextGateway string) (*connection, error) {
	if nextGateway != "" {
		conn, err := a.dial(nextGateway)
		if err == nil || isFinal(err) {
			return conn, err
		}
	}
	gateways, err := a.findGateways(reconnecting)
	if err != nil {
		return nil, balancerError{err}
	}
	if i := slices.Index(gateways, lastGateway); i >= 0 {
		gateways = slices.Concat(gateways[:i], gateways[i+1:], gateways[i:i+1])
	}
	for _, address := range gateways {
		a.noteDialing(address)
		var conn *connection
		if conn, err = a.dial(address); err == nil {
			return conn, nil
		}
		if isFinal(err) {
			break
		}
	}
	return nil, err
}

// A balancerError says why the Agent knows no gateway.
type balancerError struct{ error }

func (e balancerError) Unwrap() error { return e.error }

// noteDialing makes Status name the gateway that is being dialled, instead of the balancer, as the
// reason that there is no connection. A gateway whose port is blocked takes many seconds to fail,
// and the program may well give up before that.
func (a *Agent) noteDialing(address string) {
	a.mu.Lock()
	_, blamed := errors.AsType[balancerError](a.connErr)
	if blamed || a.connErr == nil {
		a.connErr = fmt.Errorf("gateway %s: no answer", address)
	}
	a.mu.Unlock()
	if blamed {
		a.reportStatus()
	}
}

// findGateways returns the gateways to try. Config.Gateways overrides all else. The first try uses
// the list that the login session has learned. Later tries, and a first try without such a list,
// ask the balancer over TCP.
func (a *Agent) findGateways(reconnecting bool) ([]string, error) {
	ctx, cancel := context.WithTimeout(a.ctx, sessionGatewaysTimeout)
	defer cancel()
	a.mu.Lock()
	if a.login != nil && !reconnecting {
		if a.connErr == nil {
			a.connErr = balancerError{fmt.Errorf("no answer from the balancer at %s", a.config.Server)}
		}
		_ = a.await(ctx, "", func() bool { return len(a.gateways) > 0 })
	}
	known := a.gateways
	a.mu.Unlock()
	if len(a.config.Gateways) > 0 || (len(known) > 0 && !reconnecting) {
		return known, nil
	}

	ctx, cancel = context.WithTimeout(a.ctx, balancerTimeout)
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

// learnGateways records the gateways that a server has named, unless Config.Gateways fixes them.
func (a *Agent) learnGateways(gateways []string) {
	if len(gateways) > 0 && len(a.config.Gateways) == 0 {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.gateways = gateways
		a.wake()
	}
}

// serve makes conn the Agent's connection, restores the Agent's state at the gateway, and runs the
// Reactor until the connection ends. It then fails the requests that were waiting for a reply.
func (a *Agent) serve(conn *connection) error {
	a.mu.Lock()
	a.conn = conn
	a.connErr = nil
	a.maxBody = int(conn.welcome.MaxBody)
	a.model = conn.welcome.Model
	a.noRegistry = !conn.welcome.Registry
	a.stats.Connections++
	// Unanswered calls are resent first. Messages thus stay ahead of newer ones, and
	// acknowledgements arrive before the gateway decides what to deliver again.
	a.calls.resend(conn)
	for _, id := range slices.Sorted(maps.Keys(a.subs)) {
		a.subs[id].subscribe(conn)
	}
	a.inbox.grant()
	if a.path.udpBlocked {
		conn.send(wire.KindBlocked, &wire.Blocked{})
	}
	if a.offline || a.closing {
		conn.closeWithReason(wire.Fail(wire.Code_CODE_BYE, "the application went offline"))
	}
	a.wake()
	a.mu.Unlock()
	a.reportStatus()

	stopRenewing := a.startRenewing(conn)
	defer stopRenewing()
	a.setIsolated(conn, conn.welcome.Isolated)
	err := conn.receive(a.ctx, a.reactor(conn))
	a.setIsolated(conn, false)
	if conn.nextGateway != "" && !isFinal(err) {
		err = fmt.Errorf("it is cut off from its cluster, so the Agent is moving to %s", conn.nextGateway)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.conn = nil
	for _, result := range conn.requests {
		result <- requestResult{
			err: fmt.Errorf("%w: it was lost before the reply came, so the request may have been handled", ErrDisconnected),
		}
	}
	a.calls.connectionLost()
	a.wake()
	return fmt.Errorf("gateway %s: %w", conn.address, err)
}
