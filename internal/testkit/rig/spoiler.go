package rig

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mooring/mooring/pkg/wire"
)

// A Spoiler forwards links without TLS to a gateway, and can have it refuse their subscriptions.
type Spoiler struct {
	*Line
	spoiling atomic.Bool
}

// NewSpoiler starts one on a loopback port. It ends with the test.
func NewSpoiler(t testing.TB, gateway string) *Spoiler {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	s := new(Spoiler)
	var pumps sync.WaitGroup
	t.Cleanup(func() { // after the Line's, which ends the connections
		listener.Close()
		pumps.Wait()
	})
	pumps.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", gateway)
			if err != nil {
				near.Close()
				continue
			}
			pumps.Go(func() { s.forward(far, near) })
			pumps.Go(func() {
				defer near.Close()
				_, _ = io.Copy(near, far)
			})
		}
	})
	s.Line = NewLine(t, listener.Addr().String())
	return s
}

// RefuseResumptions cuts the links, and from then on gives each subscription a selector that does not compile.
func (s *Spoiler) RefuseResumptions() {
	s.spoiling.Store(true)
	s.Cut()
}

func (s *Spoiler) forward(gateway, agent net.Conn) {
	defer gateway.Close()
	pass := func(kind wire.Kind, payload []byte) error {
		frame := append(wire.AppendHeader(nil, kind, len(payload)), payload...)
		var request wire.Subscribe
		if kind == wire.KindSubscribe && s.spoiling.Load() && wire.Decode(payload, &request) == nil {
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
