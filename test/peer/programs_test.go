//go:build unix

package peer

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// lifetime ends a program that hangs. A server must last through all of its test.
const lifetime = 4 * time.Minute

func TestMain(m *testing.M) { rig.Main(m) }

// A machine is where a program runs: this one, or a host in the lab.
type machine interface {
	Command(ctx context.Context, program string, args ...string) *exec.Cmd
}

type here struct{}

func (here) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = os.Environ()
	return cmd
}

// A cluster is a running `mooring up`, and a folder in which all programs start.
type cluster struct {
	t           *testing.T
	dir, server string
}

func newCluster(t *testing.T, on machine, flags ...string) *cluster {
	c := &cluster{t: t, dir: t.TempDir()}
	up := user{cluster: c, on: on}.start("mooring", append([]string{
		"up", "--balancer.port=0", "--login.port=0", "--gateway.port=0", "--http.listen=0",
	}, flags...)...)
	c.server = up.stderr.await(`ready.* balancer=(\S+)`)
	return c
}

// A user runs programs under one token.
type user struct {
	*cluster
	on    machine
	token string
}

func (c *cluster) user(on machine, name string, flags ...string) user {
	issue := user{cluster: c, on: here{}}.start("mooring", append([]string{"token", name}, flags...)...)
	return user{c, on, strings.TrimSpace(issue.succeed())}
}

// in returns the user for a subtest.
func (u user) in(t *testing.T) user {
	u.cluster = &cluster{t, u.dir, u.server}
	return u
}

type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr *transcript
	ended          chan struct{}
}

func (u user) start(program string, args ...string) *process {
	u.t.Helper()
	programs := rig.Build(u.t, "cmd/mooring", "examples/call")
	ctx, cancel := context.WithTimeout(context.Background(), lifetime)
	p := &process{t: u.t, cmd: u.on.Command(ctx, filepath.Join(programs, program), args...), ended: make(chan struct{})}
	p.stdout, p.stderr = &transcript{of: p}, &transcript{of: p}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = u.dir, p.stdout, p.stderr
	p.cmd.Env = append(p.cmd.Env, "MOORING_SERVER="+u.server, "MOORING_TOKEN="+u.token, "MOORING_DATA=data")
	rig.Check(u.t, p.cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // the status is in ProcessState
	}()
	u.t.Cleanup(func() {
		cancel()
		<-p.ended
		if u.t.Failed() {
			u.t.Logf("%s %q:\n%s%s", program, args, p.stdout, p.stderr)
		}
	})
	return p
}

// mooring starts a command, given as one would type it.
func (u user) mooring(format string, args ...any) *process {
	return u.start("mooring", strings.Fields(fmt.Sprintf(format, args...))...)
}

func (p *process) ready() *process {
	p.t.Helper()
	p.stderr.await("(ready)")
	return p
}

func (p *process) signal(signal syscall.Signal) *process {
	rig.Check(p.t, p.cmd.Process.Signal(signal))
	return p
}

// exit waits for the program to end with the status, and with the words on standard error.
func (p *process) exit(status int, words string) {
	p.t.Helper()
	<-p.ended
	if p.cmd.ProcessState.ExitCode() != status || !strings.Contains(p.stderr.String(), words) {
		p.t.Fatalf("%q: %v, want status %d and %q", p.cmd.Args, p.cmd.ProcessState, status, words)
	}
}

func (p *process) succeed() (stdout string) {
	p.t.Helper()
	p.exit(0, "")
	return p.stdout.String()
}

// A result has the fields that the tools print with --json.
type result struct {
	Name, Path, To, Kind, Public, Explanation, SHA256 string
	Bytes, Resumed                                    int64
	RTT                                               float64 `json:"rtt_ms"`
}

func (p *process) results() (all []result) {
	p.t.Helper()
	for line := range strings.Lines(p.succeed()) {
		var r result
		rig.Check(p.t, json.Unmarshal([]byte(line), &r))
		all = append(all, r)
	}
	return all
}

// A transcript is what a process has printed on one of its outputs.
type transcript struct {
	rig.Buffer
	of *process
}

// await returns the pattern's group, once the program has printed it.
func (s *transcript) await(pattern string) string {
	s.of.t.Helper()
	for want, ended := regexp.MustCompile(pattern), false; ; {
		if match := want.FindStringSubmatch(s.String()); match != nil {
			return match[1]
		} else if ended {
			s.of.t.Fatalf("%q ended without printing %s", s.of.cmd.Args, pattern)
		}
		select {
		case <-s.of.ended:
			ended = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// file makes a file of random bytes, and the folder "in". It returns the file's checksum.
func (c *cluster) file(name string, size int64) string {
	path := filepath.Join(c.dir, name)
	rig.Check(c.t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Check(c.t, os.MkdirAll(filepath.Join(c.dir, "in"), 0o700))
	file, err := os.Create(path)
	rig.Check(c.t, err)
	defer file.Close()
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), size)
	rig.Check(c.t, err)
	return c.checksum(name)
}

func (c *cluster) checksum(name string) string {
	c.t.Helper()
	file, err := os.Open(filepath.Join(c.dir, name))
	rig.Check(c.t, err)
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	rig.Check(c.t, err)
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// awaitPartial waits until a copy into the folder "in" has stored size bytes.
func (c *cluster) awaitPartial(size int64) {
	c.t.Helper()
	rig.Eventually(c.t, "the copy is under way", func() bool {
		names, _ := filepath.Glob(filepath.Join(c.dir, "in", ".*.part"))
		info, err := os.Stat(strings.Join(names, ""))
		return err == nil && info.Size() >= size
	})
}

// wantCopy waits for a `cp --json` of the file "big" into the folder "in".
func (c *cluster) wantCopy(cp *process, sum string) result {
	c.t.Helper()
	r := cp.results()[0]
	if got := c.checksum("in/big"); got != sum || r.SHA256 != sum {
		c.t.Fatalf("the copy's checksum is %s, and cp printed %s; want %s", got, r.SHA256, sum)
	}
	rig.Check(c.t, os.Remove(filepath.Join(c.dir, "in/big")))
	return r
}
