package endpoint

import (
	"context"
	"io"
	"net/http"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/simnet"
)

// The listener sends no keep-alive probes, so the time-outs alone must find a client that has died.
func TestClientThatFallsSilentIsClosed(t *testing.T) {
	const request = "GET / HTTP/1.1\r\nHost: mooring\r\n\r\n"
	for name, c := range map[string]struct {
		sent    string
		timeout time.Duration
	}{
		"before a request": {"", ioTimeout},
		"within a request": {request[:20], ioTimeout},
		"after a request":  {request, idleTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const address = "192.0.2.1:7480"
				host := simnet.New(1).Host("192.0.2.1")
				listener := rig.Must(host.ListenTCP(netip.MustParseAddrPort(address)))
				ctx, stop := context.WithCancel(t.Context())
				var serving sync.WaitGroup
				serving.Go(func() { _ = Serve(ctx, listener, nil, http.HandlerFunc(Index)) })
				defer serving.Wait()
				defer stop()

				client := rig.Must(host.DialTCP(ctx, address))
				defer client.Close()
				rig.Check(t, client.SetDeadline(time.Now().Add(c.timeout+time.Second)))
				if c.sent != "" {
					rig.Must(io.WriteString(client, c.sent))
				}
				if _, err := io.ReadAll(client); err != nil {
					t.Errorf("the server has not closed the connection after %v: %v", c.timeout, err)
				}
			})
		})
	}
}
