package rig

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Process runs one of the programs in cmd. It can be started again after it has stopped.
type Process struct {
	T       testing.TB
	Program string // the name of its folder in cmd
	Args    []string
	Env     []string  // added to the test's own environment
	Path    string    // if set, the executable to run instead of building Program
	Under   []string  // if set, a command that runs the program, such as prlimit and its flags
	Log     io.Writer // if set, takes standard error instead of the test's log

	// Start sets these.
	Cmd   *exec.Cmd
	Lines chan string       // standard output; lines are dropped while a thousand are unread
	Ready map[string]string // the key=value pairs of the line in which the program says that it is ready

	readers sync.WaitGroup
}

// Start starts the process and returns once it is ready. The process is killed when the test ends.
func (p *Process) Start() *Process {
	p.T.Helper()
	path := p.Path
	if path == "" {
		path = filepath.Join(Build(p.T, "cmd/"+p.Program), p.Program)
	}
	words := slices.Concat(p.Under, []string{path}, p.Args)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = append(os.Environ(), p.Env...)
	stdout, err := cmd.StdoutPipe()
	Check(p.T, err)
	stderr, err := cmd.StderrPipe()
	Check(p.T, err)
	Check(p.T, cmd.Start())
	p.Cmd = cmd
	p.Lines = make(chan string, 1000)
	p.T.Cleanup(func() { p.Stop(os.Kill) })

	ready := make(chan string, 1)
	p.readers.Go(func() { p.readLog(stderr, ready) })
	p.readers.Go(func() { p.readOutput(stdout) })
	line := Next(p.T, ready)
	if line == "" {
		p.T.Fatalf("%s ended before it was ready", p.Program)
	}
	p.Ready = make(map[string]string)
	for field := range strings.FieldsSeq(line) {
		key, value, _ := strings.Cut(field, "=")
		p.Ready[key] = value
	}
	return p
}

// readLog copies standard error to the log, and sends the first line that says "ready", and not "not ready", to the channel.
func (p *Process) readLog(stderr io.Reader, ready chan<- string) {
	defer close(ready)
	wasReady := false
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if p.Log != nil {
			fmt.Fprintf(p.Log, "%s\n", lines.Bytes())
		} else {
			p.T.Logf("%s: %s", p.Program, lines.Text())
		}
		if !wasReady && strings.Contains(lines.Text(), "ready") && !strings.Contains(lines.Text(), "not ready") {
			ready <- lines.Text()
			wasReady = true
		}
	}
}

func (p *Process) readOutput(stdout io.Reader) {
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		select {
		case p.Lines <- lines.Text():
		default:
		}
	}
}

// Stop signals the process and returns its exit status.
func (p *Process) Stop(signal os.Signal) int {
	_ = p.Cmd.Process.Signal(signal) // The process may have ended already.
	return p.Wait()
}

// Wait returns the exit status, once the process has ended.
func (p *Process) Wait() int {
	if p.Cmd.ProcessState == nil {
		p.readers.Wait()
		_ = p.Cmd.Wait()
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Metric returns the value of one series, as the function Metric does.
func (p *Process) Metric(series string) float64 {
	p.T.Helper()
	return Metric(p.T, p.Ready["http"], series)
}

// PeakMiB returns the most resident memory that the running process has had. It works on Linux only.
func (p *Process) PeakMiB() float64 {
	p.T.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
	Check(p.T, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	Check(p.T, err)
	return kib / 1024
}
