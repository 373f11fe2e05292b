package login

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

const sweepEvery = 250 * time.Millisecond

// scratch is one reader's working memory, so that a heartbeat allocates nothing.
type scratch struct {
	pulse    wire.Pulse
	echo     wire.Echo
	controls []socket.Datagram // of the whole batch; each lies where its Pulse did
	echoes   []outgoing        // of one Pulse, that take another path
	bufs     [2][wire.EchoSize]byte
}

type outgoing struct {
	data []byte
	path socket.Path
	from *secondAddress // nil for the address in path
}

// seal adds an Echo to those that will be sent.
func (sc *scratch) seal(l *live, kind wire.EchoKind, path socket.Path, from *secondAddress) {
	sc.echo.Kind = kind
	sc.echoes = append(sc.echoes, outgoing{l.channel.Seal(sc.bufs[len(sc.echoes)][:], &sc.echo, 0), path, from})
}

func (s *Server) onPulse(now time.Time, id uint64, b []byte, path socket.Path, sc *scratch) drop {
	sc.echoes = sc.echoes[:0]
	s.sessions.mu.Lock()
	why := s.takePulse(now, id, b, path, sc)
	s.sessions.mu.Unlock()
	for _, echo := range sc.echoes {
		if echo.from != nil {
			s.sendFrom(now, *echo.from, echo.data, echo.path)
		} else {
			s.send(echo.data, echo.path)
		}
	}
	return why
}

// takePulse runs under the lock, and leaves the answers in sc.
func (s *Server) takePulse(now time.Time, id uint64, b []byte, path socket.Path, sc *scratch) drop {
	ss, pulse := s.sessions, &sc.pulse
	l := ss.byID[id]
	if l == nil {
		return dropNoSession
	}
	counter, err := l.channel.Open(b, pulse)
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
	l.heard = ss.uptime(now)
	switch {
	case pulse.Purpose == wire.Purpose_PURPOSE_LOGOUT:
		ss.end(l, endLogout)
		return served
	case !l.confirmed() && !ss.confirm(l, path):
		return dropReplayed
	}
	s.metrics.count(pulse, &l.totals)
	if pulse.Purpose == wire.Purpose_PURPOSE_MARK {
		l.mark = new(path)
	} else if counter >= l.latest { // a delayed datagram must not undo what a later one said
		l.latest = counter
		within := min(time.Duration(pulse.WithinMillis)*time.Millisecond, s.settings.slowest())
		ss.extend(l, now, within+s.settings.Expiry)
		ss.follow(l, path, pulse, s.ports.main.public)
	}

	sc.echo.Pulse, sc.echo.Public, sc.echo.Alone = uint32(counter), wire.AppendAddress(sc.echo.Public[:0], path.Remote), false
	switch pulse.Purpose { // the control goes last, so that it seldom overtakes the others
	case wire.Purpose_PURPOSE_FILTERING:
		otherPort := s.ports.otherPort(path)
		other, ok := s.other(path)
		if ok {
			sc.seal(l, wire.EchoKind_ECHO_KIND_OTHER_ADDRESS, otherPort, &other)
		}
		sc.seal(l, wire.EchoKind_ECHO_KIND_OTHER_PORT, otherPort, nil)
		sc.echo.Alone = !ok
	case wire.Purpose_PURPOSE_KNOCK:
		if l.mark != nil {
			sc.seal(l, wire.EchoKind_ECHO_KIND_KNOCK, *l.mark, nil)
		}
	}
	sc.echo.Kind = wire.EchoKind_ECHO_KIND_CONTROL
	sc.controls = append(sc.controls, socket.Datagram{Data: l.channel.Seal(b, &sc.echo, 0), Path: path})
	return served
}

// follow takes a session's new address or verdict, if it has one. Terminals reach the server at advertised.
func (ss *sessions) follow(l *live, path socket.Path, pulse *wire.Pulse, advertised netip.Addr) {
	l.path = path
	row := *l.row
	if row.Public != path.Remote {
		ss.metrics.moves.Inc()
		row.Public, row.Kind, row.Mapping, row.Filtering = path.Remote, 0, 0, 0 // the terminal will test again
	} else if pulse.Purpose == wire.Purpose_PURPOSE_HEARTBEAT {
		row.Kind = known(pulse.Kind, int(nat.Kinds))
		row.Mapping, row.Filtering = known(pulse.Mapping, int(nat.Behaviors)), known(pulse.Filtering, int(nat.Behaviors))
		if describesProxy(row.Kind, advertised, path.Remote.Addr()) {
			row.Kind, row.Mapping, row.Filtering = 0, 0, 0
		}
	}
	if row != *l.row || row.RTT == 0 && pulse.RttMicros > 0 && pulse.Purpose == wire.Purpose_PURPOSE_HEARTBEAT {
		row.RTT = time.Duration(pulse.RttMicros) * time.Microsecond
		ss.revise(l, row)
	}
}

// known turns a value that a later version may have added into "unknown".
func known[E ~int32](value E, count int) E {
	if value < 0 || int(value) >= count {
		return 0
	}
	return value
}

func (s *Server) sweep(ctx context.Context) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			for more := true; more && ctx.Err() == nil; {
				var dismissed *live
				dismissed, more = s.sessions.expireOne(now)
				if dismissed != nil {
					s.dismiss(dismissed, 0)
				}
			}
		case <-ctx.Done():
			return
		}
	}
}

// dismissAll sends every terminal away, spread over the time that a server like this one needs to take them.
func (s *Server) dismissAll() {
	all := s.sessions.abandon()
	spread := time.Duration(len(all)) * time.Second / time.Duration(s.settings.Rate)
	for _, l := range all {
		s.dismiss(l, spread)
	}
}

// dismiss tells the terminal of a session that has been removed. If this is lost, its heartbeats find out.
func (s *Server) dismiss(l *live, spread time.Duration) {
	farewell := &wire.Echo{Kind: wire.EchoKind_ECHO_KIND_FAREWELL, SpreadMillis: uint32(spread.Milliseconds())}
	s.send(l.channel.Seal(nil, farewell, 0), l.path)
}
