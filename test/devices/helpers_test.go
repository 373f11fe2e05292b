package devices

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/tracker/gt06"
	"github.com/mooring/mooring/internal/frontend/tracker/jt808"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	phone = "013900000001"
	van   = "jt808/" + phone
	imei  = "860000000000001"
)

var (
	protocols = map[string]*device.Protocol{"jt808": jt808.Protocol(), "gt06": gt06.Protocol()}
	somewhere = device.Position{Time: time.Unix(1735787045, 0), Lat: -35, Lon: 4.5, Speed: 90, Course: 270, Valid: true}
)

// start returns a deployment that listens for jt808, gt06, kv and the extra protocols, in that order.
// Its Admin is called "office". The change may be nil.
func start(t *testing.T, change testbed.Option, extra ...*device.Protocol) *testbed.Deployment {
	t.Parallel()
	d := testbed.New(t)
	d.Protocols = extra
	d.AdminClaims = testbed.Admin("office")
	d.Settings.Gateway.RegisterTimeout = 2 * rig.Timeout // so that no test passes by waiting it out
	names := []string{"jt808", "gt06", "kv"}
	for _, p := range extra {
		names = append(names, p.Name)
	}
	for _, protocol := range names {
		d.Settings.Devices = append(d.Settings.Devices, server.Listener{Protocol: protocol, Listen: "127.0.0.1:0", Allow: []string{"*"}})
	}
	if change != nil {
		d.Apply(change)
	}
	return d.Start()
}

// follow subscribes the office to a destination, and returns a function that waits for its next message.
func follow(d *testbed.Deployment, dest string, options agent.SubscribeOptions) func() *agent.Message {
	sub := d.Subscribe(d.Admin, dest, options)
	return func() *agent.Message {
		d.Helper()
		return d.Receive(sub)
	}
}

// ask starts a request from the office, and returns a function that waits for its end.
func ask(d *testbed.Deployment, to, kind, body string) func() (*agent.Message, error) {
	return d.StartRequest(d.Admin, to, &agent.Message{Type: kind, Body: []byte(body)})
}

func followPositions(d *testbed.Deployment) func() *agent.Message {
	return follow(d, name.Positions, agent.SubscribeOptions{Durable: "all"})
}

// A tracker is a connection that the test drives frame by frame.
type tracker struct {
	*testbed.Deployment
	conn     net.Conn
	protocol *device.Protocol
	terminal interface {
		Hello() []byte
		Report(device.Position) []byte
		Take(device.Frame, device.Position) ([]byte, bool, error)
	}
	greeting []byte // the frame that logged it in
}

func dial(d *testbed.Deployment, protocol string) *tracker {
	return &tracker{Deployment: d, conn: d.Dial(protocol), protocol: protocols[protocol]}
}

// sayHello sends a terminal's first frame.
func sayHello(d *testbed.Deployment, protocol, id string) *tracker {
	t := dial(d, protocol)
	var err error
	if protocol == "jt808" {
		t.terminal, err = jt808.NewTerminal(id)
	} else {
		t.terminal, err = gt06.NewTerminal(id)
	}
	d.Check(err)
	t.write(t.terminal.Hello())
	return t
}

func logIn(d *testbed.Deployment, protocol, id string) *tracker {
	d.Helper()
	t := sayHello(d, protocol, id)
	for {
		f, _ := t.read()
		answer, online, err := t.terminal.Take(f, somewhere)
		d.Check(err)
		if online {
			return t
		}
		t.greeting = answer
		t.write(answer)
	}
}

func (t *tracker) write(b []byte) {
	t.Helper()
	_, err := t.conn.Write(b)
	t.Check(err)
}

// read returns the gateway's next frame, and its bytes.
func (t *tracker) read() (device.Frame, []byte) {
	t.Helper()
	for raw := []byte{0}; ; raw = append(raw, 0) {
		_, err := io.ReadFull(t.conn, raw[len(raw)-1:])
		t.Check(err)
		f, n, err := t.protocol.Split(raw)
		t.Check(err)
		if n > 0 {
			return f, raw
		}
	}
}

// obey answers the next command, and returns its body.
func (t *tracker) obey() string {
	t.Helper()
	f, _ := t.read()
	answer, _, err := t.terminal.Take(f, somewhere)
	t.Check(err)
	t.write(answer)
	return string(f.Body)
}

func (t *tracker) awaitClose() {
	t.Helper()
	if rest, err := io.ReadAll(t.conn); len(rest) > 0 || err != nil && err.(net.Error).Timeout() { //nolint:errorlint // a socket's error
		t.Fatalf("read %x, %v; want the connection closed", rest, err)
	}
}
