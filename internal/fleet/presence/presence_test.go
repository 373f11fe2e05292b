package presence

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/pkg/wire"
)

type fixture struct {
	*testing.T
	*Table
	now    time.Time
	events []string
}

func newFixture(t *testing.T, stored ...*wire.Terminal) *fixture {
	s := &fixture{T: t, now: time.Unix(1000, 0)}
	s.Table = New(s.now, stored, func(t *wire.Terminal) {
		s.events = append(s.events, fmt.Sprint(t.Name, " ", t.Sequence, " ", t.Online))
	})
	return s
}

func (s *fixture) report(run uint64, sessions ...*wire.SessionState) {
	s.ReportSessions(s.now, &serverpb.SessionReport{Run: run, Server: fmt.Sprint("login", run), Sessions: sessions})
}

func (s *fixture) pass(d time.Duration) {
	s.now = s.now.Add(d)
	s.Tick(s.now)
}

func (s *fixture) expect(want ...string) {
	s.Helper()
	if !slices.Equal(s.events, want) {
		s.Fatalf("events %q, want %q", s.events, want)
	}
	s.events = nil
}

func TestAnOldOfflineAfterTheNewOnlineIsIgnored(t *testing.T) {
	s := newFixture(t)
	s.report(1, &wire.SessionState{Name: "cam", Id: 7, Since: 100})
	s.report(2, &wire.SessionState{Name: "cam", Id: 7, Since: 200})
	s.report(1, &wire.SessionState{Name: "cam", Id: 7, Since: 100}) // late
	s.report(1, &wire.SessionState{Name: "cam", Id: 7, Since: 100, Ended: "expired"})
	s.report(2, &wire.SessionState{Name: "cam", Id: 8, Since: 300})
	s.report(2, &wire.SessionState{Name: "cam", Id: 7, Since: 200, Ended: "superseded"})
	s.expect("cam 1 true")
	s.report(2, &wire.SessionState{Name: "cam", Id: 8, Since: 300, Ended: "logout"})
	s.expect("cam 2 false")
}

func TestASessionOrAConnectionIsEnough(t *testing.T) {
	s := newFixture(t)
	s.Connected(s.now, "cam", "192.0.2.1:1", 0)
	s.report(1, &wire.SessionState{Name: "cam", Public: "192.0.2.1:2"})
	s.Disconnected(s.now, "cam", "cut", 0)
	s.pass(reportTimeout)
	s.expect("cam 1 true", "cam 2 true")
	s.pass(time.Second)
	s.expect("cam 3 false")
	if cam := s.Who(s.now, &wire.WhoQuery{Name: "cam"}).Terminals[0]; cam.Public != "192.0.2.1:2" || cam.Left != "its session ended: its login server fell silent" {
		t.Errorf("who = %v", cam)
	}
}

func TestAFullListEndsWhatItDoesNotName(t *testing.T) {
	s := newFixture(t)
	if !s.ReportSessions(s.now, &serverpb.SessionReport{Run: 1, Sessions: []*wire.SessionState{{Name: "a"}, {Name: "b"}}}).Resend {
		t.Error("no full list was asked of an unknown server")
	}
	s.ReportSessions(s.now, &serverpb.SessionReport{Run: 1, Restart: true})
	if s.ReportSessions(s.now, &serverpb.SessionReport{Run: 1, Complete: true, Sessions: []*wire.SessionState{{Name: "b"}}}).Resend {
		t.Error("the list was asked for again")
	}
	s.expect("a 1 true", "b 1 true", "a 2 false")
}

func TestARestartAnnouncesOnlyThoseThatStayAway(t *testing.T) {
	s := newFixture(t, &wire.Terminal{Name: "back", Online: true, Sequence: 5}, &wire.Terminal{Name: "gone", Online: true, Sequence: 9})
	s.Connected(s.now, "back", "192.0.2.1:1", 0)
	s.pass(restartGrace + time.Second)
	s.expect("gone 10 false")
}

func TestWhoPagesThroughTheFleetAndForgetsInstances(t *testing.T) {
	s := newFixture(t)
	for i := range pageSize {
		s.Connected(s.now, fmt.Sprintf("cam%04d", i), "x", 0)
	}
	for _, who := range []string{"pool/~1", "pool/~2", "mooring/cli/~3"} {
		s.Connected(s.now, who, "x", 0)
	}
	s.Disconnected(s.now, "pool/~1", "bye", 0)
	first := s.Who(s.now, &wire.WhoQuery{})
	second := s.Who(s.now, &wire.WhoQuery{After: first.Terminals[pageSize-1].Name})
	pool := s.Who(s.now, &wire.WhoQuery{Name: "pool"})
	if !first.More || second.More || len(second.Terminals) != 1 || len(pool.Terminals) != 1 || pool.Terminals[0].Name != "pool/~2" {
		t.Errorf("second page %v, pool %v", second, pool)
	}
}

func TestBlockedUDPShowsUntilThereIsASession(t *testing.T) {
	s := newFixture(t)
	s.Connected(s.now, "cam", "192.0.2.1:1", 0)
	state := func() string {
		all, blocked := s.Online()
		return fmt.Sprint(s.Who(s.now, &wire.WhoQuery{Name: "cam"}).Terminals[0].Kind, " ", all, blocked)
	}
	s.UDPBlocked(s.now, "cam")
	if state() != "udp-blocked 1 1" {
		t.Error(state())
	}
	s.report(1, &wire.SessionState{Name: "cam", Kind: "open"})
	if state() != "open 1 0" {
		t.Error(state())
	}
	s.expect("cam 1 true", "cam 2 true", "cam 3 true")
}

func TestAConnectionAndItsKeyAreStoredInOneWrite(t *testing.T) {
	var stored []string
	store := func(how string) func(*wire.Terminal) {
		return func(t *wire.Terminal) { stored = append(stored, fmt.Sprint(how, " ", t.KeyId)) }
	}
	now := time.Unix(1000, 0)
	f := New(now, nil, store("event"))
	f.Save = store("alone")
	f.Connected(now, "cam", "192.0.2.1:1", 7)
	f.Connected(now, "cam", "192.0.2.1:2", 7)
	f.Connected(now, "cam", "192.0.2.1:3", 8)
	f.Connected(now, "cam", "192.0.2.1:3", 8) // A cluster may report it twice.
	f.KeySaved(now, "cam", 8)
	if want := []string{"event 7", "alone 7", "alone 8"}; !slices.Equal(stored, want) {
		t.Errorf("stored %q, want %q", stored, want)
	}
}
