// Package e2e runs the real binaries as separate processes.
package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A cluster is a balancer, a gateway and two login servers.
type cluster struct {
	t                 testing.TB
	key               *token.Key
	server            string // the balancer's address
	balancer, gateway *rig.Process
	logins            []*rig.Process
}

func newCluster(t testing.TB, gatewayArgs ...string) *cluster {
	if runtime.GOOS == "windows" {
		t.Skip("these tests send Unix signals")
	}
	c := &cluster{t: t, key: token.NewKey()}
	common := []string{"--host", rig.Loopback(), "--data", t.TempDir(), "--http.listen", "0"}
	tier := func(program, role string, args ...string) *rig.Process {
		p := c.start(program, append(append(args, common...), "--"+role+".port", "0")...)
		address := p.Ready[role]
		p.Args[len(p.Args)-1] = address[strings.LastIndex(address, ":")+1:] // it restarts on the same port
		return p
	}
	c.balancer = tier("lbserver", "balancer")
	c.server = c.balancer.Ready["balancer"]
	common = append(common, "--balancers", c.server)
	c.gateway = tier("gateway", "gateway", gatewayArgs...)
	for range 2 {
		c.logins = append(c.logins, tier("loginserver", "login", "--login.heartbeat", "1s"))
	}
	return c
}

func (c *cluster) start(program string, args ...string) *rig.Process {
	return (&rig.Process{T: c.t, Program: program, Args: args, Env: []string{"MOORING_KEY=" + c.key.Text()}}).Start()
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
func (c *cluster) listen(claims *wire.Claims) *rig.Process {
	return c.start("mooring", "listen", "--echo", "--json", "--server", c.server, "--token", c.token(claims).Text())
}

// run runs a command to its end, and returns what it printed.
func run(t *testing.T, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(rig.Context(t), filepath.Join(rig.Build(t, "cmd/mooring"), "mooring"), args...)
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
