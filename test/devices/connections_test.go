package devices

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	trackerfrontend "github.com/mooring/mooring/internal/frontend/tracker"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestNewestConnectionWinsWithoutGoingOffline(t *testing.T) {
	d := start(t, nil)
	next := follow(d, name.Presence, agent.SubscribeOptions{Selector: "terminal = '" + van + "'"})
	old, tracker := logIn(d, "jt808", phone), logIn(d, "jt808", phone)
	old.awaitClose()
	wait := ask(d, van, "locate", "")
	tracker.obey()
	_, err := wait()
	d.Check(err)
	tracker.conn.Close()
	for i, online := range []bool{true, false} {
		if m := next(); m.Properties["online"] != online || m.Properties["sequence"] != int64(i+1) {
			t.Errorf("presence event %d is %s", i+1, m.Body)
		}
	}
	d.AwaitMetric(`mooring_devices_connected{protocol="jt808"}`, 0)
}

func TestSilentConnectionsAreClosed(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Devices[1].Idle, c.Gateway.RegisterTimeout = time.Second, 3*time.Second })
	silent, stranger, patient := logIn(d, "gt06", imei), dial(d, "gt06"), logIn(d, "jt808", phone)
	silent.awaitClose()
	stranger.awaitClose()
	patient.write(patient.terminal.Report(somewhere))
	patient.read()
	d.AwaitMetric(`mooring_gateway_links_closed_total{reason="idle"}`, 1)
}

func TestAllowListsChangeWhileRunning(t *testing.T) {
	d := start(t, func(c *server.Settings) {
		c.Devices[0].Allow, c.Devices[1].Allow, c.Devices[2].Networks = []string{"13900000001"}, []string{}, []string{"192.0.2.0/24"}
	})
	tracker, kept := logIn(d, "jt808", phone), logIn(d, "jt808", "00000000"+phone)
	dial(d, "kv").awaitClose()
	sayHello(d, "gt06", imei).awaitClose()
	sayHello(d, "gt06", imei).awaitClose()

	reply, err := ask(d, trackerfrontend.ServiceName, "refused", "")()
	d.Check(err)
	var refused []trackerfrontend.Refusal
	d.Check(json.Unmarshal(reply.Body, &refused))
	if len(refused) != 2 || refused[0].ID != imei || refused[0].Count != 2 || refused[1].Protocol != "kv" {
		t.Errorf("refused: %+v", refused)
	}
	if who, _ := d.Admin.Who(d.Ctx, "gt06/"+imei); !strings.Contains(who.GetRefusal(), "allow") {
		t.Errorf("who: %v", who)
	}

	changed := slices.Clone(d.Settings.Devices)
	changed[0].Allow, changed[1].Allow = []string{"00000000*"}, []string{"86*"}
	d.Check(d.Server.AllowDevices(changed))
	tracker.awaitClose()
	logIn(d, "gt06", imei)
	changed[0].Allow, changed[1].Zone = []string{}, "+01:00"
	if d.Server.AllowDevices(changed) == nil || d.Server.AllowDevices(changed[:1]) == nil {
		t.Error("more than the lists changed, and that was accepted")
	}
	kept.write(kept.terminal.Report(somewhere))
	kept.read()
}

// lines is a protocol from outside: each line is a frame, and its first word the type.
func lines() *device.Protocol {
	return &device.Protocol{
		Name: "lines", MaxFrame: 100,
		Split: func(data []byte) (device.Frame, int, error) {
			end := bytes.IndexByte(data, '\n')
			kind, body, _ := bytes.Cut(data[:max(end, 0)], []byte(" "))
			return device.Frame{Type: string(kind), Body: body}, end + 1, nil
		},
		Handlers: map[string]device.Handler{
			"login": {Up: func(d *device.Device, f device.Frame) error { return d.Login(string(f.Body)) }},
			"flood": {Up: func(d *device.Device, _ device.Frame) error { d.Write(make([]byte, 32<<20)); return nil }},
			"panic": {Down: func(*device.Command) error { panic("oops") }},
			"id":    {Down: func(c *device.Command) error { c.Reply(device.Message{Body: []byte(c.Device.ID())}); return nil }},
		},
	}
}

func awaitAnswer(d *testbed.Deployment, who string) {
	rig.Eventually(d, who+" answers", func() bool {
		_, err := ask(d, who, "id", "")()
		return err == nil
	})
}

func TestPanicClosesThatDeviceAlone(t *testing.T) {
	d := start(t, nil, lines())
	doomed, other := dial(d, "lines"), dial(d, "lines")
	doomed.write([]byte("login a\n"))
	other.write([]byte("login b\n"))
	awaitAnswer(d, "lines/a")
	if _, err := ask(d, "lines/a", "panic", "")(); !errors.Is(err, agent.ErrLeft) {
		t.Errorf("the request ended with %v", err)
	}
	doomed.awaitClose()
	awaitAnswer(d, "lines/b")
	d.AwaitMetric(`mooring_devices_panics_total{protocol="lines"}`, 1)
}

func TestDeviceThatDoesNotReadCanBeReplaced(t *testing.T) {
	d := start(t, nil, lines())
	deaf := dial(d, "lines")
	deaf.write([]byte("login a\nflood\n"))
	_, err := deaf.conn.Read(make([]byte, 1))
	d.Check(err)
	dial(d, "lines").write([]byte("login a\n"))
	awaitAnswer(d, "lines/a")
}

func TestNamesOfDevicesAreTheirsAlone(t *testing.T) {
	d := start(t, nil, lines())
	for _, claims := range []*wire.Claims{{Name: "lines/a"}, {Name: van, Temporary: true}} {
		if _, err := agent.Connect(d.Ctx, d.Config(claims)); !errors.Is(err, agent.ErrRefused) {
			t.Errorf("an Agent called %s: %v", claims.Name, err)
		}
	}
	for _, id := range []string{"a/~0", "", "\xff", strings.Repeat("a", 65)} {
		tracker := dial(d, "lines")
		tracker.write([]byte("login " + id + "\n"))
		tracker.awaitClose()
	}
}
