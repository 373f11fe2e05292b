package devices

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

// A reportedFault is an input from a public bug report, and the right result in words.
type reportedFault struct {
	Source, Area, Expected string
	Input                  []string
}

// find returns the groups of a pattern in the expected result, or nil.
func (r reportedFault) find(pattern string) []string {
	return regexp.MustCompile(pattern).FindStringSubmatch(r.Expected)
}

func TestReportedTrackerFaults(t *testing.T) {
	dir := os.Getenv("MOORING_CASES")
	if dir == "" {
		t.Skip("MOORING_CASES names no folder of captured frames")
	}
	content, err := os.ReadFile(filepath.Join(dir, "reports.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	replays := map[string]func(*testbed.Deployment, reportedFault){"gt06": replayGT06, "jt808": replayJT808}
	for line := range bytes.Lines(content) {
		var r reportedFault
		if err := json.Unmarshal(line, &r); err != nil {
			t.Fatal(err)
		}
		if replay := replays[r.Area]; replay != nil {
			t.Run(r.Source, func(t *testing.T) { replay(start(t, nil), r) })
		}
	}
}

func replayGT06(d *testbed.Deployment, r reportedFault) {
	nextPosition := followPositions(d)
	nextEvent := follow(d, name.Events, agent.SubscribeOptions{Durable: "events"})
	t := logIn(d, "gt06", imei)
	for _, frame := range r.Input {
		t.write(devicetest.Hex(frame))
	}
	switch answer := r.find(`^answer (\w+)`); {
	case answer != nil:
		if _, raw := t.read(); !bytes.Equal(raw, devicetest.Hex(answer[1])) {
			d.Errorf("answered with %x, want %s", raw, answer[1])
		}
	case len(r.Input) > 1: // An alarm in a heartbeat lies between two positions.
		t.write(t.terminal.Report(somewhere))
		got := fmt.Sprint(nextPosition().Properties["alarm"], nextPosition().Properties["alarm"], nextPosition().Properties["alarm"])
		if want := "0 " + r.find(`alarm (\d+)`)[1] + " 0"; got != want {
			d.Errorf("the positions have the alarms %s, want %s", got, want)
		}
	default:
		r.checkPosition(d, nextPosition())
	}

	// An alarm of another kind comes last, to show that the input has raised nothing more.
	const doorHeartbeat = "7878 0a 13 40 05 03 14 01 0063 f03e 0d0a"
	t.write(devicetest.Hex(doorHeartbeat))
	want := []string{"door"}
	if alarm := r.find(`alarm \d+ \((.+?)\)`); alarm != nil {
		want = []string{strings.NewReplacer(" ", "-", "tampering", "tamper").Replace(alarm[1]), "door"}
	}
	for _, event := range want {
		if m := nextEvent(); m.Properties["event"] != event {
			d.Fatalf("the event is %s, want %s", m.Body, event)
		}
	}
}

func (r reportedFault) checkPosition(d *testbed.Deployment, m *agent.Message) {
	place := r.find(`lat (\S+), lon (\S+), (\d+) km/h, ([-\d:TZ]+)`)
	at, err := time.Parse(time.RFC3339, place[4])
	d.Check(err)
	want := []string{`"lat":` + place[1], `"lon":` + place[2], `"speed":` + place[3], `"time":` + strconv.FormatInt(at.UnixMilli(), 10)}
	for _, field := range []string{"alarm", "battery", "signal"} {
		if value := r.find(field + ` (\d+)`); value != nil {
			want = append(want, fmt.Sprintf("%q:%s", field, value[1]))
		}
	}
	if strings.Contains(r.Expected, "ignition on") {
		want = append(want, `"ignition":true`)
	}
	for _, part := range want {
		if !bytes.Contains(m.Body, []byte(part+",")) {
			d.Errorf("the position is %s, want %s in it", m.Body, part)
		}
	}
}

func replayJT808(d *testbed.Deployment, r reportedFault) {
	if command := regexp.MustCompile(`^mooring request jt808/(\d+) '(.+)' --type (\w+)`).FindStringSubmatch(r.Input[0]); command != nil {
		t := logIn(d, "jt808", command[1])
		await := ask(d, "jt808/"+command[1], command[3], command[2])
		t.read()
		t.write(devicetest.Hex(strings.Join(r.Input[1:], "")))
		reply, err := await()
		d.Check(err)
		if want := r.find(`'(.+)'`)[1]; string(reply.Body) != want {
			d.Errorf("the reply is %q, want %q", reply.Body, want)
		}
		return
	}

	request := devicetest.Hex(r.Input[0])
	f, _, err := protocols["jt808"].Split(request)
	d.Check(err)
	id := f.Header[4:10]
	if len(f.Header) > 12 { // the 2019 edition
		id = f.Header[5:15]
	}
	t := logIn(d, "jt808", fmt.Sprintf("%x", id))
	before := time.Now().Truncate(time.Second)
	t.write(request)
	f, raw := t.read()
	var told time.Time
	if b := f.Body; len(b) == 8 && b[7] == 0 {
		told = time.Date(int(b[0])<<8|int(b[1]), time.Month(b[2]), int(b[3]), int(b[4]), int(b[5]), int(b[6]), 0, time.UTC)
	} else {
		told, err = time.Parse("060102150405", fmt.Sprintf("%x", b))
		d.Check(err)
	}
	if !strings.HasPrefix(r.Expected, fmt.Sprintf("%#x", f.Header[:2])) || told.Before(before) || told.After(time.Now()) {
		d.Errorf("answered with %x, want %s", raw, r.Expected)
	}
}
