package rig

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A Process is one of the programs in cmd, running.
type Process struct {
	T       testing.TB
	Program string
	Args    []string
	Env     []string // added to the test's own
	Under   []string // a command that runs it, such as prlimit and its flags

	// Start sets these.
	Cmd   *exec.Cmd
	Lines chan string       // of standard output
	Ready map[string]string // the key=value pairs of its ready line

	readers sync.WaitGroup
}

// Start runs the process until it is ready, and at most until the test ends. Its log goes to T.
func (p *Process) Start() *Process {
	p.T.Helper()
	words := slices.Concat(p.Under, []string{filepath.Join(Build(p.T, "cmd/"+p.Program), p.Program)}, p.Args)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = append(os.Environ(), p.Env...)
	stdout, err := cmd.StdoutPipe()
	Check(p.T, err)
	stderr, err := cmd.StderrPipe()
	Check(p.T, err)
	Check(p.T, cmd.Start())
	p.Cmd, p.Lines, p.Ready = cmd, make(chan string, 1000), make(map[string]string)
	p.T.Cleanup(func() { p.Stop(os.Kill) })

	ready := make(chan string, 1)
	p.readers.Go(func() {
		defer close(ready)
		for lines, told := bufio.NewScanner(stderr), false; lines.Scan(); {
			if !told && strings.Contains(lines.Text(), "ready") {
				ready <- lines.Text()
				told = true
			}
			p.T.Logf("%s: %s", p.Program, lines.Text())
		}
	})
	p.readers.Go(func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			select {
			case p.Lines <- lines.Text():
			default:
			}
		}
	})
	line := Next(p.T, ready)
	if line == "" {
		p.T.Fatalf("%s ended before it was ready", p.Program)
	}
	for field := range strings.FieldsSeq(line) {
		key, value, _ := strings.Cut(field, "=")
		p.Ready[key] = value
	}
	return p
}

// Stop signals the process and returns its exit status.
func (p *Process) Stop(signal os.Signal) int {
	_ = p.Cmd.Process.Signal(signal) // it may have ended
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

// Metric returns the value of one series.
func (p *Process) Metric(series string) float64 {
	p.T.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + p.Ready["http"] + "/metrics")
	Check(p.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Check(p.T, err)
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			n, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
			Check(p.T, err)
			return n
		}
	}
	p.T.Fatalf("%s has no %s", p.Program, series)
	return 0
}
