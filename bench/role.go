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

// roleVariable turns this program into part of a crowd, into an abuser, or into one of Mooring's
// servers: the same code as in cmd/, which can also be told to profile itself.
const roleVariable = "BENCH_ROLE"

var programs = map[string]func() int{"mooring": cli.Mooring, "lbserver": cli.Balancer, "loginserver": cli.Login, "gateway": cli.Gateway}

// playRole returns only if this process has no role.
func playRole() {
	role := os.Getenv(roleVariable)
	if role == "crowd" {
		os.Exit(playCrowd())
	} else if role == "abuser" {
		os.Exit(playAbuser())
	} else if program := programs[role]; program != nil {
		go obey(json.NewDecoder(os.Stdin), func() any { return nil })
		os.Exit(program())
	}
}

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

// obey answers each path on standard input with a report. From one path that is not
// empty to the next, it profiles this process.
func obey(in *json.Decoder, report func() any) {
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

// tell is the other end of obey.
func (p *process) tell(path string, report any) error {
	return errors.Join(json.NewEncoder(p.in).Encode(path), json.NewDecoder(p.out).Decode(report))
}

// profile has our first server profiled until finish is called, and also the clients: the
// first process of the crowd, or else this one. A later round overwrites the files.
func (r *round) profile(servers processes, crowd ...*process) (finish func() error, err error) {
	if r.profiles == "" || r.side != ours {
		return func() error { return nil }, nil
	}
	path, err := filepath.Abs(filepath.Join(r.profiles, r.trial))
	if err != nil {
		return nil, err
	}
	clients := new(profiler).toggle
	if len(crowd) > 0 {
		clients = func(path string) error { return crowd[0].tell(path, new(any)) }
	}
	toggle := func() error { return errors.Join(servers[0].tell(path+"-server", new(any)), clients(path+"-clients")) }
	if err := os.MkdirAll(r.profiles, 0o755); err != nil {
		return nil, err
	}
	return toggle, toggle()
}

type profiler struct{ cpu *os.File }

// toggle starts PATH.cpu, or else ends it and writes PATH.heap.
func (p *profiler) toggle(path string) (err error) {
	if p.cpu == nil {
		if p.cpu, err = os.Create(path + ".cpu"); err != nil {
			return err
		}
		return pprof.StartCPUProfile(p.cpu)
	}
	pprof.StopCPUProfile()
	err, p.cpu = p.cpu.Close(), nil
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
