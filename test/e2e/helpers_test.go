// Package e2e runs the real binaries as separate processes.
package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { rig.Main(m) }

// startTiers returns a balancer, a gateway and two login servers, each a process.
func startTiers(t testing.TB, gatewayFlags ...string) *testbed.Deployment {
	return testbed.New(t).StartTiers(testbed.Tiers{Gateway: gatewayFlags, Login: []string{"--login.heartbeat", "1s"}})
}

// listen starts an Agent in a process of its own, which answers requests.
func listen(d *testbed.Deployment, claims *wire.Claims) *rig.Process {
	return d.Command("mooring", "listen", "--echo", "--json", "--server", d.Addr["balancer"], "--token", d.Token(claims)).Start()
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
