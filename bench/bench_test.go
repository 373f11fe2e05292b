//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/javarig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestMain(m *testing.M) {
	runRole()
	m.Run()
}

// Peers that are not installed are skipped, as in a real run.
func TestEveryTrialRuns(t *testing.T) {
	for _, trial := range trials {
		t.Run(trial.name, func(t *testing.T) {
			if trial.extra && trial.name != "restart" {
				rig.Long(t)
			}
			if trial.name == "jms" {
				javarig.Need(t)
			}
			o := options{json: true, rounds: 1, length: 30 * time.Millisecond, window: 16, scale: 0.002}
			for _, c := range trial.cases {
				o.cases = append(o.cases, c.name)
			}
			var out bytes.Buffer
			rig.Check(t, run(rig.Context(t), o, &out))
			for lines, i := json.NewDecoder(&out), 0; i < len(o.cases); i++ {
				var r result
				rig.Check(t, lines.Decode(&r))
				// So few connections may take no measurable memory.
				hasFigure := r.Ours > 0 || r.Unit == "B"
				peerInstalled := !slices.Contains([]side{"", coturn, mosquitto, activeMQ}, r.PeerName)
				if r.Case != o.cases[i] || !hasFigure || (peerInstalled && r.Peer == nil) {
					t.Errorf("%s: %+v", o.cases[i], r)
				}
			}
		})
	}
}

func TestProfilesAreWritten(t *testing.T) {
	o := options{cases: []string{"request-p50"}, oursOnly: true, rounds: 1, length: time.Millisecond, scale: 1, profiles: t.TempDir()}
	rig.Check(t, run(rig.Context(t), o, new(bytes.Buffer)))
	for _, name := range []string{"server.cpu", "server.heap", "clients.cpu", "clients.heap"} {
		if info, err := os.Stat(filepath.Join(o.profiles, "request-"+name)); err != nil || info.Size() == 0 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFlowPassesOnlyWhatIsWholeAndInOrder(t *testing.T) {
	for name, numbers := range map[string][]uint64{
		"whole": {0, 1, 2}, "lost": {0, 2}, "cut short": {0, 1}, "doubled": {0, 1, 1}, "one more": {0, 1, 2, 2}, "swapped": {0, 2, 1},
	} {
		f := newFlow(batches, 2)
		f.sent = 3
		for i, numbers := range [][]uint64{{0, 1, 2}, numbers} {
			for _, n := range numbers {
				f.receiver(i)(binary.LittleEndian.AppendUint64(make([]byte, 0, payloadSize), n)[:payloadSize])
			}
		}
		if err := f.check(); (err == nil) != (name == "whole") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnUnknownCaseIsRefused(t *testing.T) {
	if _, err := choose([]string{"notify-*", "notfy"}); err == nil || !strings.Contains(err.Error(), `"notfy"`) {
		t.Error(err)
	}
}

func TestResultsBecomeTablesAndAChart(t *testing.T) {
	var lines bytes.Buffer
	for i, c := range trials[0].cases {
		found := map[side][]figures{ours: {{"rate": 3.3e6, "cpu": 0.3}, {"rate": 2.4e6, "cpu": 0.3}, {"rate": 3e6, "cpu": 0.3}}, nats: {{"rate": 1.2e6, "cpu": 0.6}}}
		r := newResult(c, found, 1)
		if got, want := r.verdict(), []string{"≥ 2, met", "≤ 0.4, missed"}[i]; got != want {
			t.Errorf("%s: the verdict is %q, want %q", c.name, got, want)
		}
		rig.Check(t, r.print(&lines, true))
	}
	dir := t.TempDir()
	page := filepath.Join(dir, "performance.md")
	rig.Check(t, os.WriteFile(page, []byte("Before\n<!-- cases: notify-rate notify-cpu -->\nstale\n<!-- end -->\nAfter\n"), 0o600))
	first, _, _ := strings.Cut(lines.String(), "\n")
	rig.Check(t, draw(strings.NewReader(first), dir))
	if got, _ := os.ReadFile(page); !strings.Contains(string(got), "per notification | Not measured |") {
		t.Errorf("with a result missing, the page is:\n%s", got)
	}
	rig.Check(t, draw(&lines, dir))
	const want = "Before\n<!-- cases: notify-rate notify-cpu -->\n" +
		"| Case | Work | Mooring | Peer | Ratio |\n| --- | --- | --- | --- | --- |\n" +
		"| `notify-rate` | Notifications, 50 pairs | 3 M/s (−20% +10%) | NATS: 1.2 M/s | **2.5** |\n" +
		"| `notify-cpu` | Server CPU per notification | 0.3 µs (−0% +0%) | NATS: 0.6 µs | **0.5** |\n<!-- end -->\nAfter\n"
	if got, _ := os.ReadFile(page); string(got) != want {
		t.Errorf("the page is:\n%s", got)
	}
	var svg struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
	}
	picture, _ := os.ReadFile(filepath.Join(dir, "performance.svg"))
	rig.Check(t, xml.Unmarshal(picture, &svg))
	if b := svg.Bars; len(b) != 5 || b[1].Width != 2.5*b[2].Width || b[3].Width != 0.5*b[4].Width {
		t.Errorf("the ground and the bars are %v", b)
	}
}

func TestThePageNamesEveryCase(t *testing.T) {
	page, err := os.ReadFile("../docs/performance.md")
	rig.Check(t, err)
	shown := make(map[string]bool)
	for _, table := range tablePattern.FindAllStringSubmatch(string(page), -1) {
		for name := range strings.FieldsSeq(table[1]) {
			shown[name] = true
		}
	}
	for _, trial := range trials {
		for _, c := range trial.cases {
			if !shown[c.name] {
				t.Errorf("no table has %s", c.name)
			}
			delete(shown, c.name)
		}
	}
	if len(shown) > 0 {
		t.Errorf("these are no cases: %v", shown)
	}
}
