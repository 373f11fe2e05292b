package tracking

import (
	"encoding/hex"
	"encoding/json"
	"slices"
	"testing"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

type frame struct {
	Terminal, Direction, Hex, Fault string
	Decoded                         []struct{ Speed float64 }
}

// expectFrame checks a subscription's next frame, and returns it.
func (s *site) expectFrame(sub *agent.Subscription, direction, line, fault string) (got frame) {
	s.Helper()
	s.Check(json.Unmarshal(s.Receive(sub).Body, &got))
	if got.Terminal != van || got.Direction != direction || got.Hex != hex.EncodeToString([]byte(line+"\n")) || got.Fault != fault {
		s.Errorf("got %+v, want %q going %s with the fault %q", got, line, direction, fault)
	}
	return got
}

func TestWhatIsNotUnderstoodIsPassedOnAndNamed(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		unknown := s.follow(name.Unknown)
		tracker := newTracker(s, s.trackers.Dial("line"))
		tracker.write("stranger")
		tracker.exchange("login van", "ok")
		tracker.write("photo 1")
		tracker.write("report ?")
		tracker.exchange("extra A", "ok")

		s.expectFrame(unknown, "up", "photo 1", "unknown")
		s.expectFrame(unknown, "up", "report ?", "malformed")
		s.awaitTracker(van, "all three are named", func(t *wire.Tracker) bool {
			return slices.Equal(t.Unknown, []string{"unknown frame photo", "malformed frame report", "item 7"}) && string(t.Readings) == `{"extra":"41"}`
		})
	})
}

func TestAnOperatorWatchesOneTrackersFrames(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		tracker := logIn(s.trackers, "van")
		operator := s.ConnectToken(rig.Must(s.Admin.Issue(s.Ctx, "desk", tokens.Options{Role: tokens.Operator, Scope: []string{van}})))
		frames := s.Subscribe(operator, name.FramesOf(van), agent.SubscribeOptions{})
		logIn(s.trackers, "van-2").report(at(1))
		tracker.report(at(2))

		up := s.expectFrame(frames, "up", "report "+encode(at(2)), "")
		if len(up.Decoded) != 1 || up.Decoded[0].Speed != 2 {
			s.Errorf("it is decoded as %+v", up.Decoded)
		}
		s.expectFrame(frames, "down", "ok", "")
	})
}

// Frames hold passwords, so no grant or pattern reaches them.
func TestOthersCannotWatchFrames(t *testing.T) {
	t.Parallel()
	s := start(t)
	for _, options := range []tokens.Options{
		{},
		{Receive: []string{"topic:*"}},
		{Role: tokens.Viewer},
		{Role: tokens.Operator, Scope: []string{"line/truck"}},
	} {
		a := s.ConnectToken(rig.Must(s.Admin.Issue(s.Ctx, "other", options)))
		_, err := a.Subscribe(s.Ctx, name.FramesOf(van), agent.SubscribeOptions{})
		s.ExpectError(err, agent.ErrForbidden)
		a.Close()
	}
}
