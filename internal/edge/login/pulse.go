package login

import (
	"errors"
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// A wire.Pulse is any encrypted datagram from a logged-in terminal: a heartbeat, a NAT probe or
// a logout. Each but the logout is answered by a control Echo, which goes back the way that the
// Pulse came. NAT probes also ask for Echoes that take other paths.

// scratch is one readLoop's working memory, so that a heartbeat allocates nothing.
type scratch struct {
	pulse    wire.Pulse
	echo     wire.Echo
	controls []socket.Datagram      // the control Echoes of the whole batch; each overwrites its Pulse's buffer
	echoes   []outgoing             // the other Echoes of the current Pulse
	bufs     [2][wire.EchoSize]byte // the memory of echoes
}

// An outgoing is an encrypted Echo that does not go back the way that its Pulse came.
type outgoing struct {
	data []byte
	path socket.Path
	from *secondAddress // nil to send from path.Local
}

// addEcho encrypts sc.echo as the given kind, and adds it to sc.echoes.
func (sc *scratch) addEcho(state *sessionState, kind wire.EchoKind, path socket.Path, from *secondAddress) {
	sc.echo.Kind = kind
	data := state.channel.Seal(sc.bufs[len(sc.echoes)][:], &sc.echo, 0)
	sc.echoes = append(sc.echoes, outgoing{data: data, path: path, from: from})
}

// onPulse handles an encrypted datagram of the session with the given id. It leaves the control
// Echo in sc for serveBatch to send, and sends any other Echoes itself. The control Echo thus
// goes last, and seldom overtakes the others.
func (s *Server) onPulse(now time.Time, id uint64, b []byte, path socket.Path, sc *scratch) dropReason {
	sc.echoes = sc.echoes[:0]
	s.sessions.mu.Lock()
	reason := s.applyPulse(now, id, b, path, sc)
	s.sessions.mu.Unlock()
	for _, echo := range sc.echoes {
		if echo.from != nil {
			s.sendFrom(now, *echo.from, echo.data, echo.path)
		} else {
			s.send(echo.data, echo.path)
		}
	}
	return reason
}

// applyPulse decrypts a Pulse, updates its session, and leaves the answers in sc.
// The caller holds s.sessions.mu.
func (s *Server) applyPulse(now time.Time, id uint64, b []byte, path socket.Path, sc *scratch) dropReason {
	ss := s.sessions
	state := ss.byID[id]
	if state == nil {
		return dropNoSession
	}
	pulse := &sc.pulse
	counter, err := state.channel.Open(b, pulse)
	switch {
	case errors.Is(err, noise.ErrReplayed):
		return dropReplayed
	case errors.Is(err, noise.ErrForged):
		return dropForged
	case err != nil:
		return dropMalformed
	case len(b) < pulse.Purpose.Echoes()*wire.EchoSize:
		return dropUnpadded
	}

	state.lastHeard = ss.uptime(now)
	if pulse.Purpose == wire.Purpose_PURPOSE_LOGOUT {
		ss.end(state, endLogout)
		return served
	}
	if !state.confirmed() && !ss.confirm(state, path) {
		return dropReplayed
	}
	s.metrics.countPulse(pulse, &state.totals)
	if pulse.Purpose == wire.Purpose_PURPOSE_MARK {
		state.sidePath = new(path) // this Pulse came from the side socket, so the session stays where it is
	} else if counter >= state.latest { // a delayed datagram must not undo what a later one said
		state.latest = counter
		within := min(time.Duration(pulse.WithinMillis)*time.Millisecond, s.settings.maxInterval())
		ss.extend(state, now, within+s.settings.Expiry)
		ss.updateFromPulse(state, path, pulse, s.ports.main.public)
	}
	s.prepareEchoes(state, counter, b, path, sc)
	return served
}

// prepareEchoes encrypts the answers to sc.pulse, which had the given counter and arrived in b.
func (s *Server) prepareEchoes(state *sessionState, counter uint64, b []byte, path socket.Path, sc *scratch) {
	sc.echo.Pulse = uint32(counter)
	sc.echo.Public = wire.AppendAddress(sc.echo.Public[:0], path.Remote)
	sc.echo.Alone = false
	switch sc.pulse.Purpose {
	case wire.Purpose_PURPOSE_FILTERING: // do datagrams from unknown senders reach the terminal?
		otherPort := s.ports.otherPort(path)
		other, ok := s.secondAddressFor(path)
		if ok {
			sc.addEcho(state, wire.EchoKind_ECHO_KIND_OTHER_ADDRESS, otherPort, &other)
		}
		sc.addEcho(state, wire.EchoKind_ECHO_KIND_OTHER_PORT, otherPort, nil)
		sc.echo.Alone = !ok
	case wire.Purpose_PURPOSE_KNOCK: // does the NAT still remember the idle side socket?
		if state.sidePath != nil {
			sc.addEcho(state, wire.EchoKind_ECHO_KIND_KNOCK, *state.sidePath, nil)
		}
	}
	sc.echo.Kind = wire.EchoKind_ECHO_KIND_CONTROL
	sc.controls = append(sc.controls, socket.Datagram{Data: state.channel.Seal(b, &sc.echo, 0), Path: path})
}

// updateFromPulse moves a session to the address that a Pulse came from, and records the NAT
// verdict in a heartbeat. It writes the table only if something has changed, which is rare.
// Advertised is the address at which terminals reach this server.
func (ss *sessions) updateFromPulse(state *sessionState, path socket.Path, pulse *wire.Pulse, advertised netip.Addr) {
	state.path = path
	row := *state.row
	heartbeat := pulse.Purpose == wire.Purpose_PURPOSE_HEARTBEAT
	if row.Public != path.Remote {
		ss.metrics.moves.Inc()
		row.Public = path.Remote
		row.Kind, row.Mapping, row.Filtering = 0, 0, 0 // unknown until the terminal has tested again
	} else if heartbeat {
		row.Kind = knownOrZero(pulse.Kind, int(nat.Kinds))
		row.Mapping = knownOrZero(pulse.Mapping, int(nat.Behaviors))
		row.Filtering = knownOrZero(pulse.Filtering, int(nat.Behaviors))
		if describesProxy(row.Kind, advertised, path.Remote.Addr()) {
			row.Kind, row.Mapping, row.Filtering = 0, 0, 0
		}
	}
	firstRTT := heartbeat && row.RTT == 0 && pulse.RttMicros > 0
	if firstRTT || row != *state.row {
		row.RTT = time.Duration(pulse.RttMicros) * time.Microsecond
		ss.replaceRow(state, row)
	}
}

// knownOrZero turns an enum value that a later version may have added into 0, which means unknown.
func knownOrZero[E ~int32](value E, count int) E {
	if value < 0 || int(value) >= count {
		return 0
	}
	return value
}
