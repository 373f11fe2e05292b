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
	"sync"
	"sync/atomic"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// An Agent is a client of a Mooring cluster. Start one with [Connect] or [Start], and end it with
// [Agent.Drain] or [Agent.Close]. Its methods are safe for concurrent use.
type Agent struct {
	// The Agent is made of these parts:
	//
	//	Connector  keeps one connection to a gateway, and replaces it when it fails (connector.go)
	//	Reactor    reads that connection, and passes each frame to whoever waits for it (reactor.go)
	//	Sender     writes the frames that callers have queued (stream.Writer, in connection.out)
	//	pool       runs the application's handlers (pool.go)
	//	outbox     if there is one, sends the messages that Send has left with it (outbox.go)
	//	login      keeps the UDP login session (session.go)
	//
	// The Connector and the Reactor take turns on the goroutine of Agent.run.

	config     Config
	token      atomic.Pointer[token.Token] // the latest
	savedToken *token.Token                // for the next start; owned by renewLoop while that runs, else by the Connector
	instance   uint64                      // random, to tell this Agent from others with the same token
	name       string
	log        *slog.Logger
	login      *loginclient.Client // nil with NoLogin
	pool       *pool
	handlers   map[string]Handler // by message type
	fallback   Handler            // for other types, or nil
	peers      peers
	will       *wire.Envelope // nil without Config.Will
	outbox     *outboxQueue   // nil without Config.Outbox

	ctx          context.Context // its cause says why the Agent ended
	stop         context.CancelCauseFunc
	stopHandlers context.CancelFunc
	done         chan struct{}
	onChangeMu   sync.Mutex // keeps calls of OnChange from overlapping

	mu             sync.Mutex
	changed        signal      // wakes the callers that wait in await
	conn           *connection // nil while disconnected
	connErr        error       // why conn is nil
	offline        bool        // SetOnline(false) was called
	closing        bool        // Close or Drain is ending the connection
	path           networkPath
	gateways       []string // the known gateways, the best first
	maxBody        int      // the latest gateway's limit on a message's body
	model          uint32   // the latest gateway's wire.Welcome.Model
	noRegistry     bool     // the latest gateway lacks wire.Welcome.Registry
	stats          Stats
	lastID         uint64 // requests, calls and subscriptions share one series of ids
	calls          calls
	inbox          *Subscription            // subscription 0: notifications and requests to the Agent's own name
	subs           map[uint64]*Subscription // all other subscriptions, by id
	requestBacklog requestBacklog           // requests received and not yet answered
	mailboxErr     error                    // why the subscription that feeds Config.Handlers could not resume
}

// Connect starts an Agent, and returns once it can exchange messages. It keeps trying until ctx
// ends, unless the cluster refuses the token, which gives [ErrRefused]. The Agent then outlives
// ctx, and reconnects by itself whenever its connection is lost.
//
// If Connect fails, no handler has run, and the mailbox still holds all its messages.
func Connect(ctx context.Context, config Config) (*Agent, error) {
	if isEnrolmentToken(config.Token) {
		var err error
		config.Token, err = Enrol(ctx, config)
		if err != nil {
			return nil, err
		}
	}
	return connect(ctx, config)
}

// connect is Connect with the token as it is.
func connect(ctx context.Context, config Config) (*Agent, error) {
	a, err := newAgent(config)
	if err != nil {
		return nil, err
	}
	// Even a brief connection would displace the Agent that has the name now.
	if err := a.checkContext(ctx); err != nil {
		a.stop(err)
		a.closeOutbox()
		return nil, err
	}
	mailboxes := a.openMailboxes()
	go a.run()

	a.mu.Lock()
	err = a.await(ctx, "a gateway", func() bool { return a.conn != nil })
	for _, mailbox := range mailboxes {
		if err == nil {
			err = mailbox.awaitAnswer(ctx)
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

// Start is like [Connect], but returns at once, and the Agent connects whenever it can. Use it for a
// terminal that must start without a network. It fails only if the configuration is wrong.
//
// Until the Agent has a connection, calls that need one wait for it. [Agent.Send] does not, within its
// window or its [Outbox]. A token that the cluster refuses ends the Agent, which [Agent.Done] reports.
//
// An Agent has one name for life, so Start does not enrol. Call [Enrol] first.
func Start(config Config) (*Agent, error) {
	if isEnrolmentToken(config.Token) {
		return nil, fmt.Errorf("%w: Start needs the terminal's own token; get it with Enrol, or call Connect", ErrInvalid)
	}
	a, err := newAgent(config)
	if err != nil {
		return nil, err
	}
	a.openMailboxes()
	a.pool.resume()
	go a.run()
	return a, nil
}

// openMailboxes subscribes Config.Handlers, if there are any, to the Agent's mailboxes. An Agent with a shared token
// has two: that of the token's name, and that of its own instance name. A temporary token has none under the token's name.
func (a *Agent) openMailboxes() (mailboxes []*Subscription) {
	if len(a.config.Handlers) == 0 {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	open := func(mailbox string) {
		s := a.open(mailbox, SubscribeOptions{Handler: a.handle}, wire.Retained_RETAINED_UNSPECIFIED)
		s.ownMailbox = true
		mailboxes = append(mailboxes, s)
	}
	if claims := a.token.Load().Claims; !claims.Temporary && token.IsTerminal(claims) {
		open(claims.Name)
	}
	if name.IsTemporary(a.name) {
		open(a.name)
	}
	return mailboxes
}

func newAgent(config Config) (*Agent, error) {
	tok, err := token.Parse(config.Token)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	if config.Server == "" && (!config.NoLogin || len(config.Gateways) == 0) {
		return nil, fmt.Errorf("%w: no server; give the balancer's address", ErrInvalid)
	}
	config.NoLogin = config.NoLogin || !token.IsTerminal(tok.Claims)
	if config.Workers < 0 {
		return nil, fmt.Errorf("%w: %d workers; give at least one", ErrInvalid, config.Workers)
	}
	a := &Agent{
		config:     config,
		savedToken: tok,
		instance:   randomNumber(),
		gateways:   config.Gateways,
		log:        cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		done:       make(chan struct{}),
		subs:       make(map[uint64]*Subscription),
		handlers:   maps.Clone(config.Handlers),
		fallback:   config.Handlers["*"],
		// Until a gateway has stated its own, a message is checked against what any might allow.
		maxBody: wire.MaxBody,
		model:   wire.Model,
	}
	a.token.Store(tok)
	a.will, err = a.encodeWill(config.Will)
	if err != nil {
		return nil, err
	}
	if config.Outbox != nil {
		if err := a.openOutbox(*config.Outbox); err != nil {
			return nil, err
		}
	}
	a.ctx, a.stop = context.WithCancelCause(context.Background())
	if !config.NoLogin {
		if a.login, err = a.newLoginClient(); err != nil {
			a.stop(err)
			a.closeOutbox()
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	a.name = tok.Name(a.instance)
	delete(a.handlers, "*")
	a.inbox = newSubscription(a, 0, a.name, SubscribeOptions{Handler: a.handle})
	handlerCtx, stopHandlers := context.WithCancel(context.WithValue(a.ctx, agentKey{}, a))
	a.stopHandlers = stopHandlers
	a.pool = newPool(handlerCtx, cmp.Or(config.Workers, defaultWorkers))
	a.pool.strict = config.StrictWorkers
	a.pool.paused = true // until Connect has succeeded or failed
	return a, nil
}

// run runs the Connector, the login session and the outbox until the Agent ends. It then fails whatever is
// still waiting, and closes a.done once the Agent's other goroutines have returned.
func (a *Agent) run() {
	defer close(a.done)
	var parts sync.WaitGroup
	if a.login != nil {
		parts.Go(a.runLoginClient)
	}
	if a.outbox != nil {
		parts.Go(a.runOutbox)
	}
	a.stop(a.runConnector())
	parts.Wait()
	a.closeOutbox()

	a.mu.Lock()
	a.calls.failAll(fmt.Errorf("the Agent ended before the gateway answered, so the outcome is unknown: %w", context.Cause(a.ctx)))
	for _, s := range a.subs {
		s.fail(context.Cause(a.ctx))
	}
	a.mu.Unlock()
	a.peers.close()
	a.peers.goroutines.Wait()
	a.pool.resume() // in case Connect has not, so that the queued tasks are cleared
	a.pool.workers.Wait()
	a.reportStatus()
}

// Name returns the name by which others reach this Agent. That is the token's name or, if the token
// is shared, an instance name of the form NAME/~ID, which lasts only as long as the Agent.
func (a *Agent) Name() string { return a.name }

// MaxBody returns the largest message body that the latest gateway accepts, in bytes.
// Until the Agent has connected, it is the highest limit that a gateway can have.
func (a *Agent) MaxBody() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.maxBody
}

// Done returns a channel that is closed once the Agent has ended: by Close or Drain, because its
// token was refused, or because another Agent took its name. Status().Err then gives the cause.
func (a *Agent) Done() <-chan struct{} { return a.done }

// nextID returns an id for a request, a call or a subscription. The caller holds a.mu.
func (a *Agent) nextID() uint64 {
	a.lastID++
	return a.lastID
}

func randomNumber() uint64 {
	var random [8]byte
	rand.Read(random[:])
	return binary.BigEndian.Uint64(random[:])
}
