package webhooks

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

// writeSettings writes a settings file with the webhook "events", and returns the flags that name it.
func writeSettings(t *testing.T, address string) []string {
	path := filepath.Join(t.TempDir(), "mooring.yaml")
	settings := fmt.Sprintf(`
queues:
  grace: 200ms
  declare:
    - {name: "durable:mooring/webhook:events", topic: "topic:events", webhook: %q, webhook-secret: %q, webhook-timeout: 4m}
`, address, secret)
	rig.Check(t, os.WriteFile(path, []byte(settings), 0o600))
	return []string{"--config", path}
}

// killWhilePosting kills the gateway of first while a post of each key is under way, and then
// checks that the gateway which successor returns completes each key in order.
func killWhilePosting(t *testing.T, start func(flags []string) (first *testbed.Deployment, successor func() *testbed.Deployment)) {
	t.Parallel()
	killed := make(chan struct{})
	r := newReceiver(t, func(_ http.ResponseWriter, p post) {
		if *p.Body == "5" {
			hang(p, killed)
		}
	})
	first, successor := start(writeSettings(t, r.URL))
	first.Admin = first.ConnectAs(testbed.Admin("ops"), nil)
	want := sendNumbered(first, "topic:events", 10, keys...)
	r.await(6 * len(keys))
	first.Up.Stop(os.Kill)
	close(killed)

	d := successor()
	d.Admin = d.ConnectAs(testbed.Admin("ops-2"), nil)
	r.await(10*len(keys) + 1)
	awaitEmpty(d, declare("events", ""))
	for _, key := range keys {
		if got := r.bodies(key); !slices.Equal(slices.Compact(slices.Clone(got)), want) || len(got) > len(want)+1 {
			t.Errorf("key %s: got %v, want each in order and at most one repeat", key, got)
		}
	}
}

func TestPostsGoOnInOrderAfterAKill(t *testing.T) {
	killWhilePosting(t, func(flags []string) (*testbed.Deployment, func() *testbed.Deployment) {
		d := testbed.New(t).StartUp(flags)
		return d, func() *testbed.Deployment { return d.StartUp(flags) }
	})
}

func TestAnotherGatewayTakesOverTheKeysOfOneThatIsKilled(t *testing.T) {
	killWhilePosting(t, func(flags []string) (*testbed.Deployment, func() *testbed.Deployment) {
		nats := natsrig.New(t, 1).Settings(1).NATS[0]
		flags = append(flags, "--cluster.nats", nats, "--cluster.replicas=1", "--cluster.partitions=2", "--cluster.lease=2s")
		first, second := testbed.New(t).StartUp(flags), testbed.New(t)
		second.UseKey(first.Key)
		second.StartUp(flags)
		return first, func() *testbed.Deployment { return second }
	})
}

func TestTheProgramPostsOverHTTPSAndHidesItsSecrets(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems do not read SSL_CERT_FILE")
	}
	t.Parallel()
	r := unstartedReceiver(t, nil)
	r.StartTLS()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	rig.Check(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.Certificate().Raw}), 0o600))
	flags := writeSettings(t, r.URL+"/hush")
	d := testbed.New(t).StartUp(flags, func(p *rig.Process) { p.Env = append(p.Env, "SSL_CERT_FILE="+authority) })
	d.SendText(d.Connect("door-7", nil), "topic:events", "hello")
	r.await(1)

	check := exec.Command(d.Up.Cmd.Path, append([]string{"up", "--check", "--data", t.TempDir()}, flags...)...)
	output, err := check.CombinedOutput()
	shown := string(output) + d.Logs.String()
	if err != nil || !strings.Contains(shown, "webhook-secret: (hidden)") || strings.Contains(shown, "hush") || strings.Contains(shown, secret) {
		t.Errorf("--check ended with %v, and it and the log show:\n%s", err, shown)
	}
}
