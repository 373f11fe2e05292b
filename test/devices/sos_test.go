package devices

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/device"
)

const sosSettings = `
devices:
  - {protocol: jt808, listen: "127.0.0.1:0", allow: ["*"]}
  - {protocol: gt06, listen: "127.0.0.1:0", allow: ["*"]}
  - {protocol: h02, listen: "127.0.0.1:0", allow: ["*"]}
  - {protocol: teltonika, listen: "127.0.0.1:0", allow: ["*"]}
  - {protocol: teltonika, listen: "127.0.0.1:0", allow: ["*"], network: udp}
  - {protocol: queclink, listen: "127.0.0.1:0", allow: ["*"], options: [sack=true]}
  - {protocol: osmand, listen: "127.0.0.1:0", allow: ["*"]}
  - {protocol: traccar, listen: "127.0.0.1:0", allow: ["*"]}
queues:
  grace: 200ms
  declare:
    - {name: "durable:mooring/webhook:sos", topic: "topic:mooring/events", webhook: %q, webhook-timeout: 4m,
       webhook-secret: whsec_YSBrZXkgb2YgdGhpcnR5LXR3byBieXRlcywgbm8gbGU=}
`

const forwardedSOS = `{"device": {"uniqueId": "2000001"},
	"position": {"fixTime": "2025-01-02T03:04:05.000+00:00", "valid": true, "latitude": -35, "longitude": 4.5, "attributes": {"alarm": "sos"}}}`

// The gateway is killed as soon as the last tracker has its answer. Until then, the endpoint accepts nothing.
func TestAnSOSOfEveryProtocolReachesAWebhookAcrossAKill(t *testing.T) {
	t.Parallel()
	var killed atomic.Bool
	var accepted sync.Map // the names of the trackers whose SOS the endpoint has accepted
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var m console.MessageView
		err := json.NewDecoder(r.Body).Decode(&m)
		if err != nil || !killed.Load() {
			<-r.Context().Done()
			return
		}
		var event struct {
			Terminal, Event string
			Lat, Lon        float64
		}
		if m.Body == nil || json.Unmarshal([]byte(*m.Body), &event) != nil || event.Event != "sos" || event.Lat != somewhere.Lat || event.Lon != somewhere.Lon {
			t.Errorf("got %+v, want an SOS with its place", event)
		}
		accepted.Store(event.Terminal, true)
	}))
	t.Cleanup(endpoint.Close)
	settings := filepath.Join(t.TempDir(), "mooring.yaml")
	rig.Check(t, os.WriteFile(settings, fmt.Appendf(nil, sosSettings, endpoint.URL), 0o600))
	flags := []string{"--config", settings}
	d := testbed.New(t).StartUp(flags)

	sos := somewhere
	sos.Alarms = device.SOS
	senders := []string{"osmand/1000001", "traccar/2000001"}
	var trackers []*socketTracker
	for _, c := range []struct {
		protocol, id string
		network      device.Network
	}{
		{"jt808", phone, device.TCP},
		{"gt06", imei, device.TCP},
		{"h02", "9100000001", device.TCP},
		{"teltonika", "350000000000001", device.TCP},
		{"teltonika", "350000000000002", device.UDP},
		{"queclink", imei, device.TCP},
	} {
		trackers = append(trackers, connectTracker(d, listenerFor(c.protocol, c.network), c.id))
		senders = append(senders, c.protocol+"/"+c.id)
	}
	requestOK(d, "osmand", http.MethodGet, "/?id=1000001&lat=-35&lon=4.5&alarm=sos", "", "")
	requestOK(d, "traccar", http.MethodPost, "/", "application/json", forwardedSOS)
	for _, tracker := range trackers {
		tracker.send(tracker.Report(sos))
	}
	for _, tracker := range trackers {
		tracker.receive()
	}
	d.Up.Stop(os.Kill)
	endpoint.CloseClientConnections() // A post of the dead gateway's must not count.
	killed.Store(true)

	d.StartUp(flags)
	for _, sender := range senders {
		rig.Eventually(t, "the SOS of "+sender+" has been accepted", func() bool {
			_, ok := accepted.Load(sender)
			return ok
		})
	}
}
