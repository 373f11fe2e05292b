package presence

import (
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

func (s *fixture) who(name string) *wire.Terminal {
	s.Helper()
	page := s.Who(s.now, &wire.WhoQuery{Name: name})
	if len(page.Terminals) != 1 {
		s.Fatalf("who %s = %v, want one terminal", name, page)
	}
	return page.Terminals[0]
}

func TestOnlyATerminalThatStaysAwayIsSaidNotToHaveComeBack(t *testing.T) {
	var stored []*wire.Terminal
	for _, name := range []string{"prompt", "late", "gone"} {
		stored = append(stored, &wire.Terminal{Name: name, Online: true})
	}
	s := newFixture(t, stored...)
	accused := func(name string) bool { return strings.Contains(s.who(name).Left, "did not come back") }
	if accused("prompt") {
		t.Error("a terminal is given up before it has had time to return")
	}
	s.Connected(s.now, "prompt", "192.0.2.1:1", 0)
	s.pass(restartGrace + time.Second)
	s.Connected(s.now, "late", "192.0.2.1:2", 0)
	if accused("prompt") || accused("late") || !accused("gone") {
		t.Errorf("%v\n%v\n%v", s.who("prompt"), s.who("late"), s.who("gone"))
	}
}

func TestLastSeenIsTheLatestThatAnyServerHeard(t *testing.T) {
	s := newFixture(t)
	began := s.now
	for _, name := range []string{"link-later", "session-later", "orphan"} {
		s.Connected(s.now, name, "192.0.2.1:1", 0)
		s.report(1, &wire.SessionState{Name: name})
	}
	s.now = began.Add(100 * time.Second)
	s.Disconnected(s.now, "link-later", "idle", 45*time.Second)
	s.Disconnected(s.now, "session-later", "idle", 45*time.Second)
	s.Disconnected(s.now, "orphan", "idle", 45*time.Second)
	s.report(1, &wire.SessionState{Name: "link-later", Ended: "silence", SilentMillis: 60_000})
	s.report(1, &wire.SessionState{Name: "session-later", Ended: "silence", SilentMillis: 30_000})
	s.pass(time.Minute)
	for name, want := range map[string]time.Duration{"link-later": 55 * time.Second, "session-later": 70 * time.Second, "orphan": 100 * time.Second} {
		if got := time.UnixMilli(s.who(name).LastSeen).Sub(began); got != want {
			t.Errorf("%s was last seen at %v, want %v", name, got, want)
		}
	}
}

func TestASharedNameIsRememberedWithoutItsInstances(t *testing.T) {
	s := newFixture(t)
	var stored *wire.Terminal
	s.Save = func(record *wire.Terminal) { stored = record }
	s.Connected(s.now, "pool/~1", "192.0.2.1:1", 0)
	if crashed := newFixture(t, stored); crashed.who("pool").Online {
		t.Error("the name is online after a restart")
	}
	s.pass(time.Minute)
	s.Disconnected(s.now, "pool/~1", "bye", 0)
	for _, s := range []*fixture{s, newFixture(t, stored)} {
		if pool := s.who("pool"); pool.Online || pool.LastSeen != 1060_000 || pool.Left != "its link closed: bye" {
			t.Errorf("who pool = %v", pool)
		}
		if listed := s.Who(s.now, new(wire.WhoQuery)).Terminals; len(listed) > 0 {
			t.Errorf("the fleet lists %v", listed)
		}
	}
}

func TestALogoutDoesNotHideTheRefusalThatCausedIt(t *testing.T) {
	s := newFixture(t)
	s.Connected(s.now, "cam", "192.0.2.1:1", 0)
	s.report(1, &wire.SessionState{Name: "cam", Since: s.now.UnixMilli()})
	s.Refused(s.now, "cam", "revoked")
	s.Disconnected(s.now, "cam", "revoked", 0)
	s.report(1, &wire.SessionState{Name: "cam", Ended: "logged out"})
	if left := s.who("cam").Left; left != "its link closed: revoked" {
		t.Errorf("it left because %q", left)
	}

	s.pass(time.Second)
	s.report(1, &wire.SessionState{Name: "cam", Since: s.now.UnixMilli()})
	s.report(1, &wire.SessionState{Name: "cam", Ended: "logged out"})
	if left := s.who("cam").Left; left != "its session ended: logged out" {
		t.Errorf("with a new token, it left because %q", left)
	}
}
