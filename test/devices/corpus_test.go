package devices

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
)

// A capture is one row of trackers.jsonl: what a tracker with an id of its own sent, and the positions and alarms in that.
type capture struct {
	Protocol, ID, Kind   string
	Transport            device.Network
	Hex                  string
	Method, Target, Body string
	ContentType          string `json:"content_type"`
	Positions            []fix
	Alarms               []string
}

type fix struct {
	Lat, Lon float64
	Speed    float64 `json:"speed_kmh"`
	Time     *time.Time
	Valid    bool
}

// disputedAlarms replaces the alarms of three GT06 captures. Their rows list none, as Traccar's decoder finds none.
// But each has an alarm code where its layout has the status, and a gateway that passed over it would lose real alarms.
var disputedAlarms = map[string][]string{
	"860000000100088": {"other"},     // 0xA4 with the code 0x11, behind a cell block of length 17
	"860000000100090": {"tamper"},    // 0x27 with the code 0x0C, behind a cell block of length 10
	"860000000100021": {"vibration"}, // 0x32, whose made-up cell id covers the status and puts 0x03 in the place of the code
}

// Every tracker ends with a position and then an SOS at this marker. Once that has arrived, so has all that the capture gave.
var marker = device.Position{Time: time.Unix(1735787045, 0), Lat: 12.5, Lon: 34.5, Valid: true}

func isMarker(m *agent.Message) bool {
	return m.Properties["lat"] == marker.Lat && m.Properties["lon"] == marker.Lon
}

// The ways in which a TCP stream is cut into writes.
var cuts = map[string]func(frame, before, after []byte) [][]byte{
	"whole":    func(frame, _, after []byte) [][]byte { return [][]byte{frame, after} },
	"bytewise": func(frame, _, after []byte) [][]byte { return append(slices.Collect(slices.Chunk(frame, 1)), after) },
	"glued":    func(frame, before, after []byte) [][]byte { return [][]byte{slices.Concat(before, frame, after)} },
}

func TestCapturesOfAllMakers(t *testing.T) {
	dir := os.Getenv("MOORING_CASES")
	if dir == "" {
		t.Skip("MOORING_CASES names no folder of captured frames")
	}
	content, err := os.ReadFile(filepath.Join(dir, "trackers.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var all []capture
	for line := range bytes.Lines(content) {
		var c capture
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		if alarms, disputed := disputedAlarms[c.ID]; disputed && c.Protocol == "gt06" {
			c.Alarms = alarms
		}
		all = append(all, c)
	}
	for cut := range cuts {
		captures := slices.DeleteFunc(slices.Clone(all), func(c capture) bool { return cut != "whole" && c.Transport != device.TCP })
		t.Run(cut, func(t *testing.T) { checkCaptures(t, captures, cut) })
	}
}

func checkCaptures(t *testing.T, captures []capture, cut string) {
	d := start(t, func(s *server.Settings) {
		s.Devices = nil
		for _, c := range captures {
			l := listenerFor(c.Protocol, c.Transport)
			if !slices.ContainsFunc(s.Devices, func(other server.Listener) bool { return other.Name() == l.Name() }) {
				s.Devices = append(s.Devices, l)
			}
		}
	})
	nextPosition := followPositions(d)
	nextEvent := follow(d, name.Events, agent.SubscribeOptions{Durable: "events"})
	sendCaptures(d, captures, cut)
	positions := collectUntilMarkers(nextPosition, len(captures))
	events := collectUntilMarkers(nextEvent, len(captures))
	for _, c := range captures {
		terminal := c.Protocol + "/" + c.ID
		if got := positions[terminal]; !slices.EqualFunc(got, c.Positions, matchesFix) {
			t.Errorf("%s, %s: got the positions %v, want %+v", terminal, c.Kind, propertiesOf(got), c.Positions)
		}
		if got := events[terminal]; !matchesAlarms(got, c.Alarms) {
			t.Errorf("%s, %s: got the events %v, want %q", terminal, c.Kind, propertiesOf(got), c.Alarms)
		}
	}
	t.Logf("checked %d captures", len(captures))
}

// sendCaptures has all trackers write in turn, so that they share the pauses which keep their writes apart.
func sendCaptures(d *testbed.Deployment, captures []capture, cut string) {
	sos := marker
	sos.Alarms = device.SOS
	writes := make(map[*socketTracker][][]byte)
	for _, c := range captures {
		if c.Transport == device.HTTP {
			requestOK(d, c.Protocol, c.Method, c.Target, c.ContentType, c.Body)
			requestOK(d, c.Protocol, http.MethodGet, fmt.Sprintf("/?id=%s&lat=%v&lon=%v&alarm=sos", c.ID, marker.Lat, marker.Lon), "", "")
			continue
		}
		frame, err := hex.DecodeString(c.Hex)
		d.Check(err)
		t := connectTracker(d, listenerFor(c.Protocol, c.Transport), c.ID)
		if c.Transport == device.UDP {
			writes[t] = [][]byte{frame, t.Report(sos)}
			continue
		}
		before := t.Report(marker)
		later := marker // This report ends any lasting SOS of the capture's, so that the next is an event.
		later.Time = marker.Time.Add(time.Second)
		writes[t] = cuts[cut](frame, before, slices.Concat(t.Report(later), t.Report(sos)))
	}
	for len(writes) > 0 {
		for t, rest := range writes {
			t.send(rest[0])
			writes[t] = rest[1:]
			if len(rest) == 1 {
				delete(writes, t)
			}
		}
		time.Sleep(500 * time.Microsecond) // so that most writes are read alone
	}
}

// collectUntilMarkers returns each tracker's messages, except those at the marker, once all trackers have sent their last SOS.
func collectUntilMarkers(next func() *agent.Message, trackers int) map[string][]*agent.Message {
	messages := make(map[string][]*agent.Message)
	for trackers > 0 {
		m := next()
		if !isMarker(m) {
			messages[m.From] = append(messages[m.From], m)
		} else if m.Properties["event"] == "sos" || m.Properties["sos"] == true {
			trackers--
		}
	}
	return messages
}

func propertiesOf(messages []*agent.Message) (properties []map[string]any) {
	for _, m := range messages {
		properties = append(properties, m.Properties)
	}
	return properties
}

func matchesFix(m *agent.Message, want fix) bool {
	near := func(property string, want, tolerance float64) bool {
		got, ok := m.Properties[property].(float64)
		return ok && math.Abs(got-want) <= tolerance
	}
	var at any
	if want.Time != nil {
		at = want.Time.UnixMilli()
	}
	return near("lat", want.Lat, 1e-4) && near("lon", want.Lon, 1e-4) && near("speed", want.Speed, 1) &&
		m.Properties["valid"] == want.Valid && m.Properties["time"] == at
}

// captureAlarms are the alarms that a capture names. It calls all others "other", except that "tamper" may be a removal.
var captureAlarms = []string{"sos", "power-cut", "low-battery", "overspeed", "vibration", "tamper", "fence-enter", "fence-exit", "accident"}

// matchesAlarms reports whether the events are of all the alarms, and of no other.
func matchesAlarms(events []*agent.Message, want []string) bool {
	var got []string
	for _, m := range events {
		event, _ := m.Properties["event"].(string)
		if event == "removed" && slices.Contains(want, "tamper") {
			event = "tamper"
		} else if !slices.Contains(captureAlarms, event) {
			event = "other"
		}
		got = append(got, event)
	}
	slices.Sort(got)
	return slices.Equal(slices.Compact(got), slices.Sorted(slices.Values(want)))
}
