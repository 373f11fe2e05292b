package activemq

import (
	"net"
	"os"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

func cutBeforeCommit(net.Conn) bool { return false }

// cutAfterCommit lets the source commit, and keeps its answer from the importer.
func cutAfterCommit(importer net.Conn) bool {
	importer.Close()
	return true
}

func testCutsLoseAndDoubleNothing(t *testing.T, source *source) {
	s := newScene(t, source)
	ids := s.order("texts", "cut", 3000)
	cutAt := func(commit int, act func(net.Conn) bool) {
		t.Helper()
		s.start("tcp://"+s.relay(nil, atCommit(commit, act)), "cut").exits(1).says("connection to ActiveMQ is lost", "run the command again")
	}

	cutAt(2, cutBeforeCommit)
	if len(s.stored("cut")) == 0 {
		t.Fatal("the importer has acknowledged messages before it stored them")
	}
	cutAt(1, cutBeforeCommit) // This run does not get past what the first one has stored.
	cutAt(3, cutAfterCommit)

	for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
		reached := make(chan struct{})
		ended := make(chan struct{})
		r := s.start("tcp://"+s.relay(nil, atCommit(2, func(net.Conn) bool {
			close(reached)
			select {
			case <-ended:
			case <-s.Ctx.Done():
			}
			return false
		})), "cut")
		rig.Next(t, reached)
		s.Check(r.cmd.Process.Signal(signal))
		if signal == os.Kill {
			r.exits(-1)
		} else {
			r.exits(1).says("interrupted; run the command again")
		}
		close(ended)
	}

	s.Restart() // The marker is on disk like the messages.
	s.importing(0, "cut").says("that an earlier run had stored")
	s.expectMoved("cut", ids)
}

// ActiveMQ puts the messages that it takes back behind those that it took back earlier. If the first run were
// given more than the second, the second cut would move some of the messages that are not yet stored behind others.
func testCutsKeepTheOrder(t *testing.T, source *source) {
	s := newScene(t, source)
	ids := s.order("texts", "order", 1000)
	for _, acks := range []int{200, 50} {
		address := s.relay(nil, func(cmd command.Command, _ net.Conn) bool {
			if cmd.Type() == command.TypeAck {
				acks--
			}
			if acks < 0 || isCommit(cmd) {
				time.Sleep(200 * time.Millisecond) // This lets the source dispatch whatever it is going to.
				return false
			}
			return true
		})
		s.start("tcp://"+address, "order").exits(1)
	}
	s.importing(0, "order")
	s.expectMoved("order", ids)
}

func testCutsInACluster(t *testing.T, source *source) {
	s := newScene(t, source, testbed.Clustered(t, 4))
	ids := s.order("texts", "cluster", 600)
	s.start("tcp://"+s.relay(nil, atCommit(2, cutBeforeCommit)), "cluster").exits(1)
	s.importing(0, "cluster").says("that an earlier run had stored")
	s.expectMoved("cluster", ids)
	s.expectNoMarker()
}
