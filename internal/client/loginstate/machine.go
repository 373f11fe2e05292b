// Package loginstate is the state machine of a terminal's login session:
//
//	offline → locating → logging in → detecting firewall → detecting NAT → heartbeating
//
// It does no I/O and reads no clock. Its driver passes in what arrives, calls
// Tick after that and whenever Next comes, and does what Tick returns.
package loginstate

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/retry"
	"github.com/mooring/mooring/pkg/wire"
)

// ErrRefused is wrapped by a refusal that came from a holder of the cluster key.
var ErrRefused = errors.New("login refused")

// Config describes one terminal.
type Config struct {
	Balancer string // "host:port"
	Token    *token.Token
	Instance uint64
	Schedule Schedule
	Seed     [32]byte // secret and random: keys, nonces and jitter come from it
}

// A Socket numbers one of the driver's UDP sockets. The driver opens it when
// first told to send on it. No socket is numbered 0.
type Socket uint64

// A Datagram is one to send.
type Datagram struct {
	Socket Socket
	To     netip.AddrPort
	Host   string // if To is not valid: a "host:port" for the driver to resolve
	Data   []byte
}

// Work is what the driver must do.
type Work struct {
	Send       []Datagram
	AskOverTCP bool     // ask the balancer for gateways, and call AnsweredOverTCP
	Gateways   []string // news for the application, if not empty
	Refused    error    // wraps ErrRefused; the machine has gone offline
}

// A Machine is one terminal. It starts offline, and is not safe for concurrent use.
type Machine struct {
	cfg    Config
	keys   *rand.ChaCha8
	random *rand.Rand
	status Status
	work   Work

	timer   retry.Timer // of the present state's requests
	nonce   uint64      // of the present state's requests that are not sealed
	main    Socket
	sockets Socket // how many have been numbered

	failed   string   // the login server that last failed this terminal
	gateways []string // the latest passed on, sorted
	totals   totals

	locating  locating
	login     login
	session   session
	detection detection
	beat      beat
	fit       fit
}

// New returns a Machine, or what is wrong with the schedule.
func New(cfg Config) (*Machine, error) {
	if err := cfg.Schedule.Validate(); err != nil {
		return nil, err
	}
	cfg.Schedule = cfg.Schedule.filled()
	keys := rand.NewChaCha8(cfg.Seed)
	return &Machine{cfg: cfg, keys: keys, random: rand.New(keys)}, nil
}

// Status returns the terminal's present status.
func (m *Machine) Status() Status { return m.status }

// Sockets returns the sockets in use, or 0. Having done its Work, the driver closes all others.
func (m *Machine) Sockets() (main, side Socket) { return m.main, m.fit.side }

// SetToken has later logins use a renewed token.
func (m *Machine) SetToken(t *token.Token) { m.cfg.Token = t }

// SetOnline starts locating, or logs out and goes offline.
func (m *Machine) SetOnline(now time.Time, online bool) {
	switch {
	case online && m.status.State == Offline:
		m.locate(now)
	case !online:
		if m.status.State.LoggedIn() {
			m.pulse(now, m.main, &wire.Pulse{Purpose: wire.Purpose_PURPOSE_LOGOUT}, &exchange{})
		}
		m.leave()
		m.status, m.gateways = Status{}, nil
	}
}

// Tick does what is due at now and returns all work so far. Calling it early is harmless.
func (m *Machine) Tick(now time.Time) Work {
	for next := m.Next(); !next.IsZero() && !next.After(now); next = m.Next() {
		switch m.status.State {
		case Locating:
			m.tickLocating(now)
		case LoggingIn:
			m.tickLogin(now)
		case DetectingFirewall:
			m.tickFirewall(now)
		case DetectingNAT:
			m.tickNAT(now)
		case Heartbeating:
			m.tickHeartbeat(now)
		}
		m.tickFit(now)
	}
	work := m.work
	m.work = Work{}
	return work
}

// Next returns when Tick next has something to do, or the zero time for never.
func (m *Machine) Next() time.Time {
	var next time.Time
	for _, t := range [...]time.Time{
		m.timer.Next(), m.locating.askAt, m.locating.check.Next(), m.detection.endAt, m.fit.timer.Next(), m.fit.at,
	} {
		if next.IsZero() || !t.IsZero() && t.Before(next) {
			next = t
		}
	}
	return next
}

// Receive takes a datagram that came to one of the sockets. It may write over b.
func (m *Machine) Receive(now time.Time, on Socket, path socket.Path, b []byte) {
	if !m.receive(now, on, path, b) {
		m.totals.ignored++
	}
}

// receive, like the functions that it calls, reports whether the datagram was awaited.
func (m *Machine) receive(now time.Time, on Socket, path socket.Path, b []byte) bool {
	d, err := wire.ParseDatagram(b)
	switch state := m.status.State; {
	case err != nil && d.Kind != wire.DatagramRefusal:
		return false
	case d.Kind == wire.DatagramSealed && state.LoggedIn():
		return m.onSealed(now, on, path, b)
	case on != m.main || d.ID != m.nonce:
		return false
	case d.Kind == wire.DatagramRefusal && (state == Locating || state == LoggingIn):
		return m.onRefusal(path, d)
	case d.Kind == wire.DatagramLocated && state == Locating:
		return m.onLocated(now, d)
	case d.Kind == wire.DatagramReflection && state == Locating:
		m.heardUDP()
		return true
	case d.Kind == wire.DatagramLoginAnswer && state == LoggingIn:
		return m.onLoginAnswer(now, path, d)
	case d.Kind == wire.DatagramReflection && state == DetectingNAT:
		return m.onReflection(now, d)
	}
	return false
}

// enter starts a state's schedule at the given time. Answers to earlier requests no longer count.
func (m *Machine) enter(state State, at time.Time) {
	m.status.State = state
	m.nonce = m.random.Uint64()
	m.session.asked, m.detection.endAt = exchange{}, time.Time{}
	m.start(&m.timer, state, at)
}

func (m *Machine) start(t *retry.Timer, row State, at time.Time) {
	step := m.cfg.Schedule.step(row)
	t.Waits, t.Scale = step.Waits, m.jitter()
	t.Reset(at, step.Tries)
}

// try and runOut ask the present state's timer, and keep the totals.
func (m *Machine) try(now time.Time) bool {
	due := m.timer.Try(now)
	if due && m.timer.Tries() > 1 {
		m.totals.retries[m.status.State-Locating]++
	}
	return due
}

func (m *Machine) runOut(now time.Time) bool {
	out := m.timer.RunOut(now)
	if out {
		m.totals.timeouts[m.status.State-Locating]++
	}
	return out
}

// leave forgets the session, the sockets and every deadline.
func (m *Machine) leave() {
	m.totals.subtract(m.session.acknowledged)
	m.timer.Stop()
	m.main = 0
	m.locating, m.login, m.session, m.detection, m.beat = locating{}, login{}, session{}, detection{}, beat{}
	m.fit.pause()
}

func (m *Machine) newSocket() Socket {
	m.sockets++
	return m.sockets
}

func (m *Machine) jitter() float64 { return 1 - m.cfg.Schedule.Jitter*m.random.Float64() }

func (m *Machine) jittered(d time.Duration) time.Duration {
	return time.Duration(float64(d) * m.jitter())
}

func (m *Machine) send(d Datagram) { m.work.Send = append(m.work.Send, d) }

// learn passes gateways on, unless they are the ones already known.
func (m *Machine) learn(gateways []string) {
	gateways = slices.DeleteFunc(gateways, func(g string) bool { return !isAddress(g) })
	if sorted := slices.Sorted(slices.Values(gateways)); len(sorted) > 0 && !slices.Equal(sorted, m.gateways) {
		m.gateways, m.work.Gateways = sorted, gateways
	}
}

func isAddress(s string) bool {
	_, _, err := socket.Split(s)
	return err == nil
}

// reached reports whether a deadline is set and has come.
func reached(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// note stores an error unless it says the same as the last, so that a repeat is no change of Status.
func note(last *error, err error) {
	if *last == nil || (*last).Error() != err.Error() {
		*last = err
	}
}
