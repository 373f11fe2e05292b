package stomp

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start returns a deployment with a STOMP listener. Its Admin is called "echo", and answers in capitals.
func start(t *testing.T, options ...testbed.Option) *testbed.Deployment {
	t.Parallel()
	d := testbed.New(t, func(c *server.Settings) {
		c.STOMP.Listen = "0"
		c.Queues.Redelivery = []time.Duration{time.Millisecond}
		// These are long, so that no test passes by waiting them out.
		c.Gateway.RegisterTimeout = rig.Timeout
		c.Queues.Grace = 2 * rig.Timeout
	})
	d.Apply(options...)
	d.AdminClaims = testbed.Admin("echo")
	d.AdminHandler = func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		return agent.Text(strings.ToUpper(m.Text())), nil
	}
	return d.Start()
}

// ask starts a request from the Admin, and returns a function that waits for its end.
func ask(d *testbed.Deployment, to string) func() (*agent.Message, error) {
	return d.StartRequest(d.Admin, to, agent.Text("ping"))
}

func authorityFile(d *testbed.Deployment) string {
	path := filepath.Join(d.TempDir(), "mooring.pem")
	d.Check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: rig.Must(d.Key.CACertificate()).Raw}), 0o600))
	return path
}

// A client writes frames as text, with | for a line's end.
type client struct {
	*testbed.Deployment
	conn   net.Conn
	parser frame.Parser
	buf    []byte
}

func dialWithoutTLS(d *testbed.Deployment) *client { return newClient(d, d.Dial("stomp")) }

func newClient(d *testbed.Deployment, conn net.Conn) *client {
	return &client{d, conn, frame.Parser{Version: frame.V12, MaxHead: 1 << 20, MaxBody: wire.MaxBody}, make([]byte, 64<<10)}
}

func dial(d *testbed.Deployment) *client {
	c := dialWithoutTLS(d)
	if d.Settings.STOMP.TLS {
		c.conn = tls.Client(c.conn, d.ClientTLS())
	}
	return c
}

func connect(d *testbed.Deployment, claims *wire.Claims) *client {
	d.Helper()
	c := dial(d)
	c.write("CONNECT|accept-version:1.1,1.2|passcode:%s||", d.Token(claims))
	c.expect("CONNECTED", "version:1.2")
	return c
}

// connectToPool connects with a token that has all ordinary grants.
func connectToPool(d *testbed.Deployment) *client {
	return connect(d, &wire.Claims{Name: "pool", Shared: true})
}

func text(format string, args ...any) []byte {
	return append(bytes.ReplaceAll(fmt.Appendf(nil, format, args...), []byte("|"), []byte("\n")), 0)
}

func (c *client) write(format string, args ...any) {
	c.Helper()
	_, err := c.conn.Write(text(format, args...))
	c.Check(err)
}

// do writes a frame, and waits for its receipt.
func (c *client) do(format string, args ...any) {
	c.Helper()
	c.write(strings.Replace(format, "|", "|receipt:done|", 1), args...)
	c.expect("RECEIPT", "receipt-id:done")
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

// expect returns the next frame, which must have this command and these headers.
func (c *client) expect(command string, headers ...string) *frame.Frame {
	c.Helper()
	f, err := c.next()
	c.Check(err)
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

// expectError expects an ERROR with this cause, and then the end.
func (c *client) expectError(cause string, headers ...string) *frame.Frame {
	c.Helper()
	f := c.expect("ERROR", headers...)
	if !strings.Contains(f.Get("message"), cause) {
		c.Fatalf("got the error %q, want %q", f.Get("message"), cause)
	}
	c.expectClosed()
	return f
}

func (c *client) expectClosed() {
	c.Helper()
	if f, err := c.next(); f != nil || os.IsTimeout(err) {
		c.Fatalf("got %v, %v; want the connection's end", f, err)
	}
	c.conn.Close()
}
