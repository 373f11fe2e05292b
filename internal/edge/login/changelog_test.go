package login

import (
	"testing"
	"time"

	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

func TestTheEndOfASessionSaysHowLongItHadBeenSilent(t *testing.T) {
	b := newBench()
	b.sessions.restart()
	channel, lastHeard := b.session(1), time.Now().Add(-time.Minute)
	b.serveBatch(lastHeard, []socket.Datagram{{Data: channel.Seal(nil, heartbeat, wire.EchoSize), Path: b.path}}, b.batcher, &b.scratch)
	b.sweepAt(lastHeard.Add(time.Hour))
	states, _ := b.sessions.changeLog.take()
	if end := states[len(states)-1]; end.Ended == "" || end.SilentMillis < 59_000 {
		t.Errorf("a minute after its last heartbeat, the change is %v", end)
	}
}
