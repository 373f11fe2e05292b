package stomp

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/serverrig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var key = token.NewKey()

// A site is a running cluster, with an admin's Agent called echo that answers in capitals.
type site struct {
	*testing.T
	*agent.Agent
	ctx      context.Context
	settings server.Settings
	server   *server.Server
	address  string
	stop     func()
}

func newSite(t *testing.T, change func(*server.Settings)) *site {
	t.Parallel()
	s := &site{T: t, ctx: rig.Context(t), settings: serverrig.Settings(t, key)}
	c := &s.settings
	c.STOMP.Listen, c.Queues.Redelivery = "0", []time.Duration{time.Millisecond}
	c.Gateway.RegisterTimeout, c.Queues.Grace = rig.Patience, 2*rig.Patience // so that no test passes by waiting them out
	if change != nil {
		change(c)
	}
	s.start()
	return s
}

func (s *site) start() {
	s.server, s.stop = serverrig.Start(s, s.settings, nil)
	s.address = s.server.Addresses().STOMP.String()
	s.Agent = s.agent(&wire.Claims{Name: "echo", Admin: true}, func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		return agent.Text(strings.ToUpper(m.Text())), nil
	})
}

func (s *site) check(err error) {
	s.Helper()
	rig.Check(s, err)
}

func (s *site) token(claims *wire.Claims) string { return serverrig.Token(key, claims) }

func (s *site) agent(claims *wire.Claims, handler agent.Handler) *agent.Agent {
	bound := s.server.Addresses()
	a, err := agent.Connect(s.ctx, agent.Config{
		Server: bound.Balancer.String(), Gateways: []string{bound.Gateway.String()}, Token: s.token(claims), NoLogin: true,
		Handlers: map[string]agent.Handler{"*": handler},
	})
	s.check(err)
	s.Cleanup(a.Close)
	return a
}

// keep returns once the message is kept.
func (s *site) keep(to string, m *agent.Message) {
	s.Helper()
	receipt, err := s.Send(s.ctx, to, m)
	s.check(err)
	s.check(receipt.Wait(s.ctx))
}

// holds returns the bodies in a queue.
func (s *site) holds(queue string) (bodies []string) {
	for m, err := range s.Browse(s.ctx, queue, "") {
		s.check(err)
		bodies = append(bodies, m.Text())
	}
	return bodies
}

func (s *site) authority() *x509.Certificate {
	root, err := key.Authority()
	s.check(err)
	return root
}

func (s *site) authorityFile() string {
	path := filepath.Join(s.TempDir(), "mooring.pem")
	s.check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.authority().Raw}), 0o600))
	return path
}

func (s *site) trust() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AddCert(s.authority())
	return config
}

// A client writes frames as text, with | for a line's end.
type client struct {
	*site
	conn   net.Conn
	parser frame.Parser
	buf    []byte
}

func (s *site) dialClear() *client {
	conn, err := net.Dial("tcp", s.address)
	s.check(err)
	s.Cleanup(func() { conn.Close() })
	s.check(conn.SetDeadline(time.Now().Add(rig.Patience)))
	return s.over(conn)
}

func (s *site) over(conn net.Conn) *client {
	return &client{s, conn, frame.Parser{Version: frame.V12, MaxHead: 1 << 20, MaxBody: wire.MaxBody}, make([]byte, 64<<10)}
}

func (s *site) dial() *client {
	c := s.dialClear()
	if s.settings.STOMP.TLS {
		c.conn = tls.Client(c.conn, s.trust())
	}
	return c
}

func (s *site) connect(claims *wire.Claims) *client {
	s.Helper()
	c := s.dial()
	c.say("CONNECT|accept-version:1.1,1.2|passcode:%s||", s.token(claims))
	c.hear("CONNECTED", "version:1.2")
	return c
}

// anyone connects with a token that has all ordinary grants.
func (s *site) anyone() *client { return s.connect(&wire.Claims{Name: "pool", Shared: true}) }

func text(format string, args ...any) []byte {
	return append(bytes.ReplaceAll(fmt.Appendf(nil, format, args...), []byte("|"), []byte("\n")), 0)
}

func (c *client) say(format string, args ...any) {
	c.Helper()
	_, err := c.conn.Write(text(format, args...))
	c.check(err)
}

// do says a frame, and waits for its receipt.
func (c *client) do(format string, args ...any) {
	c.Helper()
	c.say(strings.Replace(format, "|", "|receipt:done|", 1), args...)
	c.hear("RECEIPT", "receipt-id:done")
}

func (c *client) next() (*frame.Frame, error) {
	for {
		if f, err := c.parser.Next(); f != nil || err != nil {
			return f, err
		}
		n, err := c.conn.Read(c.buf)
		c.parser.Feed(c.buf[:n])
		if n == 0 && err != nil {
			return nil, err
		}
	}
}

// hear returns the next frame, which must have this command and these headers.
func (c *client) hear(command string, headers ...string) *frame.Frame {
	c.Helper()
	f, err := c.next()
	c.check(err)
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ":"); f.Get(name) != value {
			c.Fatalf("got %s %q, want %s", f.Command, f.Headers, header)
		}
	}
	if f.Command != command {
		c.Fatalf("got %s %q, want %s", f.Command, f.Headers, command)
	}
	return f
}

// refused expects an ERROR with this cause, and then the end.
func (c *client) refused(cause string, headers ...string) *frame.Frame {
	c.Helper()
	f := c.hear("ERROR", headers...)
	if !strings.Contains(f.Get("message"), cause) {
		c.Fatalf("got the error %q, want %q", f.Get("message"), cause)
	}
	c.ended()
	return f
}

func (c *client) ended() {
	c.Helper()
	if f, err := c.next(); f != nil || os.IsTimeout(err) {
		c.Fatalf("got %v, %v; want the connection's end", f, err)
	}
	c.conn.Close()
}
