package conformance

import (
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
)

// positionCases are about the reports of trackers.
var positionCases = []testCase{
	{name: "a position reaches a Go Agent", needs: Positions, run: positionIsPublished},
	{name: "a position is stored before its answer", needs: Positions | PositionReceipts, run: positionIsStoredFirst},
}

var position = device.Position{Time: time.Unix(1735787045, 0), Lat: -35, Lon: 4.5, Speed: 90, Course: 270, Valid: true}

func (f *fixture) expectPosition(m *agent.Message) {
	f.Helper()
	if m.From != f.frontEnd.Name || m.Properties["lat"] != position.Lat || m.Properties["lon"] != position.Lon {
		f.Errorf("received %+v, want %+v from %s", m, position, f.frontEnd.Name)
	}
}

func positionIsPublished(f *fixture) {
	positions := f.Subscribe(f.Admin, name.Positions, agent.SubscribeOptions{Selector: "speed > 80"})
	f.Check(as[Reporter](f, f.connect(f.login())).Report(position))
	f.expectPosition(f.Receive(positions))
}

func positionIsStoredFirst(f *fixture) {
	durable := agent.SubscribeOptions{Durable: "archive"}
	f.Check(f.Subscribe(f.Admin, name.Positions, durable).Close(f.Ctx))
	f.Check(as[Reporter](f, f.connect(f.login())).Report(position))
	if stored := f.Browse(f.Admin, "durable:"+adminName+":archive", ""); len(stored) != 1 {
		f.Fatalf("after the answer, %d positions are stored", len(stored))
	}
	f.Restart()
	f.expectPosition(f.Receive(f.Subscribe(f.Admin, name.Positions, durable)))
}
