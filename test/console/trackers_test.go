package console

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/tracker/gt06"
	"github.com/mooring/mooring/internal/testkit/browser"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	gt06Listener = `[{protocol: gt06, listen: "127.0.0.1:0", allow: []}]`
	vanID        = "860000000000001"
	van          = "gt06/" + vanID
	// strangeFrame is a GT06 frame of the type 0x7F, which does not exist.
	strangeFrame = "\x78\x78\x05\x7f\x00\x01\x49\x1f\x0d\x0a"
)

// A gt06Tracker is the tracker's side of a connection.
type gt06Tracker struct {
	*gt06.Terminal
	o    *operator
	conn net.Conn
}

func (o *operator) dialTracker(imei string) gt06Tracker {
	tracker := gt06Tracker{Terminal: rig.Must(gt06.NewTerminal(imei)), o: o, conn: o.Dial("gt06")}
	o.Check(tracker.conn.SetDeadline(time.Time{}))
	tracker.write(tracker.Hello())
	return tracker
}

func (g gt06Tracker) write(frame []byte) {
	g.o.Helper()
	_, err := g.conn.Write(frame)
	g.o.Check(err)
}

// bridge connects with a bridge token that the API has issued.
func (o *operator) bridge(tokenName string) *agent.Agent {
	issued := o.call(200, "POST token", fmt.Sprintf(`{"name": %q, "bridge": true}`, tokenName))
	return o.ConnectToken(o.field(issued, "token"))
}

func (o *operator) reportAlarms(bridge *agent.Agent, id string, alarms ...string) {
	o.Helper()
	position := &wire.Position{Time: time.Now().UnixMilli(), Lat: 51.49, Lon: -0.15 + float64(len(id))/100, Valid: true, Alarms: alarms}
	o.Check(bridge.ReportPosition(o.Context(), &wire.BridgedPosition{Id: id, Position: position}))
}

// awaitSOS returns the time of a tracker's open SOS, once that is another than earlier.
func (o *operator) awaitSOS(tracker, earlier string) string {
	var terminal struct{ Tracker struct{ SOS string } }
	rig.Eventually(o, tracker+" has a new SOS", func() bool {
		o.Check(json.Unmarshal([]byte(o.call(200, "GET terminal?name="+tracker, "")), &terminal))
		return terminal.Tracker.SOS != "" && terminal.Tracker.SOS != earlier
	})
	return terminal.Tracker.SOS
}

// restart kills the server, and starts it again with the console at the same address.
func (o *operator) restart() {
	o.Up.Stop(os.Kill)
	o.Up.Args = append(o.Up.Args, "--http.listen", o.Addr["http"])
	o.Up.Start()
	o.client.CloseIdleConnections()
}

func TestAcknowledgingAnSOSLeavesALaterOneOpen(t *testing.T) {
	o := up(t)
	bridge := o.bridge("acme")
	o.reportAlarms(bridge, "van", "sos")
	first := o.awaitSOS("acme/van", "")
	o.reportAlarms(bridge, "van")
	o.reportAlarms(bridge, "van", "sos")
	second := o.awaitSOS("acme/van", first)
	acknowledging := func(sos string) string { return fmt.Sprintf(`{"name": "acme/van", "sos": %q}`, sos) }

	o.as(viewerOf("support")).call(403, "POST acknowledge", acknowledging(second))
	desk := o.as(operatorOf("desk", "acme/*"))
	desk.call(400, "POST acknowledge", acknowledging("now"))
	desk.call(200, "POST acknowledge", acknowledging(first))
	o.expectContains(desk.call(200, "GET fleet?where=sos", ""), `"sos_open":true`, `"lat":51.49`, `"device":true`)
	desk.call(200, "POST acknowledge", acknowledging(second))
	o.expectContains(desk.call(200, "GET fleet?where=sos", ""), `"matching":0`)
	desk.call(404, "POST acknowledge", `{"name": "acme/van"}`)
	o.awaitResponse("GET audit?name=acme/van", `"acknowledged"[^}]*"actor":"desk"`)
}

func TestTheStreamHasOnlyEventsAboutTheirSender(t *testing.T) {
	o := up(t)
	events := o.stream("GET events?topics=events", "")
	events.expect("ready", "")
	door := o.ConnectAs(&wire.Claims{Name: "door"}, nil)
	for _, forged := range [][2]string{
		{"acme/van", `{"terminal": "acme/van", "event": "sos"}`},
		{"door", `{"terminal": "acme/van", "Terminal": "door", "event": "sos"}`},
		{"acme/van", `{"terminal": "door", "event": "sos"}`},
		{"door", "no JSON"},
		{"door", `{"terminal": "door", "event": "tamper"}`},
	} {
		o.Send(door, name.Events, &agent.Message{Body: []byte(forged[1]), Properties: map[string]any{"terminal": forged[0]}})
	}
	events.expect("events", "tamper")
	o.reportAlarms(o.bridge("acme"), "van", "power-cut")
	events.expect("events", "power-cut")
}

func TestAnSOSStaysOnEveryPageUntilItIsAcknowledged(t *testing.T) {
	o := up(t)
	acme := o.bridge("acme")
	p := browser.Open(t)
	signIn := func(claims *wire.Claims) {
		p.Paste("#token", o.Token(claims))
		p.Press("\r")
		p.Sees(".account", claims.Name)
	}
	p.Go(o.local.Console)
	signIn(viewerOf("acme-viewer", "acme/*"))
	o.reportAlarms(o.bridge("zenith"), "van", "sos")
	o.reportAlarms(acme, "parked")
	o.reportAlarms(acme, "van", "sos")
	p.Sees(".sos", "acme/van")
	o.restart()

	p.Go(o.local.Console + "/?reloaded#/map")
	p.Sees(".heading", "2 vehicles")
	p.Sees("button[value='acme/van']", "SOS")
	checkLayout(t, p, "sos-map")
	for _, page := range []string{"overview", "queues", "fleet"} {
		p.Click("nav a[href='#/" + page + "']")
		p.Until(fmt.Sprintf(`document.title.toLowerCase().startsWith("sos · %s")`, page))
		p.Sees(".sos", "acme/van")
	}
	p.Lacks(".sos button, .sos a[href*=zenith]")
	p.Sees("td .badge", "SOS")

	p.Click("[aria-label='Sign out']")
	signIn(operatorOf("desk"))
	p.Sees(".sos", "2 SOS")
	checkLayout(t, p, "sos-fleet")
	for _, tracker := range []string{"zenith/van", "acme/van"} {
		p.Click(".sos button[value='" + tracker + "']")
		p.Sees("dialog", tracker)
		p.Click("dialog .primary")
		p.Until(fmt.Sprintf(`!document.querySelector("dialog, .sos button[value='%s']")`, tracker))
	}
	p.Lacks(".sos")
	p.Until(`document.title.startsWith("Fleet")`)
}

// drive reports a trip of so many positions, the last of which has an SOS.
func (g gt06Tracker) drive(positions int) {
	began := time.Now().Add(-time.Hour)
	for i := range positions {
		at := device.Position{
			Time: began.Add(time.Duration(i) * time.Minute), Valid: true, Speed: 42, Course: 75,
			Lat: 51.47 + float64(i)/1000 + math.Sin(float64(i)/3)/250, Lon: -0.2 + float64(i)/300,
		}
		if i == positions-1 {
			at.Alarms = device.SOS
		}
		g.write(g.Report(at))
	}
}

// answerCommand reads until the gateway sends a command, which must have the given text, and answers it.
func (g gt06Tracker) answerCommand(text string) {
	g.o.Helper()
	g.o.Check(g.conn.SetReadDeadline(time.Now().Add(rig.Timeout)))
	var unread []byte
	for {
		next := make([]byte, 1)
		_, err := io.ReadFull(g.conn, next)
		g.o.Check(err)
		unread = append(unread, next...)
		frame, length, err := gt06.Protocol().Split(unread)
		g.o.Check(err)
		if length == 0 {
			continue
		}
		unread = nil
		answer, _, err := g.Take(frame, device.Position{})
		g.o.Check(err)
		if answer != nil {
			g.o.expectContains(string(frame.Body), text)
			g.write(answer)
			return
		}
	}
}

func TestATrackerIsAllowedFoundAndCommanded(t *testing.T) {
	o := up(t, "--devices", gt06Listener)
	o.dialTracker("350000000000007")
	o.dialTracker(vanID)
	o.awaitResponse("GET refused", `"matching":2`)
	o.as(operatorOf("desk")).call(403, "GET refused", "")
	p := browser.Open(t)
	p.Go(o.link)
	p.Click("nav a[href='#/refused']")
	p.Click("button[value='" + van + "']")
	p.Click("dialog .primary")
	p.Sees("td", "Registered")
	checkLayout(t, p, "refused")

	tracker := o.dialTracker(vanID)
	tracker.write([]byte(strangeFrame))
	tracker.drive(30)
	o.awaitSOS(van, "")
	o.awaitResponse("GET history?kind=position&name="+van, `"alarms":\["sos"\]`)
	p.Click("td.name a")
	p.Sees(".figure", "42 km/h")
	p.Sees(".track", "30 positions")
	p.Sees(".events", "SOS at 51.4")
	p.Sees("dt", "Satellites")
	p.Sees(".unknown", "unknown frame")
	p.Until(`!document.querySelector("main").innerText.includes("NAT")`)
	checkLayout(t, p, "tracker-sos")
	if points := strings.Count(p.Download("[name=gpx]", "mooring-history.gpx"), "<trkpt"); points != 30 {
		t.Errorf("the GPX file has %d points", points)
	}
	if lines := strings.Count(p.Download("[name=csv]", "mooring-history.csv"), "\n"); lines != 31 {
		t.Errorf("the CSV file has %d lines", lines)
	}
	p.Click("dd [name=acknowledge]")
	p.Click("dialog .primary")
	p.Sees("dd", "Acknowledged")
	browser.Eval[bool](p, `scrollTo(0, 700), true`)
	checkLayout(t, p, "tracker-readings")

	p.Click("[name=engine-stop]")
	p.Sees("dialog", "Stop the engine of "+van)
	checkLayout(t, p, "engine-stop")
	p.Press("\r") // the focus starts on Cancel
	p.Until(`!document.querySelector("dialog, .command .loading")`)
	p.Click("[name=engine-stop]")
	p.Click("dialog .primary")
	tracker.answerCommand("Relay,1#")
	p.Sees(".command output pre", "OK")
}
