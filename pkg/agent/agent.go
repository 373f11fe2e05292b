// Package agent is Mooring's client library. An Agent is one process's place
// in a fleet: it is reachable by its token's name through any NAT, keeps its
// login and its gateway link up by itself, and exchanges three kinds of message.
//
//   - [Agent.Notify] is live: at most once, in order, never stored.
//   - [Agent.Request] is live and waits for the reply.
//   - [Agent.Send] is kept: on disk until a consumer acknowledges it.
//
// All methods are safe for concurrent use.
//
// A call that would start something does nothing if its context has already ended, and
// returns that context's error. Calls that settle or end something are the exception:
// [Message.Ack], [Subscription.Ack], the reply to a request, [Subscription.Close] and
// [Agent.Drain] always act, and their context bounds only the wait. Calls that
// receive still return what has already arrived.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"sync"
	"sync/atomic"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/common/name"
)

// Config says where to connect and what to do with messages. Server and Token are enough.
type Config struct {
	// Server is the balancer, as HOST[:PORT].
	Server string
	// Token is the line that `mooring token` printed.
	Token string
	// SaveToken is given each token that replaces Token, when the cluster key is rotated or
	// halfway through the life of one issued with --renew. The Agent already uses it. Return nil
	// only once the next start will too; after an error it is called again. Calls do not overlap,
	// and Close waits for them.
	SaveToken func(token string) error

	// Handlers take what is sent to this Agent's name, by message type; the one
	// under "*" takes all other types. Without any, the mailbox is left alone.
	// They start only once Connect has succeeded, but possibly before its caller has
	// stored the result, so they should get their Agent from [FromContext].
	Handlers map[string]Handler
	// Workers is how many handlers may be at work before further messages must wait. The
	// default is 64. A handler does not count while it waits in a call to the Agent that
	// was given its context, since the answer may need another handler. It goes on as soon
	// as that call returns, so more than Workers handlers can be running for a while.
	// Workers: 1 is therefore no substitute for a lock, unless StrictWorkers is set.
	Workers int
	// StrictWorkers makes Workers a hard bound: a handler counts until it returns. Set it
	// only if no handler waits for something that needs another handler of this Agent,
	// such as a request to its own caller that calls back. That could only time out.
	StrictWorkers bool
	// ReuseMessages has a notification's Message and Body serve again once its handler
	// has returned, which about halves the cost of receiving. Handlers, those of
	// subscriptions too, must then copy what they keep.
	ReuseMessages bool
	// OnChange is told each change of Status, one call at a time, also before Connect
	// has returned. It must not block.
	OnChange func(Status)
	// Logger hears of reconnections and failed handlers. The default is silent.
	Logger *slog.Logger

	// NoTLS is for gateways on a trusted network that have TLS turned off.
	NoTLS bool
	// Gateways, if set, are used instead of those that the servers name.
	Gateways []string
	// Dial, if set, opens the TCP connections to gateways, for example through a proxy.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// NoLogin leaves out the login session: no UDP, no heartbeats, no NAT detection.
	NoLogin bool
	// Schedule changes the waits and tries of the login session.
	Schedule Schedule
}

// A Handler deals with one message. Its reply, which may be nil, answers a
// request, or is sent to a kept message's ReplyTo. An error or a panic fails a
// request with ErrHandler and rejects a kept message.
//
// Notifications and kept messages from one sender are handled one at a time, in
// order; requests are handled concurrently. A handler may call the Agent, even
// to ask its own caller. It must pass on ctx, which frees its place in the pool
// while it waits; see Config.Workers.
type Handler func(ctx context.Context, m *Message) (reply *Message, err error)

type agentKey struct{}

// FromContext returns the Agent whose handler was given ctx, or a context derived
// from it. For any other context it returns nil.
func FromContext(ctx context.Context) *Agent {
	a, _ := ctx.Value(agentKey{}).(*Agent)
	return a
}

// An Agent is a connection to a Mooring cluster. End it with Drain or Close.
type Agent struct {
	config   Config
	token    atomic.Pointer[token.Token] // the latest
	saved    *token.Token                // the one to start again with; the Connector's, which lends it to the renewer
	instance uint64
	name     string
	log      *slog.Logger
	uplink   *loginclient.Uplink // nil with NoLogin
	pool     *pool
	handlers map[string]Handler // by type
	fallback Handler            // for other types, or nil
	peers    peers

	ctx          context.Context // its cause says why the Agent ended
	stop         context.CancelCauseFunc
	stopHandlers context.CancelFunc
	done         chan struct{}
	reporting    sync.Mutex // makes calls of OnChange serial

	mu       sync.Mutex
	changed  signal
	link     *link // nil between links
	linkErr  error // why there is no link
	offline  bool
	leaving  bool
	path     path
	gateways []string
	maxBody  int
	lastID   uint64 // one series for requests, calls and subscriptions
	calls    calls
	inbox    *Subscription // number 0: live messages to the Agent's own name
	subs     map[uint64]*Subscription
	asked    backlog // requests received and not yet answered

	mailboxErr error // why the subscription that feeds Config.Handlers could not resume
}

// Connect starts an Agent and returns once it can exchange messages. It keeps
// trying until ctx ends, unless the cluster itself refuses the token. The Agent
// then outlives ctx, and reconnects whenever it must. If Connect fails,
// no handler has run, and the mail is still in the mailbox.
func Connect(ctx context.Context, config Config) (*Agent, error) {
	a, err := newAgent(config)
	if err != nil {
		return nil, err
	}
	if err := a.checkContext(ctx); err != nil { // a link, however brief, would replace the name's present one
		a.stop(err)
		return nil, err
	}
	var mailboxes []*Subscription
	if len(config.Handlers) > 0 {
		a.mu.Lock()
		if claims := a.token.Load().Claims; !claims.Temporary {
			mailboxes = append(mailboxes, a.openMailbox(claims.Name))
		}
		if name.IsTemporary(a.name) {
			mailboxes = append(mailboxes, a.openMailbox(a.name))
		}
		a.mu.Unlock()
	}
	go a.run()

	a.mu.Lock()
	err = a.await(ctx, "a gateway", func() bool { return a.link != nil })
	for _, mailbox := range mailboxes {
		if err == nil {
			err = mailbox.confirmed(ctx)
		}
	}
	a.mu.Unlock()
	if err != nil {
		if cause := a.Status().Err; errors.Is(cause, ErrRefused) {
			err = cause
		}
		a.Close()
		return nil, err
	}
	a.pool.resume()
	return a, nil
}

// openMailbox subscribes the Agent's own handlers to a mailbox. The caller holds a.mu.
func (a *Agent) openMailbox(mailbox string) *Subscription {
	s := a.open(mailbox, SubscribeOptions{Handler: a.handle})
	s.ownMailbox = true
	return s
}

func newAgent(config Config) (*Agent, error) {
	tok, err := token.Parse(config.Token)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	if config.Server == "" && (!config.NoLogin || len(config.Gateways) == 0) {
		return nil, fmt.Errorf("%w: no server; give the balancer's address", ErrInvalid)
	}
	if config.Workers < 0 {
		return nil, fmt.Errorf("%w: %d workers; give at least one", ErrInvalid, config.Workers)
	}
	a := &Agent{
		config: config, saved: tok, instance: randomNumber(), gateways: config.Gateways,
		log:  cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		done: make(chan struct{}), subs: make(map[uint64]*Subscription),
	}
	a.token.Store(tok)
	a.name = tok.Name(a.instance)
	a.handlers, a.fallback = maps.Clone(config.Handlers), config.Handlers["*"]
	delete(a.handlers, "*")
	a.inbox = newSubscription(a, 0, a.name, SubscribeOptions{Handler: a.handle})
	if !config.NoLogin {
		if a.uplink, err = a.newUplink(); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	a.ctx, a.stop = context.WithCancelCause(context.Background())
	handlers, stopHandlers := context.WithCancel(context.WithValue(a.ctx, agentKey{}, a))
	a.pool, a.stopHandlers = newPool(handlers, cmp.Or(config.Workers, 64)), stopHandlers
	a.pool.strict = config.StrictWorkers
	a.pool.paused = true // until Connect has its outcome
	return a, nil
}

// run owns every goroutine of the Agent.
func (a *Agent) run() {
	defer close(a.done)
	var session sync.WaitGroup
	if a.uplink != nil {
		session.Go(a.runUplink)
	}
	a.stop(a.keepLinked())
	session.Wait()

	a.mu.Lock()
	a.calls.failAll(fmt.Errorf("the Agent ended before the gateway answered, so the outcome is unknown: %w", context.Cause(a.ctx)))
	for _, s := range a.subs {
		s.fail(context.Cause(a.ctx))
	}
	a.mu.Unlock()
	a.peers.close()
	a.peers.deciding.Wait()
	a.pool.resume() // if Connect has not, so that the tasks are disposed of
	a.pool.workers.Wait()
	a.report()
}

// Name returns the name by which others reach this very Agent. With a shared
// token it is a temporary one, under the token's name.
func (a *Agent) Name() string { return a.name }

// Done is closed once the Agent has ended: by Close, or by the refusal or
// replacement that Status then gives.
func (a *Agent) Done() <-chan struct{} { return a.done }

// checkContext says why a call must not begin, if ctx has ended. It needs no lock.
func (a *Agent) checkContext(ctx context.Context) error {
	err := ctx.Err()
	switch {
	case err == nil:
		return nil
	case a.ctx.Err() != nil: // which also ends a handler's context, and says more
		return context.Cause(a.ctx)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w before the call began, so nothing was done: %w", ErrTimeout, err)
	}
	return fmt.Errorf("the context had ended before the call began, so nothing was done: %w", err)
}

// await returns once ready does. The caller holds a.mu, which it gives up while it waits.
func (a *Agent) await(ctx context.Context, waitingFor string, ready func() bool) error {
	return a.awaitSignal(ctx, &a.changed, waitingFor, ready)
}

// awaitSignal is await for a condition that changes only with the given signal.
func (a *Agent) awaitSignal(ctx context.Context, s *signal, waitingFor string, ready func() bool) error {
	for {
		switch {
		case a.ctx.Err() != nil:
			return context.Cause(a.ctx)
		case ready():
			return nil
		case ctx.Err() != nil && a.link == nil && a.linkErr != nil:
			return interrupted(ctx, "a gateway: "+a.linkErr.Error())
		case ctx.Err() != nil:
			return interrupted(ctx, waitingFor)
		}
		changed := s.next()
		a.mu.Unlock()
		back := stepAside(ctx)
		select {
		case <-changed:
		case <-ctx.Done():
		case <-a.ctx.Done():
		}
		back()
		a.mu.Lock()
	}
}

// wake makes those in await look again. The caller holds a.mu.
func (a *Agent) wake() { a.changed.raise() }

// A signal wakes all who wait for it. Agent.mu guards it.
type signal struct {
	raised chan struct{} // nil while nobody waits
}

func (s *signal) next() <-chan struct{} {
	if s.raised == nil {
		s.raised = make(chan struct{})
	}
	return s.raised
}

func (s *signal) raise() {
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
	}
}

func (a *Agent) nextID() uint64 {
	a.lastID++
	return a.lastID
}

func randomNumber() uint64 {
	var random [8]byte
	rand.Read(random[:])
	return binary.BigEndian.Uint64(random[:])
}
