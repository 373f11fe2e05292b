// Package loginclient drives a terminal.Machine with real sockets and a real timer.
// Its main socket is shared with peer connections.
package loginclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/transport/socket"
)

var (
	// ErrRefused is wrapped by the error of a Run that met an authenticated refusal.
	ErrRefused = loginstate.ErrRefused
	// ErrNoSocket is returned by WriteTo while the terminal is offline or between sockets.
	ErrNoSocket = errors.New("uplink: no socket is open")
)

// Config describes a terminal. Server and Token are required.
// The callbacks must return quickly. They may call any method but Run.
type Config struct {
	Server   string // the balancer, as HOST[:PORT]; a name is resolved for every try
	Token    *token.Token
	Instance uint64
	Schedule loginstate.Schedule

	// OnChange is called, in order, when anything in the status but its RTT has changed.
	OnChange func(loginstate.Status)
	// OnGateways is called when the set of gateways is first known or has changed. The best is first.
	OnGateways func([]string)
	// OnPeerDatagram is called, beside the other two, for each datagram on the
	// shared socket whose first byte is 15, or 64 and up. It must not keep b.
	OnPeerDatagram func(b []byte, from netip.AddrPort)

	Logger  *slog.Logger   // nil for none
	Network socket.Network // nil for the operating system's
}

// An Uplink keeps one terminal logged in.
type Uplink struct {
	cfg Config

	token   atomic.Pointer[token.Token]
	offline atomic.Bool
	wake    await.Signal // offline has changed
	beat    await.Signal // Beat was called
	status  atomic.Pointer[loginstate.Status]
	shared  atomic.Pointer[socket.Conn]

	// events carries what helper goroutines have found, as functions for Run to call.
	events  chan func(now time.Time)
	helpers sync.WaitGroup

	// The rest belongs to Run.
	machine   *loginstate.Machine
	sockets   map[loginstate.Socket]socket.Conn
	asking    bool // over TCP
	resolving int  // lookups under way
	lookups   int  // ever made
}

// New checks cfg and returns an Uplink that goes online when Run is called.
func New(cfg Config) (*Uplink, error) {
	if cfg.Token == nil {
		return nil, errors.New("uplink: no token; make one with `mooring token NAME`")
	}
	var err error
	if cfg.Server, err = socket.WithPort(cfg.Server, DefaultPort); err != nil {
		return nil, err
	}
	cfg.Network = socket.OrOS(cfg.Network)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	machineCfg := loginstate.Config{Balancer: cfg.Server, Token: cfg.Token, Instance: cfg.Instance, Schedule: cfg.Schedule}
	rand.Read(machineCfg.Seed[:])
	machine, err := loginstate.New(machineCfg)
	if err != nil {
		return nil, err
	}
	u := &Uplink{
		cfg:     cfg,
		wake:    await.NewSignal(),
		beat:    await.NewSignal(),
		events:  make(chan func(time.Time)),
		machine: machine,
		sockets: make(map[loginstate.Socket]socket.Conn),
	}
	u.token.Store(cfg.Token)
	u.status.Store(new(loginstate.Status))
	return u, nil
}

// Status returns the terminal's latest status.
func (u *Uplink) Status() loginstate.Status { return *u.status.Load() }

// SetOnline logs out and falls silent, or starts locating again. It does not wait for either.
func (u *Uplink) SetOnline(online bool) {
	u.offline.Store(!online)
	u.wake.Notify()
}

// SetToken has later logins use a renewed token. The present session goes on.
func (u *Uplink) SetToken(t *token.Token) { u.token.Store(t) }

// Beat asks for a heartbeat now, to learn of a new public address. It does not
// wait, and causes at most one a second.
func (u *Uplink) Beat() { u.beat.Notify() }

// WriteTo sends a datagram from the socket whose addresses Status gives.
func (u *Uplink) WriteTo(b []byte, to netip.AddrPort) error {
	conn := u.shared.Load()
	if conn == nil {
		return ErrNoSocket
	}
	return (*conn).Write(b, socket.Path{Remote: to})
}

// Run keeps the terminal logged in. When ctx ends it logs out and returns nil.
// Its only error is an authenticated refusal, which wraps ErrRefused.
func (u *Uplink) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer u.helpers.Wait()
	defer cancel()
	timer := time.NewTimer(0)
	defer timer.Stop()
	u.machine.SetOnline(time.Now(), !u.offline.Load())
	for {
		ended := ctx.Err() != nil
		if ended {
			u.machine.SetOnline(time.Now(), false)
		}
		if err := u.work(ctx, time.Now()); err != nil || ended {
			return err
		}
		if next := u.machine.Next(); next.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(next))
		}
		select {
		case event := <-u.events:
			u.machine.SetToken(u.token.Load()) // a login starts with an answer
			event(time.Now())
		case <-u.wake:
			u.machine.SetOnline(time.Now(), !u.offline.Load())
		case <-u.beat:
			u.machine.Beat(time.Now())
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// work does what the machine wants done.
func (u *Uplink) work(ctx context.Context, now time.Time) error {
	work := u.machine.Tick(now)
	for _, d := range work.Send {
		u.send(ctx, d)
	}
	u.closeUnused()
	if work.AskOverTCP && !u.asking {
		u.asking = true
		u.helpers.Go(func() {
			gateways, err := askOverTCP(ctx, u.cfg.Network, u.cfg.Server)
			u.post(ctx, func(now time.Time) {
				u.asking = false
				u.machine.AnsweredOverTCP(now, gateways, err)
			})
		})
	}
	u.publish()
	if len(work.Gateways) > 0 && u.cfg.OnGateways != nil {
		u.cfg.OnGateways(work.Gateways)
	}
	return work.Refused
}

func (u *Uplink) post(ctx context.Context, event func(now time.Time)) {
	select {
	case u.events <- event:
	case <-ctx.Done():
	}
}

func (u *Uplink) publish() {
	was, status := u.Status(), u.machine.Status()
	if was == status {
		return
	}
	u.status.Store(new(status))
	was.RTT = status.RTT
	if was == status {
		return
	}
	u.cfg.Logger.Debug("terminal", "state", status.State, "login_server", status.LoginServer, "public", status.Public,
		"kind", status.NAT.Kind, "heartbeat", status.Heartbeat, "problem", cmp.Or(status.Refusal, status.Unreachable))
	if u.cfg.OnChange != nil {
		u.cfg.OnChange(status)
	}
}
