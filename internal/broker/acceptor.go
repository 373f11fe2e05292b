package broker

import (
	"context"
	"net"
	"time"

	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/transport/socket"
)

// maxUnregistered bounds the connections that have yet to prove a token.
const maxUnregistered = 4096

// accept is the Acceptor. It returns when ctx ends, with the listener closed. Each
// connection that it gives to serve ends in release.
func (g *Broker) accept(ctx context.Context, listener net.Listener, serve func(net.Conn)) {
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()

	pace := rate.NewLimiter(rate.Limit(g.settings.AdmitRate), max(g.settings.AdmitRate/10, 1))
	warn := rate.Sometimes{Interval: time.Minute}
	turnAway := func(conn net.Conn, cause string) {
		conn.Close()
		g.metrics.refused.WithLabelValues("full").Inc()
		warn.Do(func() { g.log.Warn("turning links away", "cause", cause, "connections", g.connections.Load()) })
	}
	for pace.Wait(ctx) == nil {
		conn, err := listener.Accept()
		switch connections := g.connections.Load(); {
		case err != nil && ctx.Err() == nil: // out of descriptors or memory, which may pass
			warn.Do(func() { g.log.Warn("cannot accept links", "cause", err) })
			time.Sleep(50 * time.Millisecond)
		case err != nil:
		case connections >= int64(g.settings.MaxLinks):
			turnAway(conn, "it has all the links that it may; raise gateway.max-links, or add a gateway")
		case socket.Crowds(conn, socket.SpareForVisits):
			turnAway(conn, "it is short of descriptors; raise the limit on open files")
		case connections-g.registered.Load() >= maxUnregistered:
			turnAway(conn, "too many connections have yet to register; lower gateway.register-timeout or gateway.admit-rate")
		case g.queues.WaitingCalls() >= maxQueuesBacklog:
			turnAway(conn, "its store has been stalled while very many links came and went; see why /readyz fails")
		default:
			g.connections.Add(1)
			g.serving.Add(1)
			go serve(conn)
		}
	}
}
