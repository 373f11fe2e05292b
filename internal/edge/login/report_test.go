package login_test

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/pkg/wire"
)

// A gateway keeps sessions as servers.proto says.
type gateway struct {
	t *testing.T

	mu       sync.Mutex
	away     bool
	complete bool
	reports  int
	sessions map[string]*wire.SessionState
	listed   map[string]bool
	notes    map[string]string // why a name last left or was refused
}

func newGateway(t *testing.T) *gateway {
	return &gateway{t: t, sessions: make(map[string]*wire.SessionState), listed: make(map[string]bool), notes: make(map[string]string)}
}

func (g *gateway) Report(_ context.Context, r *serverpb.SessionReport) (*serverpb.SessionReceipt, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.away {
		return nil, errors.New("away")
	}
	g.reports++
	if len(r.Sessions) > 1000+256 || r.Server == "" || r.Run == 0 {
		g.t.Errorf("report of %d sessions from %q, run %d", len(r.Sessions), r.Server, r.Run)
	}
	if r.Restart {
		clear(g.listed)
	}
	for _, s := range r.Sessions {
		switch {
		case s.Refusal != "":
			g.notes[s.Name] = s.Refusal
		case s.Ended == "":
			g.sessions[s.Name], g.listed[s.Name] = s, true
		case g.sessions[s.Name].GetId() == s.Id:
			g.notes[s.Name] = s.Ended
			delete(g.sessions, s.Name)
		}
	}
	if r.Complete {
		g.complete = true
		maps.DeleteFunc(g.sessions, func(name string, _ *wire.SessionState) bool { return !g.listed[name] })
	}
	return &serverpb.SessionReceipt{Resend: !g.complete}, nil
}

func locked[T any](g *gateway, f func() T) T {
	g.mu.Lock()
	defer g.mu.Unlock()
	return f()
}

func (g *gateway) session(name string) *wire.SessionState {
	return locked(g, func() *wire.SessionState { return g.sessions[name] })
}

func (g *gateway) note(name string) string { return locked(g, func() string { return g.notes[name] }) }

func (g *gateway) count() int { return locked(g, func() int { return len(g.sessions) }) }

func (g *gateway) setAway(away bool) { locked(g, func() bool { g.away = away; return away }) }

func TestGatewayHearsChangesAtOnceAndLittleElse(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		term := w.Terminal(w.home, "cam")
		public := term.Classified().Public
		synctest.Wait()
		if s := w.gateway.session("cam"); s.GetPublic() != public.String() || s.Kind != "open" || s.Mapping != "endpoint-independent" {
			t.Errorf("session %v", s)
		}
		reports := func() int { return w.gateway.reports }
		before := locked(w.gateway, reports)
		time.Sleep(61 * time.Second)
		if n := locked(w.gateway, reports) - before; n != 30 {
			t.Errorf("%d reports in a quiet minute, want 30", n)
		}
		term.Stop()
		synctest.Wait()
		if w.gateway.note("cam") != "logged out" {
			t.Errorf("after a logout: %v", w.gateway.session("cam"))
		}
	})
}

func TestGatewayCatchesUp(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		want := func(when string, n int) {
			t.Helper()
			time.Sleep(3 * time.Second)
			if w.gateway.count() != n {
				t.Errorf("%s it knows %d sessions, want %d", when, w.gateway.count(), n)
			}
		}
		leaver := w.Terminal(w.home, "leaver")
		want("at first", 1)
		w.gateway.setAway(true)
		leaver.Stop()
		w.crowd(w.home, 1300)
		want("while away", 1)
		w.server.Metrics.Want(1300, "mooring_login_sessions", "open")
		w.gateway.setAway(false)
		want("once back", 1300)

		locked(w.gateway, func() bool { clear(w.gateway.sessions); w.gateway.complete = false; return true })
		want("after its own restart", 1300)
		w.server.Stop()
		want("after the login server stopped", 0)
	})
}
