package rig

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mooring/mooring/pkg/wire"
)

// A SubscriptionBreaker is a Proxy for Agents without TLS that can make the gateway refuse their subscriptions.
// Tests use it to see what an Agent does when a subscription cannot be resumed after a reconnection.
type SubscriptionBreaker struct {
	*Proxy
	breaking atomic.Bool
}

// NewSubscriptionBreaker starts the proxy on a loopback port. It stops when the test ends.
func NewSubscriptionBreaker(t testing.TB, gateway string) *SubscriptionBreaker {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	s := new(SubscriptionBreaker)
	var goroutines sync.WaitGroup
	t.Cleanup(func() { // This runs after the Proxy's cleanup, which ends the connections.
		listener.Close()
		goroutines.Wait()
	})
	goroutines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			target, err := net.Dial("tcp", gateway)
			if err != nil {
				client.Close()
				continue
			}
			goroutines.Go(func() { s.forward(target, client) })
			goroutines.Go(func() {
				defer client.Close()
				_, _ = io.Copy(client, target)
			})
		}
	})
	s.Proxy = NewProxy(t, listener.Addr().String())
	return s
}

// RefuseResumptions cuts the connections, and from then on gives each subscription a selector that does not compile.
func (s *SubscriptionBreaker) RefuseResumptions() {
	s.breaking.Store(true)
	s.Cut()
}

// forward copies an Agent's frames to the gateway, and rewrites its subscriptions once breaking is set.
func (s *SubscriptionBreaker) forward(gateway, agent net.Conn) {
	defer gateway.Close()
	pass := func(kind wire.Kind, payload []byte) error {
		frame := append(wire.AppendHeader(nil, kind, len(payload)), payload...)
		var request wire.Subscribe
		if kind == wire.KindSubscribe && s.breaking.Load() && wire.Decode(payload, &request) == nil {
			request.Selector = "("
			frame = wire.AppendFrame(nil, kind, &request)
		}
		_, err := gateway.Write(frame)
		return err
	}
	frames := wire.Splitter{Limit: wire.FrameLimit(wire.MaxBody)}
	buf := make([]byte, 32<<10)
	for {
		n, err := agent.Read(buf)
		if frames.Feed(buf[:n], pass) != nil || err != nil {
			return
		}
	}
}
