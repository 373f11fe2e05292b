package tracking

import (
	"bufio"
	"encoding/json"
	"net"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const van = "line/van"

var epoch = time.Unix(1735787045, 0)

// at returns a position from some seconds after the epoch, whose speed is that number too.
func at(seconds int) device.Position {
	return device.Position{Time: epoch.Add(time.Duration(seconds) * time.Second), Lat: -35, Lon: 4.5, Speed: float64(seconds), Valid: true}
}

// alarmed is at, for a frame that announces alarms once.
func alarmed(seconds int, alarms device.Alarms) device.Position {
	p := at(seconds)
	p.Alarms = alarms
	return p
}

// withBits is at, for a frame that has a status bit for SOS and one for a power cut.
func withBits(seconds int, set device.Alarms) device.Position {
	p := alarmed(seconds, set)
	p.Lasting = device.SOS | device.PowerCut
	return p
}

// A site is a deployment with an admin. In a cluster, the trackers use another gateway than the admin.
type site struct {
	*testbed.Deployment
	trackers *testbed.Deployment
}

// start returns a site that listens for the protocols line and web.
func start(t *testing.T, options ...testbed.Option) *site {
	d := testbed.New(t)
	d.Protocols = []*device.Protocol{lineProtocol("line"), webProtocol()}
	d.AdminClaims = &wire.Claims{Name: "admin", Admin: true, Temporary: true}
	for _, protocol := range d.Protocols {
		d.Settings.Devices = append(d.Settings.Devices, server.Listener{Protocol: protocol.Name, Listen: "127.0.0.1:0", Allow: []string{"van*"}})
	}
	d.Apply(options...)
	return &site{Deployment: d.Start(), trackers: d}
}

func aloneAndInACluster(t *testing.T, test func(*site), options ...testbed.Option) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		test(start(t, options...))
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		s := start(t, append(slices.Clip(options), testbed.Clustered(t, 4))...)
		s.trackers = s.AddGateway()
		test(s)
	})
}

// restart stops all gateways, and starts them again.
func (s *site) restart() {
	clustered := s.trackers != s.Deployment
	if clustered {
		s.trackers.Stop()
	}
	s.Restart()
	if clustered {
		s.trackers.Start()
	}
}

func (s *site) follow(topic string) *agent.Subscription {
	s.Helper()
	return s.Subscribe(s.Admin, topic, agent.SubscribeOptions{})
}

// keepEvents makes the durable subscription that expectEvents reads.
func (s *site) keepEvents() {
	s.Helper()
	s.Check(s.Subscribe(s.Connect("archive", nil), name.Events, agent.SubscribeOptions{Durable: "all"}).Close(s.Ctx))
}

// expectEvents checks all events so far. It need not wait, since a tracker is answered only after its events are stored.
func (s *site) expectEvents(want ...string) []*agent.Message {
	s.Helper()
	events := s.Browse(s.Admin, "durable:archive:all", "")
	var got []string
	for _, m := range events {
		got = append(got, m.Properties["event"].(string))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("the events are %q, want %q", got, want)
	}
	return events
}

// awaitTracker waits until `mooring who` says something of a tracker, and returns what it says.
func (s *site) awaitTracker(tracker, what string, holds func(*wire.Tracker) bool) (latest *wire.Tracker) {
	s.Helper()
	s.AwaitWho(tracker, what, func(t *wire.Terminal) bool {
		latest = t.Tracker
		return latest != nil && holds(latest)
	})
	return latest
}

func (s *site) label(tracker string, labels map[string]string) {
	s.Helper()
	rig.Must(s.Admin.Register(s.Ctx, &wire.Registration{Name: tracker, Labels: labels}))
}

// A tracker is a connection that speaks the line protocol.
type tracker struct {
	testing.TB
	conn  net.Conn
	lines *bufio.Reader
}

func newTracker(t testing.TB, conn net.Conn) *tracker {
	return &tracker{TB: t, conn: conn, lines: bufio.NewReader(conn)}
}

func logIn(d *testbed.Deployment, id string) *tracker {
	d.Helper()
	t := newTracker(d, d.Dial("line"))
	t.exchange("login "+id, "ok")
	return t
}

func (t *tracker) write(line string) {
	t.Helper()
	_, err := t.conn.Write([]byte(line + "\n"))
	rig.Check(t, err)
}

func (t *tracker) read() string {
	t.Helper()
	line, err := t.lines.ReadString('\n')
	rig.Check(t, err)
	return line[:len(line)-1]
}

func (t *tracker) exchange(line, want string) {
	t.Helper()
	t.write(line)
	if got := t.read(); got != want {
		t.Fatalf("the answer to %q is %q, want %q", line, got, want)
	}
}

func encode(p device.Position) string { return string(rig.Must(json.Marshal(p))) }

func (t *tracker) report(positions ...device.Position) {
	t.Helper()
	for _, p := range positions {
		t.exchange("report "+encode(p), "ok")
	}
}
