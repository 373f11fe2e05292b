// Package openwire lets the JMS clients of ActiveMQ Classic use the gateway. docs/java.md describes what they see.
//
// Each connection parses its client's commands with package command, translates messages and names
// with package jms, and calls a broker.Session. A client is not read while its session is not writable.
//
//	connection.go, keepalive.go   the loop, and the answers to commands
//	login.go, anonymous.go        the greeting, the login and the logout
//	send.go, transaction.go       producers and their messages
//	consume.go, dispatch.go       consumers and their messages
//	pull.go, ack.go               what consumers ask for, and what they acknowledge
//	temporary.go                  temporary destinations, and the advisories about them
//	exception.go                  the Java class of each failure
//
// # Failover
//
// A client with a failover: URL reconnects by itself, to any gateway. It then repeats its login, its consumers,
// its open transactions and its unanswered commands, all under their old ids. Those ids lead to the same
// instance, consumers and series of messages in the broker. So no gateway needs to know what another has seen.
package openwire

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
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/pkg/wire"
)

// Limits for one connection.
const (
	maxAnonymousFrame   = 16 << 10
	maxAnonymousBacklog = 16 << 10 // unwritten bytes for a client that has never logged in
	maxID               = 1024     // bytes in a client id or a connection's id
	maxProducers        = 16384
	maxTransactions     = 4096 // that are open
	// A client that has maxBacklog unwritten bytes is closed.
	maxBacklog = 128 << 20
)

// A client cannot read these before the two sides have greeted each other, so the gateway also logs them.
var (
	errNeedsTLS = wire.Fail(wire.Code_CODE_REFUSED, "the client does not speak TLS; give it an ssl: URL, or set openwire.tls to false")
	errLacksTLS = wire.Fail(wire.Code_CODE_REFUSED, "the client speaks TLS, and openwire.tls is off; give it a tcp: URL, or turn that on")
)

// A server holds what all the connections of one listener share.
type server struct {
	broker    *broker.Broker
	anonymous anonymousList
	log       *slog.Logger
	warnings  rate.Sometimes

	connections prometheus.Gauge
	expired     prometheus.Counter
}

// Listener returns the listener that serves OpenWire on a socket. Without TLS, secure is nil.
func Listener(socket net.Listener, b *broker.Broker, secure *tls.Config, log *slog.Logger, metrics prometheus.Registerer) *transport.Listener {
	set := meter.NewSet(metrics, "mooring_openwire_")
	s := &server{
		broker:      b,
		log:         log,
		warnings:    rate.Sometimes{Interval: 10 * time.Second},
		connections: set.Gauge("connections", "OpenWire clients that are logged in."),
		expired:     set.Counter("expired_total", "Messages that were dropped because they had expired when their send took effect."),
	}
	return &transport.Listener{
		Socket:           socket,
		TLS:              secure,
		PlaintextRefusal: errNeedsTLS,
		MaxBacklog:       maxBacklog,
		BacklogRemedy:    "lower its prefetch",
		Open:             s.open,
	}
}

func (s *server) open(conn *transport.Conn, _ io.ReadWriter) transport.Handler {
	return &connection{server: s, conn: conn, parser: command.Parser{MaxFrame: maxAnonymousFrame}}
}
