package login

import (
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/wallclock"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// sweepAt returns how many sessions outlast a sweep, and whether it told one that its token has expired.
func (b *bench) sweepAt(now time.Time) (left int, told bool) {
	for more := true; more; {
		var expired *sessionState
		expired, more = b.sessions.expireOne(now)
		told = told || expired != nil
	}
	return b.sessions.count(), told
}

func TestASessionLastsItsTimeThoughTheClockIsSet(t *testing.T) {
	for _, step := range wallclock.Steps {
		b := newBench()
		channel, now := b.session(1), time.Now()
		b.serveBatch(now, []socket.Datagram{{Data: channel.Seal(nil, heartbeat, wire.EchoSize), Path: b.path}}, b.batcher, &b.scratch)
		end := wallclock.Stepped(now, step).Add(b.settings.Heartbeat + b.settings.Expiry)
		before, _ := b.sweepAt(end.Add(-time.Millisecond))
		if after, _ := b.sweepAt(end); before != 1 || after != 0 {
			t.Errorf("set by %v: %d sessions just before its end, and %d at it", step, before, after)
		}
	}
}

func TestATokenExpiresByTheClockAsItIsSet(t *testing.T) {
	for _, step := range append([]time.Duration{0}, wallclock.Steps...) {
		b := newBench()
		channel, now := b.session(1), time.Now()
		b.sessions.byID[1].expires = now.Add(10 * time.Second).UnixMilli()
		b.serveBatch(now, []socket.Datagram{{Data: channel.Seal(nil, heartbeat, wire.EchoSize), Path: b.path}}, b.batcher, &b.scratch)
		if left, told := b.sweepAt(wallclock.Stepped(now, step).Add(11 * time.Second)); told != (step >= 0) || told != (left == 0) {
			t.Errorf("set by %v: %d sessions are left; told of the expiry: %v", step, left, told)
		}
	}
}
