// Package loginstate is the state machine of a terminal's login session:
//
//	offline → locating → logging in → detecting firewall → detecting NAT → heartbeating
//
// A terminal asks the balancer for a login server (locate.go), logs in with a Noise handshake
// (login.go), tests its firewall and NAT (detect.go), and then sends heartbeats (heartbeat.go)
// at an interval that suits its NAT (tuner.go). If the login server stops answering, the
// terminal starts again from locating.
//
// After the login, every request is an encrypted wire.Pulse and every answer is an encrypted
// wire.Echo (session.go). A heartbeat is one kind of Pulse. The Echo that comes straight back
// from the address that the Pulse went to is called the control Echo. docs/protocol-udp.md
// describes the datagrams.
//
// The package does no I/O and reads no clock. Its driver, package loginclient, passes each
// datagram to [Machine.Receive], calls [Machine.Tick] after every input and at the time that
// [Machine.Next] gives, and carries out the [Work] that Tick returns.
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

// ErrRefused is wrapped by an authenticated refusal: one from a server that holds the cluster key.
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

// A Datagram is a UDP datagram for the driver to send.
type Datagram struct {
	Socket Socket
	To     netip.AddrPort
	Host   string // if To is not valid: a "host:port" for the driver to resolve
	Data   []byte
}

// Work is what the driver must do.
type Work struct {
	Send       []Datagram
	AskOverTCP bool     // ask the balancer for gateways over TCP, then call AnsweredOverTCP
	Gateways   []string // if not empty, a changed list of gateways to pass to the application
	Refused    error    // wraps ErrRefused; the machine has gone offline
}

// A Machine is one terminal. It starts offline, and is not safe for concurrent use.
type Machine struct {
	cfg    Config
	keys   *rand.ChaCha8 // the source of ephemeral keys
	random *rand.Rand    // the source of nonces and jitter
	status Status
	work   Work // collected until the next Tick returns it

	timer      retry.Timer // paces the current state's requests
	nonce      uint64      // the id of the current state's unencrypted requests
	main       Socket      // the socket that carries the session
	lastSocket Socket      // the highest socket number given out

	failedServer string   // the login server that last failed this terminal
	gateways     []string // the list last passed to the application, sorted
	totals       totals

	locating  locating
	login     login
	session   session
	detection detection
	heartbeat heartbeat
	tuner     tuner
}

// New returns an offline Machine. It fails if cfg.Schedule is not valid.
func New(cfg Config) (*Machine, error) {
	if err := cfg.Schedule.Validate(); err != nil {
		return nil, err
	}
	cfg.Schedule = cfg.Schedule.withDefaults()
	keys := rand.NewChaCha8(cfg.Seed)
	return &Machine{cfg: cfg, keys: keys, random: rand.New(keys)}, nil
}

// Status returns the terminal's present status.
func (m *Machine) Status() Status { return m.status }

// Sockets returns the session's socket and the side socket that tests heartbeat intervals.
// Either is 0 if it is not in use. After it has done its Work, the driver closes all others.
func (m *Machine) Sockets() (main, side Socket) { return m.main, m.tuner.side }

// SetToken replaces the token that later logins use.
func (m *Machine) SetToken(t *token.Token) { m.cfg.Token = t }

// SetOnline starts locating, or logs out and goes offline.
func (m *Machine) SetOnline(now time.Time, online bool) {
	switch {
	case online && m.status.State == Offline:
		m.startLocating(now)
	case !online:
		if m.status.State.LoggedIn() {
			m.sendPulse(now, m.main, &wire.Pulse{Purpose: wire.Purpose_PURPOSE_LOGOUT}, &exchange{})
		}
		m.reset()
		m.status = Status{}
		m.gateways = nil
	}
}

// Tick does what is due at now, and returns the work collected since the last Tick.
// Calling it early is harmless.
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
		m.tickTuner(now)
	}
	work := m.work
	m.work = Work{}
	return work
}

// Next returns when Tick next has something to do, or the zero time for never.
func (m *Machine) Next() time.Time {
	var next time.Time
	for _, t := range [...]time.Time{
		m.timer.Next(), m.locating.tcpAt, m.locating.udpProbes.Next(), m.detection.endAt, m.tuner.timer.Next(), m.tuner.phaseEnd,
	} {
		if next.IsZero() || (!t.IsZero() && t.Before(next)) {
			next = t
		}
	}
	return next
}

// Receive handles a datagram that arrived on one of the sockets. It may overwrite b.
func (m *Machine) Receive(now time.Time, on Socket, path socket.Path, b []byte) {
	if !m.receive(now, on, path, b) {
		m.totals.ignored++
	}
}

// receive dispatches a datagram by its kind and the current state. Like the handlers that it
// calls, it reports whether the machine was expecting the datagram.
func (m *Machine) receive(now time.Time, on Socket, path socket.Path, b []byte) bool {
	d, err := wire.ParseDatagram(b)
	switch state := m.status.State; {
	case err != nil && d.Kind != wire.DatagramRefusal: // a refusal may be of another protocol version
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
		m.markUDPWorking()
		return true
	case d.Kind == wire.DatagramLoginAnswer && state == LoggingIn:
		return m.onLoginAnswer(now, path, d)
	case d.Kind == wire.DatagramReflection && state == DetectingNAT:
		return m.onReflection(now, d)
	}
	return false
}

// enter switches to a state, whose schedule starts at the given time.
// Answers to earlier requests are ignored from here on.
func (m *Machine) enter(state State, at time.Time) {
	m.status.State = state
	m.nonce = m.random.Uint64()
	m.session.pending = exchange{}
	m.detection.endAt = time.Time{}
	m.startTimer(&m.timer, state, at)
}

// startTimer resets t to the waits and tries that the schedule gives for a state.
func (m *Machine) startTimer(t *retry.Timer, state State, at time.Time) {
	step := m.cfg.Schedule.step(state)
	t.Waits = step.Waits
	t.Scale = m.jitter()
	t.Reset(at, step.Tries)
}

// try reports whether the current state's request is due, and counts it if it is a retry.
func (m *Machine) try(now time.Time) bool {
	due := m.timer.Try(now)
	if due && m.timer.Tries() > 1 {
		m.totals.retries[m.status.State-Locating]++
	}
	return due
}

// timedOut reports whether the current state has used up its tries, and counts that.
func (m *Machine) timedOut(now time.Time) bool {
	out := m.timer.RunOut(now)
	if out {
		m.totals.timeouts[m.status.State-Locating]++
	}
	return out
}

// reset forgets the session, the sockets and every deadline. The totals that the login server
// has not acknowledged are kept, and the next session reports them.
func (m *Machine) reset() {
	m.totals.subtract(m.session.acknowledged)
	m.timer.Stop()
	m.main = 0
	m.locating = locating{}
	m.login = login{}
	m.session = session{}
	m.detection = detection{}
	m.heartbeat = heartbeat{}
	m.tuner.pause()
}

func (m *Machine) allocateSocket() Socket {
	m.lastSocket++
	return m.lastSocket
}

// jitter returns a random factor of at most 1. Waits are multiplied by it, so that the
// terminals of a fleet do not all send at once.
func (m *Machine) jitter() float64 { return 1 - m.cfg.Schedule.Jitter*m.random.Float64() }

func (m *Machine) jittered(d time.Duration) time.Duration {
	return time.Duration(float64(d) * m.jitter())
}

func (m *Machine) send(d Datagram) { m.work.Send = append(m.work.Send, d) }

// learnGateways passes a list of gateways to the application, unless it names the same
// gateways as the last list.
func (m *Machine) learnGateways(gateways []string) {
	gateways = slices.DeleteFunc(gateways, func(g string) bool { return !isAddress(g) })
	if sorted := slices.Sorted(slices.Values(gateways)); len(sorted) > 0 && !slices.Equal(sorted, m.gateways) {
		m.gateways = sorted
		m.work.Gateways = gateways
	}
}

func isAddress(s string) bool {
	_, _, err := socket.Split(s)
	return err == nil
}

// reached reports whether a deadline is set and has come.
func reached(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// setIfChanged stores err unless its text is that of *last. A failure that repeats thus
// leaves Status equal, and the application is not told again.
func setIfChanged(last *error, err error) {
	if *last == nil || (*last).Error() != err.Error() {
		*last = err
	}
}
