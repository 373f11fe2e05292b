//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A process is a child process that is killed when its round ends.
type process struct {
	cmd   *exec.Cmd
	in    io.Writer
	out   io.ReadCloser
	ended bool
}

// start runs cmd. Its standard error is shown only if it exits before the round ends.
func (r *round) start(cmd *exec.Cmd) (p *process, err error) {
	p = &process{cmd: cmd}
	var logged bytes.Buffer
	cmd.Stderr = &logged
	cmd.Dir = r.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if p.in, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if p.out, err = cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r.atEnd(func() error {
		if !p.ended && !p.end(syscall.SIGKILL) {
			return fmt.Errorf("%s ended by itself (%v):\n%s", cmd.Args[0], cmd.ProcessState, &logged)
		}
		return nil
	})
	return p, nil
}

// end signals the process and waits for it. It reports whether the signal is what killed it.
func (p *process) end(signal syscall.Signal) bool {
	p.ended = true
	_ = p.cmd.Process.Signal(signal)
	_ = p.cmd.Wait() // ProcessState has the outcome
	return p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == signal
}

// processes are the servers of one side, whose costs add up.
type processes []*process

// cpu returns the user and system time so far.
func (ps processes) cpu() (total time.Duration) {
	for _, p := range ps {
		total += cpuTime(p.cmd.Process.Pid)
	}
	return total
}

// awaitIdle returns once the processes have been nearly idle for span, so that
// collecting the garbage of one phase is not counted as a cost of the next.
func (ps processes) awaitIdle(ctx context.Context, span time.Duration) error {
	return await(ctx, func() error {
		before := ps.cpu()
		if err := sleep(ctx, span); err != nil {
			return err
		}
		if spent := ps.cpu() - before; spent > span/10 {
			return fmt.Errorf("the server is still busy: %v of CPU in %v", spent, span)
		}
		return nil
	})
}

// cpuTime returns the CPU time that a process has used. It returns 0 for a process that has died,
// which the round's clean-up then reports.
func cpuTime(pid int) time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &t) // the clock id that clock_getcpuclockid would return
	return time.Duration(t.Nano())
}

// The labels of lines in /proc/PID/status.
const (
	resident     = "VmRSS:"
	peakResident = "VmHWM:"
)

// memory returns resident or peakResident, in bytes.
func (ps processes) memory(line string) float64 { return 1024 * ps.sum("status", line) }

// written returns the bytes sent to the disk so far.
func (ps processes) written() float64 { return ps.sum("io", "\nwrite_bytes:") }

// sum adds up the number that follows a label in a file of /proc/PID.
func (ps processes) sum(file, label string) (total float64) {
	for _, p := range ps {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file))
		_, rest, _ := strings.Cut(string(text), label)
		var n float64
		_, _ = fmt.Sscan(rest, &n) // a process that has died counts as 0, as in cpuTime
		total += n
	}
	return total
}

// freeAddresses returns unused loopback addresses, for servers that cannot choose a port and report it.
func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses, nil
}

func port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func awaitListener(ctx context.Context, address string) error {
	return await(ctx, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return errors.Join(errors.New("the server did not start"), err)
		}
		return conn.Close()
	})
}
