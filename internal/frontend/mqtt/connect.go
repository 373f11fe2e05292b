package mqtt

import (
	"cmp"
	"crypto/rand"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/auth"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/wire"
)

// terms are what the server has decided in place of what CONNECT asked for. A field is zero where it has agreed.
type terms struct {
	clientID          string
	expiry, keepAlive uint32 // in seconds
}

func (c *connection) onConnect(p packet.Packet) *packet.Error {
	connect, err := packet.ParseConnect(p)
	c.version = connect.Version
	if err != nil {
		return err
	}
	c.noDetail = connect.Properties.Number(packet.RequestProblemInfo, 1) == 0
	c.limits = newClientLimits(connect.Properties)
	claims, err := c.authenticate(&connect)
	if err != nil {
		return err
	}
	options, err := c.sessionOptions(&connect)
	b := c.server.broker
	if err == nil {
		var failure *wire.Failure
		c.session, failure = b.OpenResumable(c.conn, claims, options, c)
		err = errorOf(failure, packet.ImplementationSpecific)
	}
	if err != nil {
		b.RecordRefusal(claims.Name, err.Text)
		return err
	}
	c.parser.MaxSize = b.Settings().MaxBody + wire.MaxHeaders
	if options.IdleTimeout == 0 { // Nothing else would find that it has died.
		c.conn.SetKeepAlive(true)
	}
	return nil
}

func (c *connection) authenticate(connect *packet.Connect) (*wire.Claims, *packet.Error) {
	if method, asked := connect.Properties.Find(packet.AuthenticationMethod); asked {
		return nil, packet.Errorf(packet.BadAuthentication,
			"this server has no enhanced authentication, such as %.40q; give the token as the password", string(method.Bytes))
	}
	if _, given := connect.Properties.Find(packet.AuthenticationData); given {
		return nil, packet.Errorf(packet.ProtocolError, "CONNECT has authentication data without a method; leave it out")
	}
	given := auth.Credentials{User: connect.UserName, Password: string(connect.Password), Certificate: c.conn.Certificate()}
	claims, failure := c.server.broker.Auth().Authenticate(given)
	switch {
	case failure == nil:
		return claims, nil
	case failure.Code == wire.Code_CODE_BUSY:
		return nil, packet.Errorf(packet.ServerUnavailable, "%s", failure.Text)
	case given.Password == "" && len(given.Certificate) > 0:
		return nil, packet.Errorf(packet.NotAuthorized, "%s", failure.Text)
	}
	return nil, packet.Errorf(packet.BadUserNameOrPassword, "%s", failure.Text)
}

// sessionOptions returns the session that CONNECT asks for. It also sets the terms.
func (c *connection) sessionOptions(connect *packet.Connect) (options broker.ResumableOptions, err *packet.Error) {
	c.terms = new(terms)
	options.Resume = !connect.CleanStart
	options.Window = int(connect.Properties.Number(packet.ReceiveMaximum, math.MaxUint16))
	options.ClientID = connect.ClientID
	switch {
	case len(connect.ClientID) > name.MaxLen:
		return options, packet.Errorf(packet.ClientIDNotValid, "the client id has %d bytes, limit %d; choose a shorter one", len(connect.ClientID), name.MaxLen)
	case connect.ClientID == "" && c.version == packet.V311 && options.Resume:
		return options, packet.Errorf(packet.ClientIDNotValid, "a persistent session needs a client id; give one, or ask for a clean session")
	case connect.ClientID == "":
		options.ClientID = rand.Text()[:20]
		c.terms.clientID = options.ClientID
	}

	asked := connect.Properties.Number(packet.SessionExpiry, 0)
	if c.version == packet.V311 && options.Resume {
		asked = math.MaxUint32
	}
	options.Expiry = c.server.limitExpiry(asked)
	if granted := uint32(options.Expiry / time.Second); granted != asked {
		c.terms.expiry = granted
	}

	keepAlive := time.Duration(connect.KeepAlive) * time.Second
	if longest := c.server.settings.MaxKeepAlive.Truncate(time.Second); c.version == packet.V5 && longest != 0 && (keepAlive == 0 || keepAlive > longest) {
		keepAlive = longest
		c.terms.keepAlive = uint32(longest / time.Second)
	}
	options.IdleTimeout = keepAlive * 3 / 2

	if connect.Will != nil {
		options.Will, err = readWill(connect.Will, options.Expiry)
	}
	return options, err
}

// limitExpiry returns the expiry of a session whose client has asked for so many seconds.
func (s *server) limitExpiry(seconds uint32) time.Duration {
	return min(time.Duration(seconds)*time.Second, s.settings.SessionExpiry.Truncate(time.Second))
}

// readWill returns the will of a session with the given expiry. A will waits no longer than its session lasts.
func readWill(will *packet.Publish, expiry time.Duration) (*broker.Message, *packet.Error) {
	to, err := parseTopic(will.Topic)
	if err != nil {
		return nil, packet.Errorf(err.Reason, "the will: %s", err.Text)
	}
	content, err := readContent(will)
	if err != nil {
		return nil, packet.Errorf(err.Reason, "the will: %s", err.Text)
	}
	content.Qos = [...]wire.Qos{wire.Qos_QOS_AT_MOST_ONCE, wire.Qos_QOS_UNSPECIFIED, wire.Qos_QOS_EXACTLY_ONCE}[will.QoS]
	content.Delay = uint64(min(time.Duration(will.Properties.Number(packet.WillDelay, 0))*time.Second, expiry).Milliseconds())
	if content.Ttl != 0 { // MQTT counts it from when the will is sent.
		content.Ttl += content.Delay
	}
	return &broker.Message{To: to, Content: content}, nil
}

// Opened implements broker.ResumableHandler. It answers CONNECT.
func (c *connection) Opened(resumed bool) {
	properties := make(packet.Properties, 0, 64).
		AddNumber(packet.ReceiveMaximum, receiveMaximum).
		AddNumber(packet.TopicAliasMaximum, maxAliases).
		AddNumber(packet.MaximumPacketSize, uint32(c.parser.MaxSize))
	properties = addString(properties, packet.AssignedClientID, c.terms.clientID)
	if c.terms.expiry != 0 {
		properties = properties.AddNumber(packet.SessionExpiry, c.terms.expiry)
	}
	if c.terms.keepAlive != 0 {
		properties = properties.AddNumber(packet.ServerKeepAlive, c.terms.keepAlive)
	}
	c.conn.Write(0, func(b []byte) []byte { return packet.AppendConnack(b, c.version, resumed, packet.Success, properties) })
	c.terms = nil
	c.connected = true
	c.gauge().Inc()
}

func (c *connection) gauge() prometheus.Gauge {
	return c.server.connections.WithLabelValues(versionLabel(c.version))
}

// writeRefusal tells a client that has had no CONNACK why its connection ends, as far as its version allows.
// Since 3.1.1 has no room for a text, the log gets the cause too.
func (c *connection) writeRefusal(reason *wire.Failure) {
	code := cmp.Or(c.reason, packet.ServerUnavailable)
	if reason == errPlaintext { // Clients of every version understand this code, and none takes it for a wrong password.
		code = packet.UnsupportedVersion
	} else if c.reason == packet.Success && reason.Code != wire.Code_CODE_REFUSED && c.session == nil {
		return // It has hung up, or has never sent CONNECT.
	}
	s := c.server
	s.refused.WithLabelValues("connect").Inc()
	s.warnings.Do(func() { s.log.Warn("refused an MQTT client", "from", c.conn.RemoteAddr(), "cause", reason.Text) })

	violation := code == packet.MalformedPacket || code == packet.ProtocolError || code == packet.PacketTooLarge
	if c.version != packet.V5 && (violation || c.version == 0 && code != packet.UnsupportedVersion) {
		return // 3.1.1 has a server close the connection without an answer.
	}
	c.conn.WriteLast(func(b []byte) []byte {
		return packet.AppendConnack(b, c.version, false, code, c.reasonString(reason.Text, 0))
	})
}
