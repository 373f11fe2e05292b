// Package e2e runs the real binaries as separate processes.
package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/token"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
	"github.com/mooring/mooring/test/rig"
)

var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "mooring-e2e"); err != nil {
		panic(err)
	}
	if out, err := exec.Command("go", "build", "-o", binaries, "../../cmd/...").CombinedOutput(); err != nil {
		panic(string(out))
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		os.RemoveAll(binaries)
		os.Exit(status)
	}))
}

// long reports whether to run at full length, as CI does.
func long() bool {
	return !testing.Short() && (os.Getenv("MOORING_LONG_TESTS") != "" || os.Getenv("CI") != "")
}

// A process is one running binary.
type process struct {
	t       testing.TB
	program string
	args    []string
	env     []string
	cmd     *exec.Cmd
	readers sync.WaitGroup
	lines   chan string       // of standard output
	ready   map[string]string // the key=value pairs of its ready line
}

// start runs the process until it is ready, and at most until the test ends.
func (p *process) start() *process {
	p.t.Helper()
	cmd := exec.Command(filepath.Join(binaries, p.program), p.args...)
	cmd.Env = append(os.Environ(), p.env...)
	stdout, err := cmd.StdoutPipe()
	rig.Check(p.t, err)
	stderr, err := cmd.StderrPipe()
	rig.Check(p.t, err)
	rig.Check(p.t, cmd.Start())
	p.cmd, p.lines, p.ready = cmd, make(chan string, 1000), make(map[string]string)
	p.t.Cleanup(func() { p.stop(os.Kill) })

	ready := make(chan string, 1)
	p.readers.Go(func() {
		defer close(ready)
		for lines, told := bufio.NewScanner(stderr), false; lines.Scan(); {
			if !told && strings.Contains(lines.Text(), "ready") {
				ready <- lines.Text()
				told = true
			}
			p.t.Logf("%s: %s", p.program, lines.Text())
		}
	})
	p.readers.Go(func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			select {
			case p.lines <- lines.Text():
			default:
			}
		}
	})
	line := rig.Next(p.t, ready)
	if line == "" {
		p.t.Fatalf("%s ended before it was ready", p.program)
	}
	for field := range strings.FieldsSeq(line) {
		key, value, _ := strings.Cut(field, "=")
		p.ready[key] = value
	}
	return p
}

// stop signals the process and returns its exit status.
func (p *process) stop(signal os.Signal) int {
	if p.cmd.ProcessState == nil {
		_ = p.cmd.Process.Signal(signal)
		p.readers.Wait()
		_ = p.cmd.Wait()
	}
	return p.cmd.ProcessState.ExitCode()
}

// metric returns the value of one series.
func (p *process) metric(series string) float64 {
	p.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + p.ready["http"] + "/metrics")
	rig.Check(p.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	rig.Check(p.t, err)
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			n, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
			rig.Check(p.t, err)
			return n
		}
	}
	p.t.Fatalf("%s has no %s", p.program, series)
	return 0
}

// A cluster is a balancer, a gateway and two login servers.
type cluster struct {
	t                 testing.TB
	key               *token.Key
	server            string // the balancer's address
	balancer, gateway *process
	logins            []*process
}

func newCluster(t testing.TB, gatewayArgs ...string) *cluster {
	if runtime.GOOS == "windows" {
		t.Skip("these tests send Unix signals")
	}
	c := &cluster{t: t, key: token.NewKey()}
	common := []string{"--host", rig.Loopback(), "--data", t.TempDir(), "--http.listen", "0"}
	tier := func(program, role string, args ...string) *process {
		p := c.start(program, append(append(args, common...), "--"+role+".port", "0")...)
		address := p.ready[role]
		p.args[len(p.args)-1] = address[strings.LastIndex(address, ":")+1:] // it restarts on the same port
		return p
	}
	c.balancer = tier("lbserver", "balancer")
	c.server = c.balancer.ready["balancer"]
	common = append(common, "--balancers", c.server)
	c.gateway = tier("gateway", "gateway", gatewayArgs...)
	for range 2 {
		c.logins = append(c.logins, tier("loginserver", "login", "--login.heartbeat", "1s"))
	}
	return c
}

func (c *cluster) start(program string, args ...string) *process {
	return (&process{t: c.t, program: program, args: args, env: []string{"MOORING_KEY=" + c.key.Text()}}).start()
}

func (c *cluster) token(claims *wire.Claims) *token.Token {
	tok, err := c.key.Issue(claims, time.Now())
	rig.Check(c.t, err)
	return tok
}

// connect starts an Agent in this process, with one address and one token.
func (c *cluster) connect(name string, handler agent.Handler, adjust ...func(*agent.Config)) *agent.Agent {
	c.t.Helper()
	config := agent.Config{Server: c.server, Token: c.token(&wire.Claims{Name: name}).Text()}
	if handler != nil {
		config.Handlers = map[string]agent.Handler{"*": handler}
	}
	for _, f := range adjust {
		f(&config)
	}
	a, err := agent.Connect(rig.Context(c.t), config)
	rig.Check(c.t, err)
	c.t.Cleanup(a.Close)
	return a
}

// listen starts an Agent in a process of its own, which answers requests.
func (c *cluster) listen(claims *wire.Claims) *process {
	return c.start("mooring", "listen", "--echo", "--json", "--server", c.server, "--token", c.token(claims).Text())
}

// run runs a command to its end, and returns what it printed.
func run(t *testing.T, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(rig.Context(t), filepath.Join(binaries, "mooring"), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("mooring %v: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// fields returns some of a JSON object's values, joined by spaces.
func fields(t *testing.T, object string, keys ...string) string {
	t.Helper()
	var values map[string]any
	rig.Check(t, json.Unmarshal([]byte(object), &values))
	var picked []string
	for _, key := range keys {
		picked = append(picked, fmt.Sprint(values[key]))
	}
	return strings.Join(picked, " ")
}
