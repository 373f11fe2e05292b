package devices

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

// A sample is one frame, and the values that it must give.
type sample struct {
	Hex, Kind, Terminal, Direction, Note, Ack string
	Serial, Positions                         int
	Time                                      *time.Time
	Lat, Lon, Course                          float64
	Speed                                     float64 `json:"speed_kmh"`
	Valid                                     bool

	frame  []byte
	inText bool
}

func TestOwnCases(t *testing.T) { runCases(t, "testdata") }

func TestOutsideCases(t *testing.T) {
	dir := os.Getenv("MOORING_CASES")
	if dir == "" {
		t.Skip("MOORING_CASES names no folder of captured frames")
	}
	runCases(t, dir)
}

func runCases(t *testing.T, dir string) {
	for protocol := range protocols {
		content, err := os.ReadFile(filepath.Join(dir, protocol+".jsonl"))
		if err != nil {
			t.Fatal(err)
		}
		var ups []sample
		for line := range bytes.Lines(content) {
			var c sample
			err := json.Unmarshal(line, &c)
			c.frame, _ = hex.DecodeString(c.Hex)
			if err != nil {
				t.Fatal(err)
			}
			f, n, err := protocols[protocol].Split(c.frame)
			if n != len(c.frame) || err != nil || f.Serial != c.Serial || !bytes.HasPrefix(fmt.Appendf(nil, "%#x", f.Header), []byte(c.Kind)) {
				t.Errorf("%s: split as %+v, %d, %v", c.Note, f, n, err)
			}
			if bytes.Contains(c.frame, []byte("Current position!")) { // The file gives no values for a position in a reply's text.
				c.Positions, c.inText = 1, true
			}
			if c.Direction == "up" {
				ups = append(ups, c)
			}
		}
		for _, mode := range []string{"whole", "bytewise", "glued"} {
			t.Run(protocol+"/"+mode, func(t *testing.T) {
				d := start(t, nil)
				next := followPositions(d)
				for i := range ups {
					group := ups[i : i+1]
					if mode == "glued" && protocol == "gt06" {
						group = slices.Concat(ups[i:], ups[:i])[:min(4, len(ups))]
					} else if mode == "glued" { // only those of one terminal can share a connection
						group = slices.DeleteFunc(slices.Concat(group, ups, group), func(c sample) bool { return c.Terminal != ups[i].Terminal })
					}
					play(d, protocol, group, mode == "bytewise", next)
				}
			})
		}
	}
}

// play sends the samples on a new connection. A report of its own follows, to show that nothing else came of them.
func play(d *testbed.Deployment, protocol string, samples []sample, bytewise bool, next func() *agent.Message) {
	id := cmp.Or(samples[0].Terminal, imei)
	t := logIn(d, protocol, id)
	defer t.conn.Close()
	var stream []byte
	for _, c := range samples {
		stream = append(stream, c.frame...)
	}
	size := len(stream)
	if bytewise {
		size = 1
	}
	for piece := range slices.Chunk(stream, size) {
		t.write(piece)
		time.Sleep(100 * time.Microsecond) // so that most pieces are read alone
	}
	t.write(t.terminal.Report(somewhere))

	for _, c := range samples {
		id = cmp.Or(c.Terminal, id)
		t.checkAnswer(c)
		for n := range c.Positions {
			if m := next(); m.From != protocol+"/"+id || n == 0 && !c.inText && !c.matches(m.Properties) {
				d.Errorf("%s: %s reports %v, want %+v", c.Note, m.From, m.Properties, c)
			}
		}
	}
	if m := next(); m.Properties["lon"] != somewhere.Lon {
		d.Fatalf("%s: one position too many: %s", samples[0].Note, m.Body)
	}
}

func (t *tracker) checkAnswer(c sample) {
	want := ""
	switch {
	case c.Ack != "":
		if _, raw := t.read(); hex.EncodeToString(raw) != c.Ack {
			t.Errorf("%s: answered with %x, want %s", c.Note, raw, c.Ack)
		}
		return
	case c.Kind == "0x8a":
		if f, raw := t.read(); f.Header[0] != 0x8a || len(f.Body) != 6 || f.Serial != c.Serial {
			t.Errorf("%s: answered with %x", c.Note, raw)
		}
		return
	case t.protocol.Name == "gt06" || c.Kind == "0x0001" || c.Kind == "0x0201":
		return
	case c.Kind == "0x0100":
		want = fmt.Sprintf("8100 %04x00", c.Serial)
	case c.Kind == "0x0102": // with another platform's code
		want = fmt.Sprintf("8001 %04x010201", c.Serial)
	default:
		want = fmt.Sprintf("8001 %04x%s00", c.Serial, c.Kind[2:])
	}
	f, raw := t.read()
	if bytes.HasPrefix(f.Header, []byte{0x82, 0x03}) { // This confirms an alarm in the sample before.
		f, raw = t.read()
	}
	if !bytes.HasPrefix(fmt.Appendf(nil, "%x %x", f.Header[:2], f.Body), []byte(want)) || !bytes.Contains(hex.AppendEncode(nil, f.Header), []byte(c.Terminal)) {
		t.Errorf("%s: answered with %x, want %s", c.Note, raw, want)
	}
}

func (c sample) matches(p map[string]any) bool {
	near := func(property string, want float64) bool {
		got, ok := p[property].(float64)
		return ok && math.Abs(got-want) <= 1e-5
	}
	var at any
	if c.Time != nil {
		at = c.Time.UnixMilli()
	}
	return near("lat", c.Lat) && near("lon", c.Lon) && near("speed", c.Speed) && p["course"] == int64(c.Course) && p["valid"] == c.Valid && p["time"] == at
}
