package transport

import (
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestANewConnectionGoesToTheLeastLoadedPoller(t *testing.T) {
	r := startRuntime(t, false)
	for range 3 {
		r.pollers = append(r.pollers, rig.Must(newPoller()))
	}
	adopt := func() *Conn {
		near, _ := tcpPair(t)
		return r.Adopt(near, newRecorder(t), time.Minute)
	}
	a, b, c := adopt(), adopt(), adopt()
	if a.poller == b.poller || b.poller == c.poller || a.poller == c.poller {
		t.Error("two of three connections share one of three pollers")
	}
	b.Close(errTestOver)
	rig.Eventually(t, "its poller is free", func() bool { return b.poller.load() == 0 })
	if adopt().poller != b.poller {
		t.Error("the free poller was passed over")
	}
	if pipe, _ := net.Pipe(); r.Adopt(pipe, newRecorder(t), time.Minute).poller != nil {
		t.Error("a pipe was given a poller")
	}
}

func TestAConnStaysInItsSizeClass(t *testing.T) {
	if size := reflect.TypeFor[Conn]().Size(); size > 176 {
		t.Errorf("a Conn takes %d bytes; each idle terminal pays for that", size)
	}
}
