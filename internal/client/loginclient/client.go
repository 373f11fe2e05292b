// Package loginclient keeps a terminal's login session alive. It drives a loginstate.Machine,
// which makes all the decisions, with real UDP sockets and a real timer. Direct connections to
// peers share the session's socket, so that they use the NAT mapping that heartbeats keep open.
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
	// ErrRefused is wrapped by the error that Run returns after an authenticated refusal.
	ErrRefused = loginstate.ErrRefused
	// ErrNoSocket is returned by WriteTo while the terminal is offline or between sockets.
	ErrNoSocket = errors.New("login client: no socket is open")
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
	// OnPeerDatagram is called for each datagram from a peer that arrives on the shared socket.
	// It may run concurrently with the other two callbacks, and must not keep b.
	OnPeerDatagram func(b []byte, from netip.AddrPort)

	Logger  *slog.Logger   // nil for none
	Network socket.Network // nil for the operating system's
}

// A Client keeps one terminal logged in.
type Client struct {
	cfg Config

	token              atomic.Pointer[token.Token]
	offline            atomic.Bool
	onlineChanged      await.Signal // SetOnline was called
	heartbeatRequested await.Signal // HeartbeatNow was called
	status             atomic.Pointer[loginstate.Status]
	shared             atomic.Pointer[socket.Conn] // the machine's main socket, for WriteTo

	// Only Run's goroutine touches the machine. The goroutines that read sockets, resolve names
	// and ask over TCP send their results here, as functions for Run to call.
	events     chan func(now time.Time)
	goroutines sync.WaitGroup

	// Only Run's goroutine uses the rest.
	machine       *loginstate.Machine
	sockets       map[loginstate.Socket]socket.Conn
	askingOverTCP bool // a request for gateways is under way
	resolving     int  // the DNS lookups under way
	lookups       int  // the DNS lookups ever started
}

// New checks cfg and returns a Client that goes online when Run is called.
func New(cfg Config) (*Client, error) {
	if cfg.Token == nil {
		return nil, errors.New("login client: no token; make one with `mooring token NAME`")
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
	c := &Client{
		cfg:                cfg,
		onlineChanged:      await.NewSignal(),
		heartbeatRequested: await.NewSignal(),
		events:             make(chan func(time.Time)),
		machine:            machine,
		sockets:            make(map[loginstate.Socket]socket.Conn),
	}
	c.token.Store(cfg.Token)
	c.status.Store(new(loginstate.Status))
	return c, nil
}

// Status returns the terminal's latest status.
func (c *Client) Status() loginstate.Status { return *c.status.Load() }

// SetOnline starts a new session or, with false, logs out and stops sending. It does not wait for either.
func (c *Client) SetOnline(online bool) {
	c.offline.Store(!online)
	c.onlineChanged.Notify()
}

// SetToken replaces the token that later logins use. The current session continues.
func (c *Client) SetToken(t *token.Token) { c.token.Store(t) }

// HeartbeatNow asks for a heartbeat now, to learn of a new public address. It does not
// wait, and causes at most one a second.
func (c *Client) HeartbeatNow() { c.heartbeatRequested.Notify() }

// WriteTo sends a datagram from the socket whose addresses Status gives.
func (c *Client) WriteTo(b []byte, to netip.AddrPort) error {
	conn := c.shared.Load()
	if conn == nil {
		return ErrNoSocket
	}
	return (*conn).Write(b, socket.Path{Remote: to})
}

// Run keeps the terminal logged in. When ctx ends it logs out and returns nil.
// Its only error is an authenticated refusal, which wraps ErrRefused.
func (c *Client) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer c.goroutines.Wait()
	defer cancel()
	timer := time.NewTimer(0)
	defer timer.Stop()
	c.machine.SetOnline(time.Now(), !c.offline.Load())
	for {
		ended := ctx.Err() != nil
		if ended {
			c.machine.SetOnline(time.Now(), false)
		}
		if err := c.tick(ctx, time.Now()); err != nil || ended {
			return err
		}
		if next := c.machine.Next(); next.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(next))
		}
		select {
		case event := <-c.events:
			c.machine.SetToken(c.token.Load()) // an event, the balancer's answer, is what starts a login
			event(time.Now())
		case <-c.onlineChanged:
			c.machine.SetOnline(time.Now(), !c.offline.Load())
		case <-c.heartbeatRequested:
			c.machine.HeartbeatNow(time.Now())
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// tick advances the machine to now, and carries out the work that it returns.
func (c *Client) tick(ctx context.Context, now time.Time) error {
	work := c.machine.Tick(now)
	for _, d := range work.Send {
		c.send(ctx, d)
	}
	c.closeUnusedSockets()
	if work.AskOverTCP && !c.askingOverTCP {
		c.askingOverTCP = true
		c.goroutines.Go(func() {
			gateways, err := askOverTCP(ctx, c.cfg.Network, c.cfg.Server)
			c.post(ctx, func(now time.Time) {
				c.askingOverTCP = false
				c.machine.AnsweredOverTCP(now, gateways, err)
			})
		})
	}
	c.publishStatus()
	if len(work.Gateways) > 0 && c.cfg.OnGateways != nil {
		c.cfg.OnGateways(work.Gateways)
	}
	return work.Refused
}

// post hands an event to Run's goroutine.
func (c *Client) post(ctx context.Context, event func(now time.Time)) {
	select {
	case c.events <- event:
	case <-ctx.Done():
	}
}

// publishStatus makes the machine's status visible to Status, and calls OnChange if more than
// the round-trip time has changed.
func (c *Client) publishStatus() {
	was := c.Status()
	status := c.machine.Status()
	if was == status {
		return
	}
	c.status.Store(new(status))
	was.RTT = status.RTT
	if was == status {
		return
	}
	c.cfg.Logger.Debug("terminal", "state", status.State, "login_server", status.LoginServer, "public", status.Public,
		"kind", status.NAT.Kind, "heartbeat", status.Heartbeat, "problem", cmp.Or(status.Refusal, status.Unreachable))
	if c.cfg.OnChange != nil {
		c.cfg.OnChange(status)
	}
}
