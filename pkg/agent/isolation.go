package agent

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A gateway that is cut off from the rest of its cluster is isolated, and tells its Agents so. An
// Agent then probes the other gateways, and moves only to one that is not isolated too. If all are,
// it stays, since its gateway still carries non-persistent messages among its own Agents.

const (
	// The jittered wait before each round of probes doubles from minProbeWait to maxProbeWait.
	minProbeWait = time.Second
	maxProbeWait = 30 * time.Second
	// confirmWait separates the two probes that a gateway must pass. Gateways notice an outage
	// of the whole cluster, and its end, at slightly different times, which is no reason to move.
	confirmWait  = 2 * time.Second
	probeTimeout = 3 * time.Second
	// maxProbes bounds the gateways of one round, as a whole fleet may be probing.
	maxProbes = 3
)

// onPong handles a Pong, by which a gateway also reports that its isolation has begun or ended.
func (a *Agent) onPong(conn *connection, payload []byte) error {
	if len(payload) == 0 { // as nearly all are
		return nil
	}
	return stream.Apply(payload, func(pong *wire.Pong) {
		if pong.Isolated != nil {
			a.setIsolated(conn, *pong.Isolated)
		}
	})
}

// setIsolated starts or ends the search for a better gateway. Only the Reactor's goroutine calls it.
func (a *Agent) setIsolated(conn *connection, isolated bool) {
	switch searching := conn.stopSearch != nil; {
	case isolated && !searching:
		a.log.Warn("the gateway is cut off from its cluster; looking for another", "gateway", conn.address)
		ctx, cancel := context.WithCancel(a.ctx)
		var search sync.WaitGroup
		search.Go(func() { a.leaveForHealthyGateway(ctx, conn) })
		conn.stopSearch = func() {
			cancel()
			search.Wait()
		}
	case !isolated && searching:
		conn.stopSearch()
		conn.stopSearch = nil
	}
}

// leaveForHealthyGateway probes other gateways until ctx ends. When one passes, it closes the
// connection, and the Connector connects to that gateway next.
func (a *Agent) leaveForHealthyGateway(ctx context.Context, conn *connection) {
	for wait := minProbeWait; await.Sleep(ctx, wait/2+rand.N(wait)); wait = min(2*wait, maxProbeWait) {
		for _, address := range a.otherGateways(ctx, conn.address) {
			if a.probe(ctx, address) && await.Sleep(ctx, confirmWait) && a.probe(ctx, address) {
				conn.nextGateway = address
				conn.closeWithReason(wire.Fail(wire.Code_CODE_BYE, "it moved, as its gateway was cut off from the cluster"))
				return
			}
		}
	}
}

// otherGateways returns the gateways to probe in one round. It prefers a fresh list from the
// balancer, which leaves out isolated gateways. Any other list is shuffled, so that every gateway
// gets probed and the Agents spread over them.
func (a *Agent) otherGateways(ctx context.Context, current string) []string {
	var gateways []string
	if len(a.config.Gateways) == 0 {
		asking, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		gateways, _ = loginclient.Gateways(asking, a.config.Server) // after an error, the known gateways are used
	}
	if len(gateways) == 0 {
		a.mu.Lock()
		gateways = slices.Clone(a.gateways)
		a.mu.Unlock()
		rand.Shuffle(len(gateways), func(i, j int) { gateways[i], gateways[j] = gateways[j], gateways[i] })
	}
	gateways = slices.DeleteFunc(gateways, func(address string) bool { return address == current })
	return gateways[:min(len(gateways), maxProbes)]
}

// probe reports whether a gateway says that it is not isolated. One that is too old to
// know of probes refuses the Hello, and so does not pass.
func (a *Agent) probe(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	socket, err := a.openSocket(ctx, address)
	if err != nil {
		return false
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	var pong wire.Pong
	err = stream.Exchange(a.wrapTLS(socket), wire.KindHello, &wire.Hello{Version: wire.Version, Probe: true}, wire.KindPong, &pong)
	return err == nil && !pong.GetIsolated()
}
