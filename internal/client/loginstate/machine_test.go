package loginstate

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// try returns the try number that a request carries.
func (r request) try() uint32 {
	if r.pulse != nil {
		return r.pulse.Try
	}
	var first wire.Locate // a Login begins with the same field
	_ = wire.UnmarshalPadded(r.Body[:2], &first)
	return first.Try
}

func TestTriesFallOnTheTablesTimes(t *testing.T) {
	for _, row := range []struct {
		state    State
		kind     wire.DatagramKind
		tries    []float64
		timedOut float64
		then     State
	}{
		{Locating, wire.DatagramLocate, []float64{0, 2, 6, 10, 18, 26, 34, 42, 50, 58, 66, 74, 82, 90, 98}, 99, Locating},
		{LoggingIn, wire.DatagramLogin, []float64{0, 2, 6, 10, 18, 26, 34, 42, 50, 58}, 66, Locating},
		{DetectingFirewall, wire.DatagramSealed, []float64{0, 0.5, 1.5, 3.5, 7.5}, 15.5, DetectingNAT},
		{DetectingNAT, wire.DatagramSealed, []float64{0, 2, 6, 10, 18}, 26, Locating},
		{Heartbeating, wire.DatagramSealed, []float64{0, 1, 3, 7}, 11, Locating},
	} {
		t.Run(row.state.String(), func(t *testing.T) {
			s := newHarness(t, row.state, exact, 1)
			s.sent = []request{s.last(row.kind)}
			for s.Status().State == row.state && s.now.Sub(epoch) < 99*time.Second {
				s.wait()
			}
			var tries []float64
			for _, r := range s.sent {
				if r.Kind == row.kind && r.at.Before(s.now) {
					tries = append(tries, r.at.Sub(epoch).Seconds())
					if int(r.try()) != len(tries) {
						t.Errorf("try %d says that it is try %d", len(tries), r.try())
					}
				}
			}
			if end := s.now.Sub(epoch).Seconds(); !slices.Equal(tries, row.tries) || end != row.timedOut || s.Status().State != row.then {
				t.Errorf("tries at %v, then %v at %v; want %v", tries, s.Status().State, end, row)
			}
		})
	}
}

func TestAnsweredHeartbeatsKeepTheirPace(t *testing.T) {
	for want, schedule := range map[time.Duration]Schedule{16 * time.Second: exact, 3 * time.Second: {Jitter: -1, Heartbeat: 3 * time.Second}} {
		s := newHarness(t, Heartbeating, schedule, 1)
		for heartbeat := range time.Duration(5) {
			if got := s.last(wire.DatagramSealed).at.Sub(epoch); got != heartbeat*want {
				t.Fatalf("heartbeat %d at %v, want one every %v", heartbeat, got, want)
			}
			s.now = s.now.Add(70 * time.Millisecond)
			s.deliver(s.control())
			s.wait()
		}
		if got := s.Status().RTT; got != 70*time.Millisecond {
			t.Errorf("RTT %v", got)
		}
	}
}

func TestJitterPartsTerminalsFromTheFirstRetry(t *testing.T) {
	waits := make(map[time.Duration]bool)
	for seed := range byte(50) {
		s := newHarness(t, LoggingIn, Schedule{}, seed)
		wait := s.Next().Sub(epoch)
		if waits[wait] || wait < 1600*time.Millisecond || wait > 2*time.Second {
			t.Fatalf("terminal %d retries after %v; the others after %v", seed, wait, waits)
		}
		waits[wait] = true
	}
}

func TestFailureNamesTheServerFromANewSocket(t *testing.T) {
	s := newHarness(t, Heartbeating, exact, 1)
	old := s.last(wire.DatagramSealed).socket
	for s.Status().State != Locating {
		s.wait()
	}
	r, locate := s.last(wire.DatagramLocate), new(wire.Locate)
	if err := wire.UnmarshalPadded(r.Body, locate); err != nil || locate.Failed != firstPort.String() || r.socket == old {
		t.Errorf("%v on socket %d, after socket %d", locate, r.socket, old)
	}
}

func TestLocatingDoesNotStayOnOneSocket(t *testing.T) {
	s := newHarness(t, Locating, exact, 1)
	for s.now.Sub(epoch) < 30*time.Second {
		s.wait()
	}
	if s.last(wire.DatagramLocate).socket == s.sent[0].socket {
		t.Error("still on the first socket")
	}
}

func TestSilentSecondPortLeavesTheNATUnknown(t *testing.T) {
	s := newHarness(t, DetectingNAT, exact, 1)
	s.detection.seen.Local = secondPort // behind a NAT
	s.deliver(s.control())
	for s.Status().State == DetectingNAT {
		s.wait()
	}
	if got := s.Status(); got.State != Heartbeating || got.NAT.Kind != nat.Unknown || s.now.Sub(epoch) != 26*time.Second {
		t.Errorf("after %v: %+v", s.now.Sub(epoch), got)
	}
}

func TestFiveFilteredTriesTakeFiveRoundTrips(t *testing.T) {
	const rtt = 30 * time.Millisecond
	s := newHarness(t, DetectingFirewall, exact, 1)
	for range 5 {
		// A proxy that sends the second port's Echo from the first proves nothing.
		s.deliver(s.echo(wire.EchoKind_ECHO_KIND_OTHER_PORT, firstPort))
		s.now = s.now.Add(rtt)
		s.deliver(s.control())
	}
	s.wait()
	s.deliver(s.answer())
	if took := s.now.Sub(epoch); s.Status().NAT.Kind != nat.Firewall || took != 5*rtt+minEchoGrace {
		t.Errorf("%+v after %v", s.Status().NAT, took)
	}
}

func TestLateAndRepeatedAnswersAreIgnoredAndCounted(t *testing.T) {
	s := newHarness(t, Locating, exact, 1)
	var stale []answer
	ignored := uint32(0)
	for range 5 {
		a := s.answer()
		if s.Status().State == DetectingFirewall || s.Status().State == Heartbeating {
			stale = append(stale, s.answer()) // never seen, and so late rather than repeated
		}
		s.deliver(a)
		stale = append(stale, a)
		for _, a := range stale {
			status, next, sent := s.Status(), s.Next(), len(s.sent)
			s.deliver(a)
			if s.Status() != status || s.Next() != next || len(s.sent) != sent {
				t.Fatalf("in state %v, a stale answer of kind %d has an effect", status.State, a.data[0])
			}
			ignored++
		}
	}
	s.wait()
	if s.last(wire.DatagramSealed).pulse.Ignored != ignored {
		t.Errorf("heartbeat %v, want %d ignored", s.last(wire.DatagramSealed).pulse, ignored)
	}
}

func TestTotalsAreReportedUntilASessionHasAcknowledgedThem(t *testing.T) {
	s := newHarness(t, LoggingIn, exact, 1)
	s.wait()
	check := func(retries, timeouts []uint32) {
		t.Helper()
		for s.Status().State != Heartbeating {
			s.deliver(s.answer())
		}
		if p := s.last(wire.DatagramSealed).pulse; !slices.Equal(p.Retries, retries) || !slices.Equal(p.Timeouts, timeouts) {
			t.Errorf("heartbeat %v, want retries %v and time-outs %v", p, retries, timeouts)
		}
	}
	check([]uint32{0, 1}, nil)
	s.deliver(s.control())
	for s.Status().State != Locating {
		s.wait()
	}
	check([]uint32{0, 0, 0, 0, 3}, []uint32{0, 0, 0, 0, 1})
}

func TestStrangersRefusalOnlyGetsReported(t *testing.T) {
	s := newHarness(t, LoggingIn, exact, 1)
	s.deliver(answer{firstPort, serverpb.NewRefusal(s.last(wire.DatagramLogin).ID, wire.RefusalReason_REFUSAL_REASON_FOREIGN)})
	if got := s.Status(); got.State != LoggingIn || !errors.Is(got.Refusal, token.ErrForeign) || s.refused != nil {
		t.Fatalf("status %+v, refused: %v", got, s.refused)
	}
	s.deliver(s.answer())
	if s.Status().Refusal != nil || !s.Status().State.LoggedIn() {
		t.Errorf("status %+v", s.Status())
	}
}

func TestAuthenticatedRefusalEndsTheTrying(t *testing.T) {
	s := newHarness(t, LoggingIn, exact, 1)
	s.deliver(s.loginAnswer(&wire.LoginResult{Refusal: wire.RefusalReason_REFUSAL_REASON_EXPIRED}))
	if !errors.Is(s.refused, ErrRefused) || !errors.Is(s.refused, token.ErrExpired) || !s.Next().IsZero() {
		t.Errorf("refused: %v; next at %v", s.refused, s.Next())
	}
}

func TestOfflineIsSilentFromEveryState(t *testing.T) {
	for state := Locating; state <= Heartbeating; state++ {
		s := newHarness(t, state, exact, 1)
		s.sent = nil
		s.SetOnline(s.now, false)
		s.tick()
		loggedOut := len(s.sent) == 1 && s.sent[0].pulse.GetPurpose() == wire.Purpose_PURPOSE_LOGOUT
		if main, side := s.Sockets(); loggedOut != state.LoggedIn() || s.Status() != (Status{}) || !s.Next().IsZero() || main+side != 0 {
			t.Errorf("from %v: sent %v, status %+v, next at %v", state, s.sent, s.Status(), s.Next())
		}
	}
}

func TestBadScheduleNamesItsKey(t *testing.T) {
	for key, schedule := range map[string]Schedule{
		"terminal.locating.waits":     {Locating: Step{Waits: []time.Duration{0}}},
		"terminal.logging-in.tries":   {LoggingIn: Step{Tries: -1}},
		"terminal.heartbeating.waits": {Heartbeating: Step{Waits: []time.Duration{-1, time.Second}}},
		"terminal.heartbeat":          {Heartbeat: 16},
		"terminal.jitter":             {Jitter: math.NaN()},
	} {
		if _, err := New(Config{Schedule: schedule}); err == nil || !strings.HasPrefix(err.Error(), key+" is") {
			t.Errorf("%s: %v", key, err)
		}
	}
}

// FuzzReceive gives the machine any body under a header that it awaits, sealed if need be.
func FuzzReceive(f *testing.F) {
	for state := Locating; state <= Heartbeating; state++ {
		for kind := range byte(14) {
			f.Add(byte(state), kind, []byte("\x08\x05\x0a\x03a:1"))
		}
	}
	f.Fuzz(func(t *testing.T, state, kind byte, body []byte) {
		s := newHarness(t, Locating+State(state)%Heartbeating, exact, 1)
		a := answer{firstPort, wire.Datagram{Kind: wire.DatagramKind(kind), ID: s.nonce, Body: body}.Append(nil)}
		echo, result := new(wire.Echo), new(wire.LoginResult)
		if s.channel != nil && kind == byte(wire.DatagramSealed) && wire.UnmarshalPadded(body, echo) == nil {
			a.data = s.channel.Seal(nil, echo, 0)
		} else if s.Status().State == LoggingIn && kind == byte(wire.DatagramLoginAnswer) && wire.UnmarshalPadded(body, result) == nil {
			a = s.loginAnswer(result)
		}
		s.deliver(a)
		if s.refused == nil && !s.Next().After(s.now) {
			t.Errorf("in state %v the machine has stopped", s.Status().State)
		}
	})
}

func TestHeartbeatSlowsOnlyAfterTheServerHasBeenTold(t *testing.T) {
	s := newHarness(t, Heartbeating, exact, 1)
	s.status.Heartbeat = time.Minute // a trial ends while a heartbeat is under way
	s.deliver(s.control())
	s.wait()
	if r := s.last(wire.DatagramSealed); r.at.Sub(epoch) != 16*time.Second || r.pulse.WithinMillis != 60_000 {
		t.Errorf("after %v: %v", r.at.Sub(epoch), r.pulse)
	}
}
