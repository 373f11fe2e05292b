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

// A gateway that is cut off from its cluster says so. Its Agent then probes the other gateways,
// and gives up the link only for one that is not isolated too. When all are, it stays, since
// the link still carries live messages among the Agents of that gateway.

const (
	// The waits before each round of probes double between these, and are jittered.
	firstProbeWait, lastProbeWait = time.Second, 30 * time.Second
	// confirmWait separates the two probes that a gateway must pass. Gateways notice an outage
	// of the whole cluster, and its end, at slightly different times, which is no reason to move.
	confirmWait  = 2 * time.Second
	probeTimeout = 3 * time.Second
	// maxProbes bounds the gateways of one round, as a whole fleet may be probing.
	maxProbes = 3
)

func (a *Agent) onPong(l *link, payload []byte) error {
	if len(payload) == 0 { // as nearly all are
		return nil
	}
	return stream.Heed(payload, func(pong *wire.Pong) {
		if pong.Isolated != nil {
			a.setIsolated(l, *pong.Isolated)
		}
	})
}

// setIsolated starts the search for a better gateway than l's, or ends it. Only the Reactor calls it.
func (a *Agent) setIsolated(l *link, isolated bool) {
	switch searching := l.stopSearch != nil; {
	case isolated && !searching:
		a.log.Warn("the gateway is cut off from its cluster; looking for another", "gateway", l.address)
		ctx, cancel := context.WithCancel(a.ctx)
		var search sync.WaitGroup
		search.Go(func() { a.leaveForHealthyGateway(ctx, l) })
		l.stopSearch = func() {
			cancel()
			search.Wait()
		}
	case !isolated && searching:
		l.stopSearch()
		l.stopSearch = nil
	}
}

// leaveForHealthyGateway hangs up l once it has found a successor, unless ctx ends first.
func (a *Agent) leaveForHealthyGateway(ctx context.Context, l *link) {
	for wait := firstProbeWait; await.Sleep(ctx, wait/2+rand.N(wait)); wait = min(2*wait, lastProbeWait) {
		for _, address := range a.otherGateways(ctx, l.address) {
			if a.probe(ctx, address) && await.Sleep(ctx, confirmWait) && a.probe(ctx, address) {
				l.successor = address
				l.hangUp(wire.Fail(wire.Code_CODE_BYE, "it moved, as its gateway was cut off from the cluster"))
				return
			}
		}
	}
}

// otherGateways returns those to probe in one round. The balancer's present list is the best,
// since it leaves out isolated gateways. Any other is shuffled, so that all get their turn
// and the Agents spread over them.
func (a *Agent) otherGateways(ctx context.Context, current string) []string {
	var gateways []string
	if len(a.config.Gateways) == 0 {
		asking, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		gateways, _ = loginclient.Gateways(asking, a.config.Server) // the known ones stand in after an error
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
	err = stream.Exchange(a.secure(socket), wire.KindHello, &wire.Hello{Version: wire.Version, Probe: true}, wire.KindPong, &pong)
	return err == nil && !pong.GetIsolated()
}
