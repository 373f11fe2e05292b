package udprig

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// A Terminal is a running loginclient.Client, with a record of what it has reported.
type Terminal struct {
	*loginclient.Client
	Stop func()

	t       testing.TB
	started time.Time
	changed chan struct{}

	mu     sync.Mutex
	record Record
}

// A Record is what a Terminal has reported so far. Its durations count from the terminal's start, and are 0 until the event.
type Record struct {
	States     []loginstate.State
	Classified time.Duration // when its NAT was classified
	Gateways   []string
	Learned    time.Duration // when it first learned of gateways
	Err        error         // what Run returned
}

// Terminal starts a terminal with a new token for name.
func (c *Cluster) Terminal(network socket.Network, name string, changes ...func(*loginclient.Config)) *Terminal {
	c.t.Helper()
	term := &Terminal{t: c.t, started: time.Now(), changed: make(chan struct{}, 1)}
	cfg := loginclient.Config{Server: c.Address, Token: c.Token(&wire.Claims{Name: name}), Network: network}
	cfg.OnChange = func(s loginstate.Status) {
		term.update(func(r *Record, age time.Duration) {
			if len(r.States) == 0 || r.States[len(r.States)-1] != s.State {
				r.States = append(r.States, s.State)
			}
			if s.Classified() && r.Classified == 0 {
				r.Classified = age
			}
		})
	}
	cfg.OnGateways = func(gateways []string) {
		term.update(func(r *Record, age time.Duration) {
			r.Gateways = gateways
			if r.Learned == 0 {
				r.Learned = age
			}
		})
	}
	for _, change := range changes {
		change(&cfg)
	}
	var err error
	term.Client, err = loginclient.New(cfg)
	rig.Check(c.t, err)
	term.Stop = Start(c.t, func(ctx context.Context) error {
		err := term.Run(ctx)
		term.update(func(r *Record, _ time.Duration) { r.Err = err })
		return nil
	})
	return term
}

// update changes the record, and wakes Await.
func (t *Terminal) update(write func(r *Record, age time.Duration)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	write(&t.record, max(time.Since(t.started), 1))
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

// Record returns a copy of what the terminal has reported so far.
func (t *Terminal) Record() Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.record
	r.States = slices.Clone(r.States)
	return r
}

// Await waits until the terminal's status meets a condition, which what describes, and returns that status.
func (t *Terminal) Await(what string, ok func(loginstate.Status) bool) loginstate.Status {
	t.t.Helper()
	timeout := time.After(rig.Timeout)
	for {
		if status := t.Status(); ok(status) {
			return status
		}
		select {
		case <-t.changed:
		case <-timeout:
			t.t.Fatalf("after %v, the terminal is not %s: %+v", rig.Timeout, what, t.Status())
		}
	}
}

// Classified waits until the terminal has classified its NAT, and the Record shows that.
func (t *Terminal) Classified() loginstate.Status {
	t.t.Helper()
	return t.Await("classified", func(s loginstate.Status) bool { return s.Classified() && t.Record().Classified != 0 })
}
