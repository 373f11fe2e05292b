package mesh_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestAConnectionsSilenceReachesTheGatewayThatTracksItsPresence(t *testing.T) {
	s := newTestCluster(t)
	admin := s.connect(0, "mooring/admin", nil, server)
	for i, m := range s.members { // one of which is the owner
		m.Register("cam", "192.0.2.1:1", 1, 0, func(uint64, string) {})
		m.Disconnected(time.Now(), "cam", "idle", 24*time.Hour)
		s.expectEvents(fmt.Sprint("cam ", 2*i+1, " true"), fmt.Sprint("cam ", 2*i+2, " false"))
		who, err := admin.Who(s.Ctx, "cam")
		rig.Check(t, err)
		if ago := time.Since(time.UnixMilli(who.LastSeen)); ago < 23*time.Hour {
			t.Errorf("silent for a day on gateway %d, it was last seen %v ago", i, ago)
		}
	}
}
