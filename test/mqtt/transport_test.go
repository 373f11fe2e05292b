package mqtt

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
)

// A tricklingConn writes one byte at a time. Over a WebSocket, each is a message of its own.
type tricklingConn struct{ net.Conn }

func (c tricklingConn) Write(b []byte) (int, error) {
	for i := range b {
		if _, err := c.Conn.Write(b[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(b), nil
}

func TestOnePortServesEachTransport(t *testing.T) {
	t.Parallel()
	for _, secure := range []bool{false, true} {
		d := testbed.Start(t, plainMQTT, func(s *server.Settings) { s.MQTT.TLS = secure })
		dialSocket, scheme := d.DialAddress, "ws://"
		if secure {
			dialSocket, scheme = d.DialTLS, "wss://"
		}
		dialWebSocket := func(subprotocols ...string) net.Conn {
			return rig.Must(mqttrig.TryDialWebSocket(t, scheme+d.Addr["mqtt"]+"/any/path", d.ClientTLS(), websocket.DialOptions{Subprotocols: subprotocols}))
		}
		for _, version := range []byte{mqttrig.V311, mqttrig.V5} {
			for _, conn := range []net.Conn{
				dialSocket(d.Addr["mqtt"]), tricklingConn{dialSocket(d.Addr["mqtt"])},
				dialWebSocket("mqtt"), tricklingConn{dialWebSocket()}, dialWebSocket("mqttv3.1", "mqtt"),
			} {
				c := mqttrig.New(t, conn, version).Connect(mqttrig.Login("", d.Token(testbed.Shared("fleet"))))
				c.Subscribe("echo", 2)
				payload := strings.Repeat("\xff\x00", 100)
				for qos := range byte(3) {
					c.Send(new(packets.Pingreq), new(packets.Pingreq))
					c.PublishText("echo", qos, payload)
					c.Expect(payload)
					mqttrig.Await[*packets.Pingresp](c)
					mqttrig.Await[*packets.Pingresp](c)
				}
				c.Disconnect()
			}
		}
	}
}

func TestOnlyTheListedOriginsOpenAWebSocket(t *testing.T) {
	t.Parallel()
	d := testbed.Start(t, plainMQTT, func(s *server.Settings) { s.MQTT.Origins = []string{"https://*.example.com"} })
	for origin, allowed := range map[string]bool{"https://app.example.com": true, "https://example.org": false} {
		_, err := mqttrig.TryDialWebSocket(t, "ws://"+d.Addr["mqtt"], nil, websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}})
		if (err == nil) != allowed {
			t.Errorf("a page from %s gets %v", origin, err)
		}
	}
}

func TestPlaintextOnATLSPortIsAnUnacceptableVersion(t *testing.T) {
	t.Parallel()
	d := testbed.Start(t, func(s *server.Settings) { s.MQTT.Listen = "0" })
	for _, version := range []byte{mqttrig.V311, mqttrig.V5} {
		c := dial(t, d, version)
		c.Send(mqttrig.Login("door", d.Token(testbed.Shared("fleet"))))
		if answer, _ := io.ReadAll(c.Conn); string(answer) != "\x20\x02\x00\x01" { // The gateway has not read the version.
			t.Errorf("the answer is %q", answer)
		}
	}
	rig.Eventually(t, "the log has the cause", func() bool { return strings.Contains(d.Logs.String(), "this port speaks TLS") })
}

func TestTLSOnAPlainPortFailsWithItsCauseInTheLog(t *testing.T) {
	t.Parallel()
	d := testbed.Start(t, plainMQTT)
	if mqttrig.New(t, d.DialTLS(d.Addr["mqtt"]), mqttrig.V5).TryConnect(mqttrig.Login("door", "any")) == nil {
		t.Error("the client has connected")
	}
	rig.Eventually(t, "the log has the cause", func() bool { return strings.Contains(d.Logs.String(), "mqtt.tls is off") })
}
