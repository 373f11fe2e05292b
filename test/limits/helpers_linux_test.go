package limits

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { rig.Main(m) }

// What a server may take in all of a test.
const (
	memoryCap  = 1 << 30
	secondsCap = 30
)

// start runs `mooring up` with every kind of listener. Two Agents are already connected: the Admin, and one called "echo".
func start(t testing.TB, flags ...string) *testbed.Deployment {
	return startUnder(testbed.New(t), nil, flags...)
}

// startUnder is start for a server that another command runs.
func startUnder(d *testbed.Deployment, under []string, flags ...string) *testbed.Deployment {
	d.Settings.Gateway.TLS = false
	d.StartUp(append([]string{
		"--stomp.listen=0", `--devices=[{protocol: gt06, listen: "127.0.0.1:0", allow: ["*"]}]`, "--gateway.tls=false", "--stomp.tls=false",
		"--gateway.admit-rate=1000000", "--gateway.register-timeout=10m", "--gateway.ping=10m", "--queues.disk-reserve=64KiB",
	}, flags...), func(p *rig.Process) { p.Under = under })
	// The kernel ends a server that passes either limit, however busy the machine is with other things.
	setResourceLimit(d, unix.RLIMIT_DATA, memoryCap, memoryCap)
	setResourceLimit(d, unix.RLIMIT_CPU, secondsCap, secondsCap)
	d.Connect("echo", testbed.Echo)
	d.Admin = newAgent(d)
	rig.Eventually(d, "the login server has joined", func() bool { return d.Metric("mooring_gateway_links") >= 3 })
	return d
}

func setResourceLimit(d *testbed.Deployment, resource int, now, most uint64) {
	d.Check(unix.Prlimit(d.Up.Cmd.Process.Pid, resource, &unix.Rlimit{Cur: now, Max: most}, nil))
}

func anyone() *wire.Claims { return &wire.Claims{Name: "anyone", Shared: true, Admin: true} }

func newAgent(d *testbed.Deployment) *agent.Agent { return d.ConnectAs(anyone(), nil) }

// logIn starts a terminal's session. The channel is closed once it has been through its NAT tests.
func logIn(d *testbed.Deployment, name string) <-chan struct{} {
	classified := make(chan struct{})
	tell := sync.OnceFunc(func() { close(classified) })
	u, err := loginclient.New(loginclient.Config{
		Server: d.Addr["balancer"], Token: d.Issue(&wire.Claims{Name: name}),
		OnChange: func(status loginstate.Status) {
			if status.Classified() {
				tell()
			}
		},
	})
	d.Check(err)
	ctx, stop := context.WithCancel(d.Ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = u.Run(ctx) }) // a refusal shows as a wait for the channel
	d.Cleanup(func() { stop(); running.Wait() })
	return classified
}

// tryConnect returns the outcome of an Agent's first try.
func tryConnect(d *testbed.Deployment) error {
	ctx, giveUp := context.WithCancel(d.Ctx)
	defer giveUp()
	config := d.Config(anyone())
	config.OnChange = func(status agent.Status) {
		if status.Err != nil {
			giveUp()
		}
	}
	a, err := agent.Connect(ctx, config)
	if err == nil {
		d.Cleanup(a.Close)
	}
	return err
}

func dialMany(d *testbed.Deployment, listener string, count int) (hangUp func()) {
	var files unix.Rlimit
	d.Check(unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	if files.Cur < 8192 {
		d.Skipf("needs a limit of 8192 open files, not %d", files.Cur)
	}
	conns := make([]net.Conn, count)
	for i := range conns {
		conns[i] = d.Dial(listener)
	}
	return func() {
		for _, conn := range conns {
			conn.Close()
		}
	}
}

// rawConnection registers a client that, unlike an Agent, keeps to no limit of its own accord.
func rawConnection(d *testbed.Deployment) net.Conn {
	conn, tok := d.Dial("gateway"), d.Issue(anyone())
	hello := &wire.Hello{Version: wire.Version, Claims: tok.Public, Nonce: make([]byte, 16), Instance: rand.Uint64()}
	var challenge wire.Challenge
	d.Check(stream.Exchange(conn, wire.KindHello, hello, wire.KindChallenge, &challenge))
	proof, _ := tok.Proofs(hello.Nonce, challenge.Nonce)
	d.Check(stream.Exchange(conn, wire.KindProof, &wire.Proof{Proof: proof}, wire.KindWelcome, new(wire.Welcome)))
	return conn
}

// ping writes frames to a connection, and returns why it was closed, if it was.
func ping(conn net.Conn, frames []byte) error {
	_, _ = conn.Write(wire.AppendFrame(frames, wire.KindPing, &wire.Ping{})) // the reason is in what comes back
	return stream.Expect(conn, wire.KindPong, new(wire.Pong))
}

// A client speaks STOMP, with | for a line's end and ^ for a frame's.
type client struct {
	conn net.Conn
	in   *bufio.Reader
}

func connectSTOMP(d *testbed.Deployment) *client {
	conn := d.Dial("stomp")
	c := &client{conn, bufio.NewReader(conn)}
	_, err := c.ask("CONNECT|accept-version:1.2|passcode:"+d.Token(anyone())+"||^", "CONNECTED")
	d.Check(err)
	return c
}

// ask writes frames, and returns the next that has the command. An ERROR is an error.
func (c *client) ask(frames, command string) (string, error) {
	_, unwritten := strings.NewReplacer("|", "\n", "^", "\x00").WriteString(c.conn, frames)
	for {
		switch frame, err := c.in.ReadString(0); {
		case err != nil:
			return "", cmp.Or(unwritten, err)
		case strings.HasPrefix(frame, command):
			return frame, nil
		case strings.HasPrefix(frame, "ERROR"):
			return "", fmt.Errorf("%q", frame)
		}
	}
}

// do returns once the frames have taken effect.
func (c *client) do(frames string) error {
	_, err := c.ask(frames+"BEGIN|transaction:do||^ABORT|transaction:do|receipt:done||^", "RECEIPT\nreceipt-id:done")
	return err
}

// expectServing checks that the first Agents still reach each other, and that the log is short.
func expectServing(d *testbed.Deployment) {
	d.Helper()
	_, err := d.Admin.Request(d.Ctx, "echo", nil)
	d.Check(err)
	if lines := d.Logs.Count("\n"); lines > 20 {
		d.Errorf("the log has %d lines", lines)
	}
}

// expectIdle waits for a moment in which the server takes next to no processor time.
func expectIdle(d *testbed.Deployment) {
	d.Helper()
	rig.Eventually(d, "the server does not spin", func() bool {
		before := serverTime(d)
		time.Sleep(300 * time.Millisecond)
		return serverTime(d)-before < 15*time.Millisecond
	})
}

func serverTime(d *testbed.Deployment) time.Duration { return processTime(d, d.Up.Cmd.Process.Pid) }

func processTime(t testing.TB, pid int) time.Duration {
	var used unix.Timespec
	rig.Check(t, unix.ClockGettime(int32(^pid<<3|2), &used)) // as clock_getcpuclockid numbers it
	return time.Duration(used.Nano())
}

func expectPeakBelow(d *testbed.Deployment, mib float64) {
	d.Helper()
	peak := d.Up.PeakMiB()
	d.Logf("the server's memory peaked at %.0f MiB", peak)
	if peak >= mib {
		d.Errorf("want less than %.0f MiB", mib)
	}
}
