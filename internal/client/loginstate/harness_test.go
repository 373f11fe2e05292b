package loginstate

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

var (
	epoch      = time.Unix(1_700_000_000, 0)
	key        = token.NewKey()
	home       = netip.MustParseAddrPort("203.0.113.7:40000")
	firstPort  = netip.MustParseAddrPort("192.0.2.1:3478")
	secondPort = netip.MustParseAddrPort("192.0.2.1:3479")
)

// A harness plays a Machine's clock and servers, one datagram at a time.
type harness struct {
	*Machine
	t       testing.TB
	now     time.Time
	sent    []request
	refused error
	channel *noise.Channel // the server's
}

type request struct {
	wire.Datagram
	raw    []byte
	socket Socket
	at     time.Time
	pulse  *wire.Pulse
	count  uint64
}

// newHarness returns a machine that has just sent its first request in the given state.
func newHarness(t testing.TB, state State, schedule Schedule, seed byte) *harness {
	tok := rig.Must(key.Issue(&wire.Claims{Name: "cam", Expires: 1}, epoch))
	s := &harness{t: t, now: epoch, Machine: rig.Must(New(Config{Balancer: "lb:7400", Token: tok, Schedule: schedule, Seed: [32]byte{seed}}))}
	s.SetOnline(s.now, true)
	for s.tick(); s.Status().State != state; {
		s.deliver(s.answer())
	}
	return s
}

var exact = Schedule{Jitter: -1}

func (s *harness) tick() {
	work := s.Tick(s.now)
	s.refused = work.Refused
	for _, d := range work.Send {
		r := request{Datagram: rig.Must(wire.ParseDatagram(d.Data)), raw: d.Data, socket: d.Socket, at: s.now}
		if r.Kind == wire.DatagramSealed {
			r.pulse = new(wire.Pulse)
			r.count = rig.Must(s.channel.Open(bytes.Clone(d.Data), r.pulse))
		}
		s.sent = append(s.sent, r)
	}
}

// wait goes to the machine's next deadline, and checks that nothing was due before it.
func (s *harness) wait() {
	s.t.Helper()
	s.now = s.Next()
	if early := s.Tick(s.now.Add(-1)); len(early.Send) > 0 {
		s.t.Fatal("a datagram was due before Next")
	}
	s.tick()
}

func (s *harness) last(kind wire.DatagramKind) request {
	for i := len(s.sent) - 1; ; i-- {
		if s.sent[i].Kind == kind {
			return s.sent[i]
		}
	}
}

type answer struct {
	from netip.AddrPort
	data []byte
}

func (s *harness) deliver(a answer) {
	s.Receive(s.now, s.main, socket.Path{Local: home, Remote: a.from}, bytes.Clone(a.data))
	s.tick()
}

// answer returns what moves the machine on from its state, for a terminal with no NAT.
func (s *harness) answer() answer {
	switch s.Status().State {
	case Locating:
		return answer{firstPort, wire.NewDatagram(wire.DatagramLocated, s.last(wire.DatagramLocate).ID, &wire.Located{Login: firstPort.String()}, 0)}
	case LoggingIn:
		return s.loginAnswer(&wire.LoginResult{Public: wire.AppendAddress(nil, home), HeartbeatMillis: 16_000, MaxHeartbeatMillis: 16_000, SecondPort: 3479})
	case DetectingFirewall:
		return s.echo(wire.EchoKind_ECHO_KIND_OTHER_PORT, secondPort)
	case DetectingNAT:
		return answer{secondPort, serverpb.NewReflection(s.last(wire.DatagramReflect).ID, home)}
	}
	return s.control()
}

func (s *harness) control() answer { return s.echo(wire.EchoKind_ECHO_KIND_CONTROL, firstPort) }

func (s *harness) echo(kind wire.EchoKind, from netip.AddrPort) answer {
	echo := &wire.Echo{Kind: kind, Pulse: uint32(s.last(wire.DatagramSealed).count), Public: wire.AppendAddress(nil, home)}
	return answer{from, s.channel.Seal(nil, echo, 0)}
}

func (s *harness) loginAnswer(result *wire.LoginResult) answer {
	r, login := s.last(wire.DatagramLogin), new(wire.Login)
	rig.Must(0, wire.UnmarshalPadded(r.Body, login))
	responder := rig.Must(noise.Respond(r.ID, rig.Must(key.Open(login.Claims)), noise.Ephemeral{1: 1}, login.Handshake))
	data, channel, err := responder.Finish(wire.AppendPadded(nil, result, 0))
	s.channel = rig.Must(channel, err)
	return answer{firstPort, data}
}
