package devices

import (
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
)

// listenerFor returns a listener that allows every id.
func listenerFor(protocol string, network device.Network) server.Listener {
	if network == device.HTTP {
		network = device.TCP
	}
	return server.Listener{Protocol: protocol, Network: string(network), Listen: "127.0.0.1:0", Allow: []string{"*"}}
}

// A socketTracker is a tracker of any maker, which the test drives over TCP or UDP.
type socketTracker struct {
	*testbed.Deployment
	simulator.Terminal
	conn   net.Conn
	unread []byte
}

// connectTracker returns a tracker that has logged in at a listener.
func connectTracker(d *testbed.Deployment, l server.Listener, id string) *socketTracker {
	d.Helper()
	terminal, err := simulator.NewTerminal(l.Protocol, device.Network(l.Network), id)
	d.Check(err)
	conn, err := net.Dial(l.Network, d.Addr[l.Name()])
	d.Check(err)
	d.Cleanup(func() { conn.Close() })
	d.Check(conn.SetDeadline(time.Now().Add(rig.Timeout)))
	t := &socketTracker{Deployment: d, Terminal: terminal, conn: conn}
	t.send(t.Hello())
	for {
		answer, online, err := t.Take(t.receive(), somewhere)
		d.Check(err)
		if online {
			return t
		}
		t.send(answer)
	}
}

func (t *socketTracker) send(b []byte) {
	t.Helper()
	_, err := t.conn.Write(b)
	t.Check(err)
}

// receive returns the gateway's next frame.
func (t *socketTracker) receive() device.Frame {
	t.Helper()
	for {
		if len(t.unread) > 0 {
			f, n, err := t.Split(t.unread)
			t.Check(err)
			if n > 0 {
				t.unread = t.unread[n:]
				return f
			}
		}
		buffer := make([]byte, 2048)
		n, err := t.conn.Read(buffer)
		t.Check(err)
		t.unread = append(t.unread, buffer[:n]...)
	}
}

// requestOK makes a tracker's HTTP request, which must be accepted.
func requestOK(d *testbed.Deployment, protocol, method, target, contentType, body string) {
	d.Helper()
	request, err := http.NewRequestWithContext(d.Ctx, method, "http://"+d.Addr[protocol]+target, strings.NewReader(body))
	d.Check(err)
	request.Close = true
	request.Header.Set("Content-Type", contentType)
	response, err := http.DefaultClient.Do(request)
	d.Check(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		d.Fatalf("%s %s: %s, %q, %v", target, body, response.Status, answer, err)
	}
}
