package testbed

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// Admin returns the claims of an administrator.
func Admin(name string) *wire.Claims { return &wire.Claims{Name: name, Admin: true} }

// Shared returns the claims of a token that many clients may use at once.
func Shared(name string) *wire.Claims { return &wire.Claims{Name: name, Shared: true} }

// Issue returns a new token.
func (d *Deployment) Issue(claims *wire.Claims) *token.Token {
	return rig.Must(d.Key.Issue(claims, time.Now()))
}

// Token returns the text of a new token.
func (d *Deployment) Token(claims *wire.Claims) string { return d.Issue(claims).Text() }

// An AgentOption changes an Agent's configuration.
type AgentOption = func(*agent.Config)

// Via makes an Agent connect through a proxy.
func Via(proxy *rig.Proxy) AgentOption { return At(proxy.Addr()) }

// At makes an Agent connect to the gateway with this address.
func At(gateway string) AgentOption {
	return func(c *agent.Config) { c.Gateways = []string{gateway} }
}

// Handling gives an Agent one handler for all types of message. With a nil handler it does nothing.
func Handling(handler agent.Handler) AgentOption {
	return func(c *agent.Config) {
		if handler != nil {
			c.Handlers = map[string]agent.Handler{"*": handler}
		}
	}
}

// Config returns the configuration of an Agent with a new token for the claims.
func (d *Deployment) Config(claims *wire.Claims, options ...AgentOption) agent.Config {
	return d.TokenConfig(d.Token(claims), options...)
}

// TokenConfig returns the configuration of an Agent that shows the given token, valid or not.
func (d *Deployment) TokenConfig(text string, options ...AgentOption) agent.Config {
	config := agent.Config{Server: d.Addr["balancer"], Token: text, NoTLS: !d.Settings.Gateway.TLS}
	if len(d.Gateways) > 0 {
		config.Gateways = []string{d.Gateways[int(d.agents.Add(1))%len(d.Gateways)]}
		config.NoLogin = true
	}
	for _, option := range options {
		option(&config)
	}
	return config
}

// Connect returns an Agent with the default grants. Its handler, unless nil, takes every type of message.
func (d *Deployment) Connect(name string, handler agent.Handler, options ...AgentOption) *agent.Agent {
	d.Helper()
	return d.ConnectAs(&wire.Claims{Name: name}, handler, options...)
}

// ConnectAs is Connect with claims of the caller's choice.
func (d *Deployment) ConnectAs(claims *wire.Claims, handler agent.Handler, options ...AgentOption) *agent.Agent {
	d.Helper()
	return d.ConnectWith(d.Config(claims, append([]AgentOption{Handling(handler)}, options...)...))
}

// ConnectToken returns an Agent that shows the given token.
func (d *Deployment) ConnectToken(text string, options ...AgentOption) *agent.Agent {
	d.Helper()
	return d.ConnectWith(d.TokenConfig(text, options...))
}

// ConnectWith returns an Agent with the given configuration. The Agent is closed when the test ends.
func (d *Deployment) ConnectWith(config agent.Config) *agent.Agent {
	d.Helper()
	a, err := agent.Connect(d.Ctx, config)
	d.Check(err)
	d.Cleanup(a.Close)
	return a
}

// Echo is a handler that answers each message with itself.
func Echo(_ context.Context, m *agent.Message) (*agent.Message, error) { return m, nil }

// Collect returns a handler that passes each message to the channel. The handler blocks until the test takes the message.
func Collect() (agent.Handler, <-chan *agent.Message) {
	messages := make(chan *agent.Message)
	return func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
		select {
		case messages <- m:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}, messages
}

// Dial opens a TCP connection to a listener, by its name in Addr.
func (d *Deployment) Dial(listener string) net.Conn {
	d.Helper()
	return d.DialAddress(d.Addr[listener])
}

// DialAddress opens a TCP connection that times out after rig.Timeout, and is closed when the test ends.
func (d *Deployment) DialAddress(address string) net.Conn {
	d.Helper()
	conn, err := net.Dial("tcp", address)
	d.Check(err)
	d.Cleanup(func() { conn.Close() })
	d.Check(conn.SetDeadline(time.Now().Add(rig.Timeout)))
	return conn
}

// DialTLS is DialAddress for a listener that speaks TLS. The handshake happens with the first read or write.
func (d *Deployment) DialTLS(address string) net.Conn {
	d.Helper()
	return tls.Client(d.DialAddress(address), d.ClientTLS())
}

// ClientTLS returns the TLS settings of a client that trusts the deployment's certificate authority, as
// browsers and STOMP clients must.
func (d *Deployment) ClientTLS() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AddCert(rig.Must(d.Key.CACertificate()))
	return config
}
