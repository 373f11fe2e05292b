package stomp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/auth"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

var errNoCommonVersion = badFrame("this server speaks STOMP 1.0, 1.1 and 1.2; name one in the header accept-version")

func (c *connection) onConnect(f *frame.Frame) *wire.Failure {
	offered := strings.Split(cmp.Or(strings.ReplaceAll(f.Get("accept-version"), " ", ""), string(frame.V10)), ",")
	spoken := []frame.Version{frame.V12, frame.V11, frame.V10}
	best := slices.IndexFunc(spoken, func(v frame.Version) bool { return slices.Contains(offered, string(v)) })
	if best < 0 {
		return errNoCommonVersion
	}
	version := spoken[best]
	if failure := c.heartBeats.agree(f.Get("heart-beat")); failure != nil {
		return failure
	}
	b := c.server.broker
	claims, failure := b.Auth().Authenticate(auth.Credentials{User: f.Get("login"), Password: f.Get("passcode"), Certificate: c.conn.Certificate()})
	if failure == auth.ErrNoCredentials {
		return wire.Fail(wire.Code_CODE_REFUSED, "CONNECT needs the header passcode; give the token that `mooring token` prints")
	}
	if failure != nil {
		return failure
	}
	options := broker.SessionOptions{ClientID: f.Get("client-id"), Reachable: c.writeConnected, Expired: c.server.expired.Inc}
	options.Will, failure = readWill(f)
	if failure != nil {
		return failure
	}
	c.session, failure = b.Open(c.conn, claims, options, c)
	if failure != nil {
		return failure
	}
	if c.heartBeats.in > 0 {
		// Its heart-beats show that it lives, and TCP's probes would cut a client that sleeps between them.
		c.conn.SetKeepAlive(false)
	}
	c.names = names{instance: c.session.InstanceName()}
	c.parser.Version = version
	c.parser.MaxHead = wire.MaxHeaders
	c.parser.MaxBody = b.Settings().MaxBody
	return nil
}

// writeConnected answers CONNECT, once every gateway can reach the client.
func (c *connection) writeConnected() {
	f := &frame.Frame{Command: "CONNECTED"}
	f.Add("version", string(c.parser.Version))
	f.Add("server", "Mooring")
	f.Add("session", c.session.Name())
	f.Add("heart-beat", fmt.Sprintf("%d,%d", c.heartBeats.out.Milliseconds(), c.heartBeats.in.Milliseconds()))
	c.conn.Write(0, func(b []byte) []byte { return f.Append(b, frame.Unagreed) })
	c.connected = true
	c.gauge().Inc()
}

func (c *connection) gauge() prometheus.Gauge {
	if c.conn.IsWebSocket() {
		return c.server.connections.WithLabelValues("websocket")
	}
	return c.server.connections.WithLabelValues("tcp")
}
