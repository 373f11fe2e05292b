// Package mqtt lets MQTT 3.1.1 and 5 clients use the gateway, over TCP, TLS and WebSocket on one
// port. docs/mqtt.md describes what they see.
//
// Each connection decodes its client's packets with package packet, and turns them into calls of a
// broker.ResumableSession. That keeps the subscriptions and the deliveries, and stores them in the queues.
// The connection keeps only what ends with it: topic aliases, the client's limits, and the order of its answers.
package mqtt

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/pkg/wire"
)

// Limits for one connection.
const (
	// maxConnect leaves room for the largest will and a token.
	maxConnect = 96 << 10
	// receiveMaximum is how many messages with QoS 1 or 2 a client may have unanswered. An MQTT 5 client is told so. Another is not read past it.
	receiveMaximum = 1024
	// maxAliases limits the topic aliases in each direction.
	maxAliases = 64
	// A client that has maxBacklog unwritten bytes is closed.
	maxBacklog = 128 << 20
)

// A server holds what all the connections of one listener share.
type server struct {
	broker   *broker.Broker
	settings Settings
	log      *slog.Logger
	warnings rate.Sometimes

	connections *prometheus.GaugeVec
	refused     *prometheus.CounterVec
	tooLarge    prometheus.Counter
}

// Listener returns the listener that serves MQTT on a socket. Without TLS, secure is nil.
func Listener(
	socket net.Listener, b *broker.Broker, settings Settings, secure *tls.Config, log *slog.Logger, metrics prometheus.Registerer,
) *transport.Listener {
	set := meter.NewSet(metrics, "mooring_mqtt_")
	s := &server{
		broker:      b,
		settings:    settings,
		log:         log,
		warnings:    rate.Sometimes{First: 10, Interval: 10 * time.Second},
		connections: set.Gauges("connections", "MQTT clients that are connected.", "version", versionLabel(packet.V311), versionLabel(packet.V5)),
		refused:     set.Counters("refused_total", "MQTT packets, or topic filters in them, that were refused.", "packet", "connect", "publish", "subscribe"),
		tooLarge:    set.Counter("too_large_total", "Messages that a client was not sent because they were over its maximum packet size."),
	}
	return &transport.Listener{
		Socket:           socket,
		TLS:              secure,
		PlaintextRefusal: errPlaintext,
		WebSocket:        &transport.WebSocketOptions{Subprotocols: []string{"mqtt"}, Origins: settings.Origins},
		WriteTimeout:     settings.Stall,
		StalledReason:    wire.Fail(wire.Code_CODE_SLOW, "it took no packet for %v; read the socket, or raise mqtt.stall", settings.Stall),
		MaxBacklog:       maxBacklog,
		BacklogRemedy:    "read sooner, or subscribe to less",
		Open:             s.open,
	}
}

var errPlaintext = wire.Fail(wire.Code_CODE_REFUSED,
	"this port speaks TLS; turn it on in the client, and replace a token that has crossed an open network in clear")

func versionLabel(version packet.Version) string {
	if version == packet.V5 {
		return "5"
	}
	return "3.1.1"
}

func (s *server) open(conn *transport.Conn, _ io.ReadWriter) transport.Handler {
	return &connection{server: s, conn: conn, parser: packet.Parser{MaxSize: maxConnect}}
}
