//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"time"
)

// run measures the chosen cases and prints their results. A trial that fails does not stop the others.
func run(ctx context.Context, o options, out io.Writer) error {
	chosen, err := choose(o.cases)
	if err != nil {
		return err
	}
	var failures error
	for _, t := range chosen {
		o := t.withDefaults(o)
		found, err := t.run(ctx, o)
		if err != nil {
			failures = errors.Join(failures, err)
			if ctx.Err() != nil {
				break
			}
			continue
		}
		if len(found[ours]) == 0 {
			continue // The trial's clients are not installed, which has been logged.
		}
		for _, c := range t.cases {
			if err := newResult(c, found, o.scale).print(out, o.json); err != nil {
				return err
			}
		}
	}
	return failures
}

// run measures the sides alternately, and returns the figures of each side's rounds.
// A peer that is not installed has no rounds.
func (t trial) run(ctx context.Context, o options) (map[side][]figures, error) {
	sides := []side{ours}
	for _, c := range t.cases {
		if c.peer != "" && !o.oursOnly && !slices.Contains(sides, c.peer) {
			sides = append(sides, c.peer)
		}
	}
	found := make(map[side][]figures)
	for n := range o.rounds {
		for _, s := range sides {
			r := &round{options: o, side: s, trial: t.name}
			if s == tenth {
				r.side = ours
				r.scale /= 10
				r.trial += "-tenth"
			}
			f, err := r.run(ctx, t.measure)
			if errors.Is(err, exec.ErrNotFound) {
				log.Printf("%s, %s: skipped: %v", t.name, s, err)
				continue
			}
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", t.name, s, err)
			}
			log.Printf("%s, %s, round %d: %v", t.name, s, n+1, f)
			found[s] = append(found[s], f)
		}
	}
	return found, nil
}

// withDefaults returns o with the trial's own number of rounds, length and scale, where the flags leave them open.
func (t trial) withDefaults(o options) options {
	rounds := 5
	length := cmp.Or(t.length, 2*time.Second)
	switch {
	case t.cost == huge, t.cost == heavy && o.quick:
		rounds = 1
	case o.quick:
		rounds = 3
	}
	if o.quick && t.cost == huge {
		length = min(length, 5*time.Second)
		o.scale /= 10
	}
	o.rounds = cmp.Or(o.rounds, rounds)
	o.length = cmp.Or(o.length, length)
	return o
}

// A round is one measurement of one side. It owns the servers and clients started for it.
type round struct {
	options
	side     side
	trial    string
	dir      string
	cleanups []func() error
}

// run calls measure in a new temporary directory, and then cleans up all that it started.
func (r *round) run(ctx context.Context, measure measureFunc) (f figures, err error) {
	r.dir, err = os.MkdirTemp("", "mooring-bench-")
	if err != nil {
		return nil, err
	}
	debug.FreeOSMemory() // so that this round does not pay for collecting the last round's garbage
	f, err = measure(ctx, r)
	for _, cleanup := range slices.Backward(r.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return f, errors.Join(err, os.RemoveAll(r.dir))
}

// atEnd registers f to be called when the round ends. The calls are in reverse order, as with defer.
func (r *round) atEnd(f func() error) { r.cleanups = append(r.cleanups, f) }

func (r *round) scaled(n int) int { return scaled(n, r.scale) }

func scaled(n int, scale float64) int { return max(1, int(float64(n)*scale)) }

// sample measures work that is already running. After a warm-up, it measures for the round's length
// how fast count rises per second, and the CPU time of the servers and of this process per unit, in µs.
func (r *round) sample(ctx context.Context, servers processes, count func() int64) (figures, error) {
	if err := sleep(ctx, r.length/6); err != nil {
		return nil, err
	}
	finish, err := r.profile(servers)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	countBefore := count()
	serverBefore := servers.cpu()
	clientBefore := cpuTime(os.Getpid())
	err = sleep(ctx, r.length)
	if err == nil {
		// On an overloaded machine nothing may have happened yet. Wait, to avoid dividing by zero.
		err = await(ctx, func() error {
			if count() == countBefore || servers.cpu() == serverBefore {
				return errors.New("nothing arrives")
			}
			return nil
		})
	}
	took := time.Since(began)
	done := float64(count() - countBefore)
	serverCPU := servers.cpu() - serverBefore
	clientCPU := cpuTime(os.Getpid()) - clientBefore
	found := figures{"rate": done / took.Seconds(), "cpu": micros(serverCPU) / done, "client-cpu": micros(clientCPU) / done}
	return found, errors.Join(err, finish())
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// waitTimeout bounds a wait for something that should happen at once.
const waitTimeout = time.Minute

// await polls until pending returns nil. After waitTimeout it returns pending's last error.
func await(ctx context.Context, pending func() error) error {
	for began := time.Now(); ; {
		if err := pending(); err == nil || time.Since(began) > waitTimeout {
			return err
		}
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}
