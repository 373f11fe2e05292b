package presence

import (
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/wallclock"
	"github.com/mooring/mooring/pkg/wire"
)

func TestTheLaterSessionCountsThoughTheClocksAreSet(t *testing.T) {
	for _, step := range wallclock.Steps {
		s := newFixture(t)
		s.now = wallclock.Stepped(time.Unix(1_700_000_000, 0), 0)
		s.report(1, &wire.SessionState{Name: "cam", Id: 1, Since: s.now.UnixMilli()})
		earlier := &wire.SessionState{Name: "cam", Id: 1, Since: s.now.UnixMilli()}
		s.now = wallclock.Stepped(s.now, step)
		s.pass(time.Second) // which is no silence
		s.report(2, &wire.SessionState{Name: "cam", Id: 1, Since: s.now.UnixMilli()})
		s.report(1, earlier)
		s.report(1, &wire.SessionState{Name: "cam", Id: 1, Ended: "its heartbeats stopped"})
		s.expect("cam 1 true")
	}
}
