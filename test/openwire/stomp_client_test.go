package openwire

import (
	"fmt"
	"net"
	"strings"

	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/wire"
)

// A stompClient is just enough of a STOMP client to exchange messages with Java.
type stompClient struct {
	d      *testbed.Deployment
	conn   net.Conn
	parser frame.Parser
}

// connectSTOMP logs in over TLS, with a shared token that has the name "stomp".
func connectSTOMP(d *testbed.Deployment) *stompClient {
	d.Helper()
	c := &stompClient{
		d:      d,
		conn:   d.DialTLS(d.Addr["stomp"]),
		parser: frame.Parser{Version: frame.V12, MaxHead: wire.MaxHeaders, MaxBody: wire.MaxBody},
	}
	c.write("CONNECT", "", "accept-version:1.2", "passcode:"+d.Token(testbed.Shared("stomp")))
	c.expect("CONNECTED")
	return c
}

func (c *stompClient) write(command, body string, headers ...string) {
	c.d.Helper()
	_, err := fmt.Fprintf(c.conn, "%s\n%s\n\n%s\x00", command, strings.Join(headers, "\n"), body)
	c.d.Check(err)
}

func (c *stompClient) subscribe(destination string) {
	c.d.Helper()
	c.write("SUBSCRIBE", "", "id:"+destination, "destination:"+destination, "receipt:subscribed")
	c.expect("RECEIPT")
}

// send does not wait for a receipt, which a reply could overtake.
func (c *stompClient) send(destination, body string, headers ...string) {
	c.d.Helper()
	c.write("SEND", body, append(headers, "destination:"+stompEscaped(destination))...)
}

// stompEscaped returns a header's value as it is written in a frame. Java's ids have colons.
func stompEscaped(value string) string { return strings.ReplaceAll(value, ":", `\c`) }

// expect returns the next frame, which must have the command and the headers.
func (c *stompClient) expect(command string, headers ...string) *frame.Frame {
	c.d.Helper()
	f := c.next()
	if f.Command != command {
		c.d.Fatalf("got %s %q, want %s", f.Command, f.Headers, command)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		if f.Get(name) != value {
			c.d.Errorf("got the headers %q, want %q among them", f.Headers, header)
		}
	}
	return f
}

func (c *stompClient) next() *frame.Frame {
	c.d.Helper()
	for {
		f, err := c.parser.Next()
		c.d.Check(err)
		if f != nil {
			return f
		}
		buf := make([]byte, 4096)
		n, err := c.conn.Read(buf)
		c.d.Check(err)
		c.parser.Feed(buf[:n])
	}
}
