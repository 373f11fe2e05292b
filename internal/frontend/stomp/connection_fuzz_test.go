package stomp

import (
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// say returns what a client hears within a second of sending text.
func say(listener *pipes.Listener, text string) string {
	near := listener.Dial()
	var writer sync.WaitGroup
	defer writer.Wait()
	defer near.Close()
	writer.Go(func() { _, _ = io.WriteString(near, text) }) // it may be closed for that
	_ = near.SetReadDeadline(time.Now().Add(time.Second))
	heard, _ := io.ReadAll(near)
	return string(heard)
}

// A client says anything at all, before or after its CONNECT, and the gateway goes on serving others.
func FuzzSession(f *testing.F) {
	frames := func(heads ...string) string { return strings.Join(heads, "\n\n\x00") + "\n\n\x00" }
	f.Add(true, frames("SUBSCRIBE\nid:1\ndestination:/queue/q\nack:client\nselector:a = 'b'\nactivemq.prefetchSize:2", "BEGIN\ntransaction:t",
		"SEND\ndestination:/queue/q\ntransaction:t\na:b", "COMMIT\ntransaction:t\nreceipt:r", "NACK\nid:1.2.3", "ABORT\ntransaction:t"))
	f.Add(true, frames("SUBSCRIBE\nid:1\ndestination:/topic/t", "SUBSCRIBE\nid:2\ndestination:/topic/t\nactivemq.subscriptionName:d",
		"SEND\ndestination:/topic/t\npersistent:false", "SUBSCRIBE\nid:3\ndestination:/queue/q\nbrowser:true", "UNSUBSCRIBE\nid:1", "DISCONNECT\nreceipt:r"))
	f.Add(true, frames("SUBSCRIBE\nid:1\ndestination:/agent/client", "SUBSCRIBE\nid:2\ndestination:/temp-queue/r", "SEND\ndestination:/agent/client\nreply-to:/temp-queue/r"))
	f.Add(false, frames("STOMP\naccept-version:1.0, 1.1\nheart-beat:1,1\npasscode:mooring1.a.b.c"))
	f.Add(false, "GET / HTTP/1.1\r\nHost: a\r\nOrigin: http://a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"+
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: v12.stomp\r\n\r\n\x81\x88\x00\x00\x00\x00STOMP\n\n\x00")
	key := token.NewKey()
	connect := func(who string) string {
		return frames("CONNECT\naccept-version:1.2\nclient-id:c\npasscode:" + rig.Must(key.Issue(&wire.Claims{Name: who}, time.Now())).Text())
	}
	client, other := connect("client"), connect("other")
	f.Fuzz(func(t *testing.T, connected bool, said string) {
		synctest.Test(t, func(t *testing.T) {
			settings := gateway.DefaultSettings()
			settings.TLS = false
			settings.Park = false // A poller would stop the fake clock.
			g := rig.Must(gateway.New(gateway.Options{
				Settings: settings, Queues: queue.DefaultSettings(), Key: key, Listener: pipes.Listen(), Store: pipes.NullStore{},
			}))
			listener := pipes.Listen()
			g.AddListener(Listener(listener, g.Broker, DefaultSettings(), nil, nil))
			var running sync.WaitGroup
			running.Go(func() { _ = g.Run(t.Context()) })
			t.Cleanup(running.Wait)

			if connected {
				said = client + said
			}
			if heard := say(listener, said); connected && !strings.HasPrefix(heard, "CONNECTED\n") {
				t.Errorf("the client heard %q", heard)
			}
			if heard := say(listener, other+frames("SEND\ndestination:/queue/other\nreceipt:r")); !strings.Contains(heard, "RECEIPT\n") {
				t.Errorf("the next client heard %q", heard)
			}
		})
	})
}
