//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"

	"github.com/mooring/mooring/internal/app/cli"
)

// roleVariable is the environment variable that makes a child process of the benchmark play a role:
// "swarm", "neighbour", or one of Mooring's programs. A program runs the same code as in cmd/,
// and can also be told to profile itself.
const roleVariable = "BENCH_ROLE"

var programs = map[string]func() int{
	"mooring": cli.Mooring, "lbserver": cli.Balancer, "loginserver": cli.Login, "gateway": cli.Gateway,
}

// runRole plays this process's role and exits. It returns only if the process has no role.
func runRole() {
	role := os.Getenv(roleVariable)
	switch {
	case role == "swarm":
		os.Exit(runSwarm())
	case role == "neighbour":
		os.Exit(runNeighbour())
	case programs[role] != nil:
		go serveControl(json.NewDecoder(os.Stdin), func() any { return nil })
		os.Exit(programs[role]())
	}
}

// startRole starts this program again, as a child with the given role.
func (r *round) startRole(role string, env []string, args ...string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Args[0] = role
	cmd.Env = append(append(os.Environ(), roleVariable+"="+role), env...)
	return r.start(cmd)
}

// serveControl is a child's side of the control protocol. Each request is a JSON string on standard
// input, and is answered on standard output with the result of report. A request that is not empty
// is a path, and also starts or stops profiling; see profiler.toggle.
func serveControl(in *json.Decoder, report func() any) {
	var p profiler
	for path := ""; in.Decode(&path) == nil; {
		var err error
		if path != "" {
			err = p.toggle(path)
		}
		if err := errors.Join(err, json.NewEncoder(os.Stdout).Encode(report())); err != nil {
			log.Fatal(err)
		}
	}
}

// control sends a request to a child's serveControl, and decodes the answer into report.
func (p *process) control(path string, report any) error {
	return errors.Join(json.NewEncoder(p.in).Encode(path), json.NewDecoder(p.out).Decode(report))
}

// profile profiles Mooring's first server and the clients until finish is called. The clients are
// the first process of the swarm, if there is one, and otherwise this process. A later round overwrites the files.
func (r *round) profile(servers processes, swarm ...*process) (finish func() error, err error) {
	if r.profiles == "" || r.side != ours {
		return func() error { return nil }, nil
	}
	path, err := filepath.Abs(filepath.Join(r.profiles, r.trial))
	if err != nil {
		return nil, err
	}
	clients := new(profiler).toggle
	if len(swarm) > 0 {
		clients = func(path string) error { return swarm[0].control(path, new(any)) }
	}
	toggle := func() error {
		return errors.Join(servers[0].control(path+"-server", new(any)), clients(path+"-clients"))
	}
	if err := os.MkdirAll(r.profiles, 0o755); err != nil {
		return nil, err
	}
	return toggle, toggle()
}

type profiler struct{ cpu *os.File }

// toggle starts a CPU profile in PATH.cpu. If one is already running, it stops that and writes PATH.heap.
func (p *profiler) toggle(path string) (err error) {
	if p.cpu == nil {
		if p.cpu, err = os.Create(path + ".cpu"); err != nil {
			return err
		}
		return pprof.StartCPUProfile(p.cpu)
	}
	pprof.StopCPUProfile()
	err = p.cpu.Close()
	p.cpu = nil
	if err != nil {
		return err
	}
	heap, err := os.Create(path + ".heap")
	if err != nil {
		return err
	}
	runtime.GC() // the profile is as of the last collection
	return errors.Join(pprof.WriteHeapProfile(heap), heap.Close())
}
