package costs

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
)

func dialWebSocket(d *testbed.Deployment, address string) net.Conn {
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: d.ClientTLS()}}
	ws, _, err := websocket.Dial(d.Ctx, "wss://"+address, &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // Dial closes it.
	d.Check(err)
	d.Cleanup(func() { _ = ws.CloseNow() })
	return websocket.NetConn(d.Ctx, ws, websocket.MessageText)
}

// As for Agents, the case without parking is the control.
func TestAnIdleSTOMPClientHasNoGoroutine(t *testing.T) {
	const clients = 40
	for _, c := range []struct {
		name         string
		secure, park bool
		dial         func(*testbed.Deployment, string) net.Conn
	}{
		{"TCP", false, true, (*testbed.Deployment).DialAddress},
		{"TLS", true, true, (*testbed.Deployment).DialTLS},
		{"WebSocket", true, true, dialWebSocket},
		{"control", true, false, (*testbed.Deployment).DialTLS},
	} {
		t.Run(c.name, func(t *testing.T) {
			var d *testbed.Deployment
			pprof.Do(t.Context(), pprof.Labels(serverLabel, t.Name()), func(context.Context) {
				d = testbed.Start(t, func(s *server.Settings) {
					s.STOMP.Listen = "0"
					s.STOMP.TLS = c.secure
					s.Gateway.Park = c.park
				})
			})
			baseline := baselineGoroutines(t, d)

			for i := range clients {
				conn := c.dial(d, d.Addr["stomp"])
				_, err := fmt.Fprintf(conn, "CONNECT\naccept-version:1.2\nheart-beat:600000,600000\npasscode:%s\n\n\x00"+
					"SUBSCRIBE\nid:1\ndestination:/queue/%d\n\n\x00SEND\ndestination:/queue/%[2]d\n\nhello\x00", d.Token(testbed.Shared("pool")), i)
				d.Check(err)
				frames := bufio.NewReader(conn)
				for _, command := range []string{"CONNECTED", "MESSAGE"} {
					if frame := rig.Must(frames.ReadString(0)); !strings.HasPrefix(frame, command) {
						t.Fatalf("got %q, want %s", frame, command)
					}
				}
			}
			if c.park && runtime.GOOS == "linux" {
				rig.Eventually(t, "the clients are parked", func() bool { return serverGoroutines(t) <= baseline })
			} else if added := restingGoroutines(t) - baseline; added < clients {
				t.Errorf("%d goroutines for %d clients", added, clients)
			}
		})
	}
}
