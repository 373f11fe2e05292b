// Package stomp lets STOMP 1.1 and 1.2 clients use the gateway, over TCP, TLS and
// WebSocket on one port. docs/stomp.md describes what they see.
//
// A session is a gateway.Adapter. It turns a client's frames into those that an Agent
// would send, and back, so grants, limits and promises are the link's own. It keeps
// within the link's credit by not reading, and grants credit as its line is written.
package stomp

import (
	"crypto/tls"
	"net"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/meter"
)

// A door holds what all connections of one listener share.
type door struct {
	settings    Settings
	tls         *tls.Config // nil without TLS
	connections *prometheus.GaugeVec
	expired     prometheus.Counter
}

// Entrance returns what a gateway needs to serve STOMP on the listener, which must give TCP connections.
func Entrance(listener net.Listener, settings Settings, secure *tls.Config, metrics prometheus.Registerer) broker.Entrance {
	set := meter.NewSet(metrics, "mooring_stomp_")
	d := &door{
		settings: settings, tls: secure,
		connections: set.Gauges("connections", "STOMP clients that are connected.", "transport", plain{}.label(), new(webSocket).label()),
		expired:     set.Counter("expired_total", "Messages that were dropped because they had expired when their SEND took effect."),
	}
	return broker.Entrance{Listener: listener, Handshake: d.handshake, Open: d.open}
}
