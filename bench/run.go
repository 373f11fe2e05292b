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

// run measures the chosen cases. One that fails does not stop the others.
func run(ctx context.Context, o options, out io.Writer) error {
	chosen, err := choose(o.cases)
	if err != nil {
		return err
	}
	var failures error
	for _, t := range chosen {
		o := t.plan(o)
		found, err := t.run(ctx, o)
		if err != nil {
			failures = errors.Join(failures, err)
			if ctx.Err() != nil {
				break
			}
			continue
		}
		for _, c := range t.cases {
			if err := newResult(c, found, o.scale).print(out, o.json); err != nil {
				return err
			}
		}
	}
	return failures
}

// run lets the sides take turns, and returns each one's rounds. A peer that is not
// installed has none.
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
				r.side, r.scale, r.trial = ours, r.scale/10, t.name+"-tenth"
			}
			f, err := r.play(ctx, t.measure)
			if errors.Is(err, exec.ErrNotFound) {
				log.Printf("%s, %s: skipped: %v", t.name, s, err)
				continue
			} else if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", t.name, s, err)
			}
			log.Printf("%s, %s, round %d: %v", t.name, s, n+1, f)
			found[s] = append(found[s], f)
		}
	}
	return found, nil
}

// plan fills in what the options leave to the trial.
func (t trial) plan(o options) options {
	rounds, length := 5, cmp.Or(t.length, 2*time.Second)
	switch {
	case t.cost == huge, t.cost == heavy && o.quick:
		rounds = 1
	case o.quick:
		rounds = 3
	}
	if o.quick && t.cost == huge {
		length, o.scale = min(length, 5*time.Second), o.scale/10
	}
	o.rounds, o.length = cmp.Or(o.rounds, rounds), cmp.Or(o.length, length)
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

func (r *round) play(ctx context.Context, measure func(context.Context, *round) (figures, error)) (f figures, err error) {
	if r.dir, err = os.MkdirTemp("", "mooring-bench-"); err != nil {
		return nil, err
	}
	debug.FreeOSMemory() // the last round's garbage is not this one's work
	f, err = measure(ctx, r)
	for _, cleanup := range slices.Backward(r.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return f, errors.Join(err, os.RemoveAll(r.dir))
}

// atEnd has f called when the round ends, before those given earlier.
func (r *round) atEnd(f func() error) { r.cleanups = append(r.cleanups, f) }

func (r *round) scaled(n int) int { return scaled(n, r.scale) }

func scaled(n int, scale float64) int { return max(1, int(float64(n)*scale)) }

// watch lets work that is under way warm up, and then measures it for the round's
// length: the rise of count each second, and the CPU time for each unit, in µs.
func (r *round) watch(ctx context.Context, servers processes, count func() int64) (figures, error) {
	if err := sleep(ctx, r.length/6); err != nil {
		return nil, err
	}
	finish, err := r.profile(servers)
	if err != nil {
		return nil, err
	}
	began, before, cpu, own := time.Now(), count(), servers.cpu(), cpuTime(os.Getpid())
	if err = sleep(ctx, r.length); err == nil {
		err = await(ctx, func() error {
			if count() == before || servers.cpu() == cpu { // on a machine that is far too busy
				return errors.New("nothing arrives")
			}
			return nil
		})
	}
	took, done, cpu, own := time.Since(began), float64(count()-before), servers.cpu()-cpu, cpuTime(os.Getpid())-own
	return figures{"rate": done / took.Seconds(), "cpu": micros(cpu) / done, "client-cpu": micros(own) / done}, errors.Join(err, finish())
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

// patience bounds a wait for what should happen at once.
const patience = time.Minute

// await polls until pending returns nil. When patience ends, it returns what was pending.
func await(ctx context.Context, pending func() error) error {
	for began := time.Now(); ; {
		if err := pending(); err == nil || time.Since(began) > patience {
			return err
		}
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}
