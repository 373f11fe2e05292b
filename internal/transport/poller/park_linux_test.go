package poller

import (
	"net"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestANewcomerGoesToTheLeastLoadedPoller(t *testing.T) {
	lot, err := NewLot(3)
	rig.Check(t, err)
	defer lot.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer listener.Close()
	reserve := func() *Spot {
		conn, err := net.Dial("tcp", listener.Addr().String())
		rig.Check(t, err)
		t.Cleanup(func() { conn.Close() })
		return lot.Reserve(conn, nil)
	}
	a, b, c := reserve(), reserve(), reserve()
	if a.poller == b.poller || b.poller == c.poller || a.poller == c.poller {
		t.Error("two of three connections share one of three pollers")
	}
	b.Leave()
	if reserve().poller != b.poller {
		t.Error("the free poller was passed over")
	}
	if pipe, _ := net.Pipe(); lot.Reserve(pipe, nil) != nil {
		t.Error("a pipe was given a spot")
	}
}
