// Package stomp lets STOMP 1.0 to 1.2 clients use the gateway, over TCP, TLS and WebSocket on one
// port. docs/stomp.md describes what they see.
//
// Each connection parses its client's frames, and turns them into calls of a broker.Session. STOMP
// has no credit of its own, so a client is simply not read while its session is not writable.
package stomp

import (
	"crypto/tls"
	"io"
	"net"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/pkg/wire"
)

// Limits for one connection.
const (
	maxConnectHead  = 8 << 10
	maxID           = 256 // bytes in the name of a subscription, a transaction or a receipt
	maxDestinations = 256 // in one header
	// A client that has maxBacklog unwritten bytes is closed.
	maxBacklog = 128 << 20
	// A client that has maxAnswerBacklog unwritten bytes of receipts and replies is not read. Other frames do not
	// count, since a client with one thread reads nothing until its own frame is taken, and both sides would wait for ever.
	maxAnswerBacklog = 32 << 20
)

// A server holds what all the connections of one listener share.
type server struct {
	broker      *broker.Broker
	connections *prometheus.GaugeVec
	expired     prometheus.Counter
}

// Listener returns the listener that serves STOMP on a socket. Without TLS, secure is nil.
func Listener(socket net.Listener, b *broker.Broker, settings Settings, secure *tls.Config, metrics prometheus.Registerer) *transport.Listener {
	set := meter.NewSet(metrics, "mooring_stomp_")
	s := &server{
		broker:      b,
		connections: set.Gauges("connections", "STOMP clients that are connected.", "transport", "tcp", "websocket"),
		expired:     set.Counter("expired_total", "Messages that were dropped because they had expired when their SEND took effect."),
	}
	return &transport.Listener{
		Socket: socket,
		TLS:    secure,
		PlaintextRefusal: wire.Fail(wire.Code_CODE_REFUSED,
			"this port speaks TLS; turn it on in the client, and replace a token that has crossed an open network in clear"),
		WebSocket:     &transport.WebSocketOptions{Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}, Origins: settings.Origins, Text: true},
		KeepAlive:     true, // A client that promises no heart-beats may be silent for good.
		WriteTimeout:  settings.Stall,
		StalledReason: wire.Fail(wire.Code_CODE_SLOW, "it took no frame for %v; read the socket, or raise stomp.stall", settings.Stall),
		MaxBacklog:    maxBacklog,
		BacklogRemedy: "lower activemq.prefetchSize",
		Open:          s.open,
	}
}

func (s *server) open(conn *transport.Conn, _ io.ReadWriter) transport.Handler {
	return &connection{server: s, conn: conn, parser: frame.Parser{MaxHead: maxConnectHead}}
}
