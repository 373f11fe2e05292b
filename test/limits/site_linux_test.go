package limits

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/testkit/rig"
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

var key = token.NewKey()

// A site is `mooring up` with every kind of listener, and two Agents that it already serves.
type site struct {
	testing.TB
	*rig.Process
	ctx   context.Context
	log   *log
	asker *agent.Agent
}

// A log keeps what a process says.
type log struct {
	testing.TB
	mu    sync.Mutex
	lines []string
}

func (l *log) Logf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

func (l *log) read() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

func (l *log) has(text string) bool { return strings.Contains(strings.Join(l.read(), "\n"), text) }

func newSite(t testing.TB, args ...string) *site { return startSite(t, t.TempDir(), nil, args...) }

func startSite(t testing.TB, data string, under []string, args ...string) *site {
	s := &site{TB: t, ctx: rig.Context(t), log: &log{TB: t}}
	t.Cleanup(func() {
		if lines := s.log.read(); t.Failed() {
			t.Log(strings.Join(lines[:min(len(lines), 50)], "\n"))
		}
	})
	s.Process = (&rig.Process{T: s.log, Program: "mooring", Under: under, Env: []string{"MOORING_KEY=" + key.Text()}, Args: append([]string{
		"up", "--data", data, "--balancer.port=0", "--login.port=0", "--gateway.port=0", "--http.listen=0", "--stomp.listen=0",
		`--devices=[{protocol: gt06, listen: "127.0.0.1:0", allow: ["*"]}]`, "--gateway.tls=false", "--stomp.tls=false",
		"--gateway.admit-rate=1000000", "--gateway.register-timeout=10m", "--gateway.ping=10m", "--queues.disk-reserve=64KiB",
	}, args...)}).Start()
	// The kernel ends a server that passes either, however busy the machine is with other things.
	s.limit(unix.RLIMIT_DATA, memoryCap, memoryCap)
	s.limit(unix.RLIMIT_CPU, secondsCap, secondsCap)
	echo := s.config(&wire.Claims{Name: "echo"})
	echo.Handlers = map[string]agent.Handler{"*": func(_ context.Context, m *agent.Message) (*agent.Message, error) { return m, nil }}
	s.connect(echo)
	s.asker = s.agent()
	rig.Eventually(t, "the login server has joined", func() bool { return s.Metric("mooring_gateway_links") >= 3 })
	return s
}

func (s *site) limit(resource int, now, most uint64) {
	s.check(unix.Prlimit(s.Cmd.Process.Pid, resource, &unix.Rlimit{Cur: now, Max: most}, nil))
}

func (s *site) check(err error) {
	s.Helper()
	rig.Check(s, err)
}

func (s *site) token(claims *wire.Claims) *token.Token {
	tok, err := key.Issue(claims, time.Now())
	s.check(err)
	return tok
}

func anyone() *wire.Claims { return &wire.Claims{Name: "anyone", Shared: true, Admin: true} }

func (s *site) config(claims *wire.Claims) agent.Config {
	return agent.Config{Gateways: []string{s.Ready["gateway"]}, Token: s.token(claims).Text(), NoLogin: true, NoTLS: true}
}

func (s *site) connect(config agent.Config) *agent.Agent {
	a, err := agent.Connect(s.ctx, config)
	s.check(err)
	s.Cleanup(a.Close)
	return a
}

func (s *site) agent() *agent.Agent { return s.connect(s.config(anyone())) }

// logIn starts a terminal's session. The channel is closed once it has been through its NAT tests.
func (s *site) logIn(name string) <-chan struct{} {
	classified := make(chan struct{})
	tell := sync.OnceFunc(func() { close(classified) })
	u, err := loginclient.New(loginclient.Config{
		Server: s.Ready["balancer"], Token: s.token(&wire.Claims{Name: name}),
		OnChange: func(status loginstate.Status) {
			if status.Classified() {
				tell()
			}
		},
	})
	s.check(err)
	ctx, stop := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = u.Run(ctx) }) // a refusal shows as a wait for the channel
	s.Cleanup(func() { stop(); running.Wait() })
	return classified
}

// tryConnect returns the outcome of an Agent's first try.
func (s *site) tryConnect() error {
	ctx, giveUp := context.WithCancel(s.ctx)
	defer giveUp()
	config := s.config(anyone())
	config.OnChange = func(status agent.Status) {
		if status.Err != nil {
			giveUp()
		}
	}
	a, err := agent.Connect(ctx, config)
	if err == nil {
		s.Cleanup(a.Close)
	}
	return err
}

func (s *site) send(a *agent.Agent, to string, m *agent.Message) error {
	receipt, err := a.Send(s.ctx, to, m)
	if err != nil {
		return err
	}
	return receipt.Wait(s.ctx)
}

// dial connects to a listener, as the ready line names it.
func (s *site) dial(listener string) net.Conn {
	conn, err := net.Dial("tcp", s.Ready[listener])
	s.check(err)
	s.Cleanup(func() { conn.Close() })
	s.check(conn.SetDeadline(time.Now().Add(rig.Patience)))
	return conn
}

func (s *site) dialMany(listener string, count int) (hangUp func()) {
	var files unix.Rlimit
	s.check(unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	if files.Cur < 8192 {
		s.Skipf("needs a limit of 8192 open files, not %d", files.Cur)
	}
	conns := make([]net.Conn, count)
	for i := range conns {
		conns[i] = s.dial(listener)
	}
	return func() {
		for _, conn := range conns {
			conn.Close()
		}
	}
}

// link registers a client that, unlike an Agent, keeps to no limit of its own accord.
func (s *site) link() net.Conn {
	conn, tok := s.dial("gateway"), s.token(anyone())
	hello := &wire.Hello{Version: wire.Version, Claims: tok.Public, Nonce: make([]byte, 16), Instance: rand.Uint64()}
	var challenge wire.Challenge
	s.check(stream.Exchange(conn, wire.KindHello, hello, wire.KindChallenge, &challenge))
	proof, _ := tok.Proofs(hello.Nonce, challenge.Nonce)
	s.check(stream.Exchange(conn, wire.KindProof, &wire.Proof{Proof: proof}, wire.KindWelcome, new(wire.Welcome)))
	return conn
}

// ping writes frames to a link, and returns why it was closed, if it was.
func ping(link net.Conn, frames []byte) error {
	_, _ = link.Write(wire.AppendFrame(frames, wire.KindPing, &wire.Ping{})) // the reason is in what comes back
	return stream.Expect(link, wire.KindPong, new(wire.Pong))
}

// A client speaks STOMP, with | for a line's end and ^ for a frame's.
type client struct {
	conn net.Conn
	in   *bufio.Reader
}

func (s *site) stomp() *client {
	conn := s.dial("stomp")
	c := &client{conn, bufio.NewReader(conn)}
	_, err := c.ask("CONNECT|accept-version:1.2|passcode:"+s.token(anyone()).Text()+"||^", "CONNECTED")
	s.check(err)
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
func (s *site) expectServing() {
	s.Helper()
	_, err := s.asker.Request(s.ctx, "echo", nil)
	s.check(err)
	if lines := len(s.log.read()); lines > 20 {
		s.Errorf("the log has %d lines", lines)
	}
}

// expectCalm waits for a moment in which the server takes next to no processor time.
func (s *site) expectCalm() {
	s.Helper()
	rig.Eventually(s, "the server does not spin", func() bool {
		before := s.cpu()
		time.Sleep(300 * time.Millisecond)
		return s.cpu()-before < 15*time.Millisecond
	})
}

func (s *site) cpu() time.Duration { return processTime(s, s.Cmd.Process.Pid) }

func processTime(t testing.TB, pid int) time.Duration {
	var used unix.Timespec
	rig.Check(t, unix.ClockGettime(int32(^pid<<3|2), &used)) // as clock_getcpuclockid numbers it
	return time.Duration(used.Nano())
}

func (s *site) expectPeakBelow(mib int) {
	s.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Cmd.Process.Pid))
	s.check(err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	s.check(err)
	s.Logf("the server's memory peaked at %d MiB", kib>>10)
	if kib>>10 >= mib {
		s.Errorf("want less than %d MiB", mib)
	}
}
