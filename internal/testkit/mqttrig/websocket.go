package mqttrig

import (
	"crypto/tls"
	"net"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// TryDialWebSocket opens a WebSocket to a ws or wss URL. Each write is one binary message.
// The connection ends with the test, or after rig.Timeout.
func TryDialWebSocket(t testing.TB, url string, trust *tls.Config, options websocket.DialOptions) (net.Conn, error) {
	ctx := rig.Context(t)
	transport := &http.Transport{TLSClientConfig: trust}
	defer transport.CloseIdleConnections()
	options.HTTPClient = &http.Client{Transport: transport}
	ws, _, err := websocket.Dial(ctx, url, &options) //nolint:bodyclose // Dial closes it.
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = ws.CloseNow() })
	return websocket.NetConn(ctx, ws, websocket.MessageBinary), nil
}
