package cli

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// waitLimit bounds every wait. It matters only when a test fails.
const waitLimit = time.Minute

// TestMain lets the tests run this binary as any of the four programs, so that
// exit statuses, signals and pipes are real.
func TestMain(m *testing.M) {
	programs := map[string]func() int{"mooring": Mooring, "lbserver": Balancer, "loginserver": Login, "gateway": Gateway}
	if program := programs[os.Getenv("TEST_PROGRAM")]; program != nil {
		os.Exit(program())
	}
	os.Exit(m.Run())
}

// A shell runs programs in a folder of its own. Servers take free ports.
type shell struct {
	*testing.T
	dir string
	env []string
}

func newShell(t *testing.T) *shell {
	t.Parallel()
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "MOORING_") })
	return &shell{t, t.TempDir(), append(env,
		"MOORING_BALANCER_PORT=0", "MOORING_LOGIN_PORT=0", "MOORING_GATEWAY_PORT=0", "MOORING_HTTP_LISTEN=0",
		"MOORING_QUEUES_DISK_RESERVE=1MiB", "MOORING_CONNECT_TIMEOUT=1m", "GORACE=atexit_sleep_ms=0")}
}

// up returns a shell in whose folder `mooring up` runs.
func up(t *testing.T, flags ...string) (*shell, *process) {
	sh := newShell(t)
	return sh, sh.serve(append([]string{"mooring", "up"}, flags...)...)
}

// elsewhere returns a shell in an empty folder.
func (sh *shell) elsewhere() *shell { return &shell{sh.T, sh.TempDir(), sh.env} }

type process struct {
	*testing.T
	cmd            *exec.Cmd
	stdout, stderr rig.Buffer
	ended          chan struct{}
}

func (sh *shell) prepare(stdin string, args ...string) *process {
	sh.Helper()
	self, err := os.Executable()
	if err != nil {
		sh.Fatal(err)
	}
	p := &process{T: sh.T, cmd: exec.Command(self, args[1:]...), ended: make(chan struct{})}
	p.cmd.Args[0], p.cmd.Dir, p.cmd.Env = args[0], sh.dir, append(slices.Clone(sh.env), "TEST_PROGRAM="+args[0])
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(stdin), &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	p.Helper()
	if err := p.cmd.Start(); err != nil {
		p.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // exits judges the status
	}()
	p.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.ended
		if strings.Contains(p.stderr.String(), "DATA RACE") {
			p.Error(p)
		}
	})
	return p
}

// serve starts a program and waits for its ready line.
func (sh *shell) serve(args ...string) *process {
	sh.Helper()
	return sh.prepare("", args...).start().says(`\bready\b`)
}

// run runs mooring to its end, which must have the given status.
func (sh *shell) run(status int, args ...string) *process {
	sh.Helper()
	return sh.pipe("", status, args...)
}

func (sh *shell) pipe(stdin string, status int, args ...string) *process {
	sh.Helper()
	return sh.prepare(stdin, append([]string{"mooring"}, args...)...).start().exits(status)
}

func (sh *shell) token(args ...string) string {
	sh.Helper()
	return strings.TrimSpace(sh.run(0, append([]string{"token"}, args...)...).stdout.String())
}

// until repeats a command until its output matches.
func (sh *shell) until(pattern string, args ...string) *process {
	sh.Helper()
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(20 * time.Millisecond) {
		p := sh.run(0, args...)
		if regexp.MustCompile(pattern).MatchString(p.stdout.String()) {
			return p
		} else if time.Now().After(deadline) {
			sh.Fatalf("never printed %s: %v", pattern, p)
		}
	}
}

func (p *process) String() string {
	return strings.Join(p.cmd.Args, " ") + "\nstdout:\n" + p.stdout.String() + "stderr:\n" + p.stderr.String()
}

func (p *process) exits(status int) *process {
	p.Helper()
	select {
	case <-p.ended:
	case <-time.After(waitLimit):
		p.Fatalf("still running: %v", p)
	}
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.Fatalf("exit status %d, want %d: %v", got, status, p)
	}
	return p
}

func (p *process) terminate() *process {
	p.Helper()
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		p.Skipf("cannot send SIGTERM here: %v", err)
	}
	return p
}

// says waits until standard error matches, and shows does so for standard output.
func (p *process) says(pattern string) *process  { p.Helper(); return p.await(&p.stderr, pattern) }
func (p *process) shows(pattern string) *process { p.Helper(); return p.await(&p.stdout, pattern) }

func (p *process) await(stream *rig.Buffer, pattern string) *process {
	p.Helper()
	re, deadline := regexp.MustCompile(pattern), time.After(waitLimit)
	for over := false; !re.MatchString(stream.String()); {
		if over {
			p.Fatalf("never printed %s: %v", pattern, p)
		}
		select {
		case <-p.ended:
			over = true
		case <-deadline:
			over = true
		case <-time.After(5 * time.Millisecond):
		}
	}
	return p
}

func (p *process) prints(want string) *process {
	p.Helper()
	if p.stdout.String() != want {
		p.Fatalf("want the output %q: %v", want, p)
	}
	return p
}

// address returns one of those in a server's ready line.
func (p *process) address(role string) string {
	p.Helper()
	match := regexp.MustCompile(`msg=ready.* ` + role + `=(\S+)`).FindStringSubmatch(p.stderr.String())
	if match == nil {
		p.Fatalf("no %s in the ready line: %v", role, p)
	}
	return match[1]
}

// has checks the JSON of one member in each object printed, joined by spaces.
func (p *process) has(member, want string) *process {
	p.Helper()
	if got := p.members(member); got != want {
		p.Fatalf("%s is %s, want %s: %v", member, got, want, p)
	}
	return p
}

func (p *process) members(member string) string {
	p.Helper()
	var values []string
	for line := range strings.Lines(p.stdout.String()) {
		var object map[string]json.RawMessage
		if err := json.Unmarshal([]byte(line), &object); err != nil {
			p.Fatalf("%v: %v", err, p)
		}
		values = append(values, string(object[member]))
	}
	return strings.Join(values, " ")
}
