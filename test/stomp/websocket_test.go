package stomp

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func httpClient(d *testbed.Deployment) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: d.ClientTLS()}}
}

func dialWebSocket(d *testbed.Deployment, origin string) (*websocket.Conn, error) {
	options := &websocket.DialOptions{HTTPClient: httpClient(d), Subprotocols: []string{"v10.stomp", "v11.stomp", "v12.stomp"}}
	if origin != "" {
		options.HTTPHeader = http.Header{"Origin": {origin}}
	}
	ws, _, err := websocket.Dial(d.Ctx, "wss://"+d.Addr["stomp"]+"/any/path", options) //nolint:bodyclose // Dial does
	if err == nil {
		ws.SetReadLimit(-1)
		d.Cleanup(func() { _ = ws.CloseNow() })
	}
	return ws, err
}

func TestAWebSocketTakesFramesCutAnyhowAndGivesOneAMessage(t *testing.T) {
	d := start(t)
	ws, err := dialWebSocket(d, "https://anywhere.example")
	d.Check(err)
	if ws.Subprotocol() != "v12.stomp" {
		t.Errorf("the subprotocol is %q", ws.Subprotocol())
	}
	large := strings.Repeat("\xff", 200_000)
	frames := text("CONNECT|accept-version:1.2|passcode:%s||\x00SUBSCRIBE|id:1|destination:/queue/q||\x00SEND|destination:/queue/q||é\x00SEND|destination:/queue/q||%s",
		d.Token(&wire.Claims{Name: "page"}), large)
	d.Check(ws.Write(d.Ctx, websocket.MessageText, frames[:3]))
	d.Check(ws.Write(d.Ctx, websocket.MessageText, nil))
	d.Check(ws.Write(d.Ctx, websocket.MessageBinary, frames[3:]))
	expect := func(kind websocket.MessageType, command, body string) {
		t.Helper()
		got, message, err := ws.Read(d.Ctx)
		d.Check(err)
		if m := string(message); got != kind || !strings.HasPrefix(m, command+"\n") || !strings.HasSuffix(m, body+"\x00") || strings.Count(m, "\x00") != 1 {
			t.Fatalf("got %v %.300q, want %v %s", got, m, kind, command)
		}
	}
	expect(websocket.MessageText, "CONNECTED", "")
	expect(websocket.MessageText, "MESSAGE", "é")
	expect(websocket.MessageBinary, "MESSAGE", large)
	d.Check(ws.Write(d.Ctx, websocket.MessageText, text("NONSENSE||")))
	expect(websocket.MessageText, "ERROR", "capitals")
	if _, _, err := ws.Read(d.Ctx); websocket.CloseStatus(err) != websocket.StatusNormalClosure {
		t.Errorf("it ended with %v", err)
	}
}

func TestOriginsCanBeRestricted(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.STOMP.Origins = []string{"https://*.example.com"} })
	for origin, allowed := range map[string]bool{
		"https://app.example.com": true, "": true, "http://app.example.com": false, "https://example.com.evil.example": false, "null": false,
	} {
		if _, err := dialWebSocket(d, origin); allowed != (err == nil) || !allowed && !strings.Contains(err.Error(), "403") {
			t.Errorf("from %q: %v", origin, err)
		}
	}
}

func TestOtherHTTPIsToldWhatThePortIsFor(t *testing.T) {
	d := start(t)
	for scheme, want := range map[string]string{"https": "WebSocket", "http": "speaks TLS"} {
		response, err := httpClient(d).Get(scheme + "://" + d.Addr["stomp"])
		d.Check(err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || response.StatusCode < 400 || !strings.Contains(string(body), want) {
			t.Errorf("%s: %s %q, %v", scheme, response.Status, body, err)
		}
	}
}

func TestWrongSettingsAreNamed(t *testing.T) {
	for key, change := range map[string]func(*server.Settings){
		"stomp.listen":  func(c *server.Settings) { c.STOMP.Listen = "tcp://localhost:61613" },
		"stomp.origins": func(c *server.Settings) { c.STOMP.Origins = []string{"https://example.com/"} },
		"stomp.stall":   func(c *server.Settings) { c.STOMP.Stall = 0 },
	} {
		settings := server.DefaultSettings()
		change(&settings)
		if err := settings.Validate(server.All); err == nil || !strings.HasPrefix(err.Error(), key) {
			t.Errorf("%s: %v", key, err)
		}
	}
}
