package devices

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// The van drives along one parallel. These are longitudes on it, 900 m apart.
const road, depot, harbour = 4.50, 4.51, 4.52

func circleFence(fence, where string, lon float64) string {
	return fmt.Sprintf(`{"type": "Feature", "properties": {"name": %q, "where": %q, "radius": 200},
		"geometry": {"type": "Point", "coordinates": [%v, %v]}}`, fence, where, lon, somewhere.Lat)
}

// A fencedVan is a tracker and its gateway.
type fencedVan struct {
	*tracker
	clock  time.Time
	events *agent.Subscription
}

func writeFences(t *testing.T, file string, features ...string) {
	err := os.WriteFile(file, []byte(`{"type": "FeatureCollection", "features": [`+strings.Join(features, ",")+"]}"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
}

func (v *fencedVan) label(site string) {
	_, err := v.Admin.Register(v.Ctx, &wire.Registration{Name: van, Labels: map[string]string{"site": site}})
	v.Check(err)
}

func (v *fencedVan) followEvents() {
	v.events = v.Subscribe(v.Admin, name.Events, agent.SubscribeOptions{Durable: "fences"})
}

func (v *fencedVan) report(p device.Position) {
	v.Helper()
	v.write(v.terminal.Report(p))
	v.read()
}

// driveTo reports a position a minute after the last. Events keep their order, so a false one fails the next that is wanted.
func (v *fencedVan) driveTo(lon float64, want ...string) {
	v.Helper()
	v.clock = v.clock.Add(time.Minute)
	v.report(device.Position{Time: v.clock, Lat: somewhere.Lat, Lon: lon, Valid: true})
	for _, wanted := range want {
		m := v.Receive(v.events)
		var event struct{ Terminal, Event, Fence string }
		v.Check(json.Unmarshal(m.Body, &event))
		if event.Terminal != van || event.Event+" "+event.Fence != wanted {
			v.Fatalf("got the event %s, want %s", m.Body, wanted)
		}
		v.Check(m.Ack(v.Ctx))
	}
}

func (v *fencedVan) awaitInside(fences ...string) {
	v.Helper()
	v.AwaitWho(van, fmt.Sprint("it is inside ", fences), func(t *wire.Terminal) bool { return slices.Equal(t.GetTracker().GetFences(), fences) })
}

func TestGeofencesAlone(t *testing.T) { testGeofences(t, false) }

func TestGeofencesInACluster(t *testing.T) { testGeofences(t, true) }

func testGeofences(t *testing.T, clustered bool) {
	file := filepath.Join(t.TempDir(), "fences.geojson")
	d := start(t, func(c *server.Settings) {
		if clustered {
			testbed.Clustered(t, 4)(c)
		}
		c.Geofences.File = file
		writeFences(t, file, circleFence("north", "site = 'north'", depot), circleFence("south", "site = 'south'", depot))
	})
	v := &fencedVan{tracker: &tracker{Deployment: d}, clock: somewhere.Time}
	v.label("north")
	v.followEvents()
	v.tracker = logIn(d, "jt808", phone)

	v.driveTo(depot)
	v.awaitInside("north")
	v.driveTo(road, "fence-exit north")
	v.driveTo(depot, "fence-enter north")

	// Jitter 10 m past the edge, an invalid fix, a late one, and one from the future raise nothing and block nothing.
	v.driveTo(depot + 0.0023)
	v.report(device.Position{Time: v.clock.Add(time.Second), Lat: somewhere.Lat, Lon: road})
	v.report(device.Position{Time: v.clock.Add(-time.Hour), Lat: somewhere.Lat, Lon: road, Valid: true})
	v.report(device.Position{Time: time.Now().Add(time.Hour), Lat: somewhere.Lat, Lon: depot, Valid: true})
	v.driveTo(depot)

	v.Check(v.conn.Close())
	v.tracker = logIn(d, "jt808", phone)
	v.driveTo(road, "fence-exit north")

	d.Restart()
	v.followEvents()
	v.tracker = logIn(d, "jt808", phone)
	v.driveTo(depot, "fence-enter north")

	if clustered {
		d.Admin.Close() // The second gateway's Admin is the office from here on.
		d = d.AddGateway()
		v.tracker = logIn(d, "jt808", phone)
		v.followEvents()
	}
	v.driveTo(road, "fence-exit north")
	v.driveTo(depot, "fence-enter north")

	// The label reaches the open connection a moment later, and shows with the next position.
	v.label("south")
	v.AwaitWho(van, "its new label applies", func(t *wire.Terminal) bool {
		v.driveTo(depot)
		return slices.Equal(t.GetTracker().GetFences(), []string{"south"})
	})

	writeFences(t, file, circleFence("south", "site =", depot))
	v.ExpectErrorText(d.Server.LoadGeofences(file), `feature 1 ("south")`)
	v.driveTo(harbour, "fence-exit south")
	writeFences(t, file, circleFence("south", "site = 'south'", depot), circleFence("harbour", "", harbour))
	v.Check(d.Server.LoadGeofences(file))
	v.driveTo(depot, "fence-exit harbour", "fence-enter south")
	v.awaitInside("south")
}
