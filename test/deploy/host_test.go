package deploy

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// timeout bounds every wait. It is long because containers start slowly on a busy machine.
const timeout = 3 * time.Minute

func TestMain(m *testing.M) { rig.Main(m) }

// A host runs commands, in a network namespace unless it is this machine.
type host struct {
	t         *testing.T
	namespace string
	dir       string
	env       []string
}

func thisMachine(t *testing.T) host {
	t.Helper()
	return host{t: t, dir: t.TempDir()}
}

// newHost makes a namespace with no way out, or skips the test where that cannot be done.
func newHost(t *testing.T) host {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("needs root on Linux, for network namespaces")
	}
	name := cmp.Or(os.Getenv(standIns), "mooring") + "-" + rand.Text()[:8] // by which deploy/test finds what an interrupt left
	if out, err := exec.Command("ip", "netns", "add", name).CombinedOutput(); err != nil {
		giveUp := t.Skipf
		if os.Getenv(standIns) != "" {
			giveUp = t.Fatalf // deploy/test would not show a skip
		}
		giveUp("needs iproute2 and the right to make namespaces: %v: %s", err, out)
	}
	t.Cleanup(func() { rig.Check(t, exec.Command("ip", "netns", "del", name).Run()) })
	h := thisMachine(t)
	h.namespace = name
	h.run("ip link set lo up")
	return h
}

// cable joins h to another host, which gets its default route through h. The network is a /30.
func (h host) cable(device, near string, other host, far string) {
	h.t.Helper()
	h.run("ip link add %s up type veth peer name eth0 netns %s", device, other.namespace)
	h.run("ip address add %s/30 dev %s", near, device)
	other.run("ip address add %s/30 dev eth0", far)
	other.run("ip link set eth0 up")
	other.run("ip route add default via %s", near)
}

func (h host) with(env ...string) host {
	h.env = slices.Concat(h.env, env)
	return h
}

// command takes a line as one would type it, without quotes.
func (h host) command(ctx context.Context, format string, args ...any) *exec.Cmd {
	words := strings.Fields(fmt.Sprintf(format, args...))
	if own, err := exec.LookPath(filepath.Join(rig.Build(h.t, "cmd/..."), words[0])); err == nil {
		words[0] = own
	}
	if h.namespace != "" {
		words = append([]string{"ip", "netns", "exec", h.namespace}, words...)
	}
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Env = h.dir, append(os.Environ(), h.env...)
	return cmd
}

// try returns what a command prints. If it fails, the error holds its standard error.
func (h host) try(format string, args ...any) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*timeout)
	defer cancel()
	out, err := h.command(ctx, format, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", fmt.Sprintf(format, args...), err, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (h host) run(format string, args ...any) string {
	h.t.Helper()
	out, err := h.try(format, args...)
	if err != nil {
		h.t.Fatal(err, out)
	}
	return out
}

// expect runs a command that must print the given words.
func (h host) expect(words, format string, args ...any) {
	h.t.Helper()
	if out := h.run(format, args...); !strings.Contains(out, words) {
		h.t.Fatalf("%s printed %q, want %q in it", fmt.Sprintf(format, args...), out, words)
	}
}

// start runs a command until the test ends, waits for it to be ready, and returns a reader of its log.
func (h host) start(format string, args ...any) (log func() string) {
	h.t.Helper()
	file, err := os.CreateTemp(h.t.TempDir(), "log")
	rig.Check(h.t, err)
	defer file.Close()
	log = func() string {
		text, _ := os.ReadFile(file.Name())
		return string(text)
	}
	cmd := h.command(h.t.Context(), format, args...)
	cmd.Stderr = file
	rig.Check(h.t, cmd.Start())
	h.t.Cleanup(func() {
		_ = cmd.Wait() // it is killed
		if h.t.Failed() {
			h.t.Logf("%q:\n%s", cmd.Args, log())
		}
	})
	await(h.t, func() error { return holds(log(), "ready") })
	return log
}

// await repeats a check until it passes, and otherwise fails with its last error.
func await(t *testing.T, check func() error) {
	t.Helper()
	began := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(began) > timeout {
			t.Fatalf("after %v: %v", timeout, err)
		}
		time.Sleep(min(10*time.Millisecond+time.Since(began)/4, time.Second))
	}
}

func holds(text, words string) error {
	if !strings.Contains(text, words) {
		return fmt.Errorf("no %q in:\n%s", words, text)
	}
	return nil
}

// awaitSessions waits until `mooring who` shows that the sessions are, by login server, as
// many as wanted. It fails the test at once if a terminal is seen at another address than source.
func (h host) awaitSessions(source string, wanted func(byServer map[string]int) bool) {
	h.t.Helper()
	await(h.t, func() error {
		byServer := map[string]int{}
		for line := range strings.Lines(h.run("mooring who --json")) {
			var terminal struct {
				Public  string
				Session *struct{ Server string }
			}
			rig.Check(h.t, json.Unmarshal([]byte(line), &terminal))
			if terminal.Session == nil {
				continue
			}
			if !strings.HasPrefix(terminal.Public, source+":") {
				h.t.Fatalf("a terminal at %s is seen as %s", source, line)
			}
			byServer[terminal.Session.Server]++
		}
		if !wanted(byServer) {
			return fmt.Errorf("sessions by login server: %v", byServer)
		}
		return nil
	})
}
