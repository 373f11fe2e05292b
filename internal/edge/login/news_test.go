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
	channel, heard := b.session(1), time.Now().Add(-time.Minute)
	b.serve(heard, []socket.Datagram{{Data: channel.Seal(nil, heartbeat, wire.EchoSize), Path: b.path}}, b.batcher, &b.scratch)
	b.sweepAt(heard.Add(time.Hour))
	states, _ := b.sessions.news.take()
	if end := states[len(states)-1]; end.Ended == "" || end.SilentMillis < 59_000 {
		t.Errorf("a minute after its last heartbeat, the news is %v", end)
	}
}
