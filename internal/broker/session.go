package broker

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A SessionConn is what a Session needs of its connection. *transport.Conn implements it, and describes the methods.
type SessionConn interface {
	Conn
	Post(task func())
	Reserve(bytes int) bool
	Release(bytes int)
	Wake()
	Flush()
	FlushInline()
	AfterWrite(run func())
	Backlog() int
	Discard()
	Fail(err error)
	CloseReason() *wire.Failure
}

// A Handler is the front end's side of a Session. Its methods run on the connection's Receiver.
type Handler interface {
	// Deliver writes a message to the connection. If it returns false, the message has not been passed on:
	// a persistent one goes back to its queue when the consumer closes, and a request fails.
	// Once it has returned false, it must do so for all of that consumer's later messages.
	Deliver(d *Delivery) (accepted bool)
	// Failed reports that a consumer has stopped after its Subscribe succeeded.
	Failed(failure *wire.Failure)
}

// SessionOptions are what a front end asks of a Session. The zero value suits a plain client.
type SessionOptions struct {
	// ClientID tells apart the programs that share a token. Each has its own durable subscriptions.
	ClientID string
	// Will is sent if the connection ends without the client having said goodbye, even if the gateway dies.
	// Its content's delay is the time that the client has to connect again under the same name.
	Will *Message

	// Instance, unless 0, is a number by which the client makes itself known again, on any gateway. A session displaces
	// an earlier one with the same token name and Instance, and finds its temporary queues.
	Instance uint64
	// Reconnects says that the client comes back with the same Instance, unless it has said goodbye. Until
	// then, for queues.grace, its consumers keep their unsettled messages; see SubscribeOptions.Resumed.
	Reconnects bool
	// Unique refuses the session while another Instance in the cluster has a Unique session with the same token name and
	// ClientID; the code is then CODE_REPLACED. A token that is not shared is refused in the same way, with CODE_REFUSED.
	Unique bool
	// DeclaresTemporary says that the client makes its temporary destinations with CreateTemporary. Its
	// messages to anybody's temporary queue that has gone are then refused, except in a transaction.
	DeclaresTemporary bool

	// Inbox has the session take the notifications and requests to its name without subscribing to it.
	Inbox bool
	// IdleTimeout, unless 0, closes the connection if MarkHeard is not called for so long.
	// The time for which the session is not Writable does not count.
	IdleTimeout time.Duration
	// Reachable, if set, is called once all gateways route to the session.
	Reachable func()
	// Expired, if set, is called for each message that is dropped because it expired before it could be stored.
	Expired func()
}

// A Done is called once, on the connection's Receiver, with nil if a call has taken effect.
// It may be called before the call returns. It is not called once the Session is closed.
type Done func(*wire.Failure)

// A Session is the typed interface to the broker, for front ends whose clients do not speak Mooring's
// own protocol. It does on the server what an Agent does for itself: it numbers calls, keeps sends to
// one destination in order, stays within its credit, and grants credit as its connection is written.
//
// Only the connection's Receiver may call a Session, its Consumers and its transactions,
// and all callbacks run there too. A front end should read from its client only while Writable.
type Session struct {
	sessionCore
	handler Handler
	options SessionOptions

	lastDelivery uint64 // the last Delivery.Number
	flushPosted  bool

	requests     map[uint64]func(*Delivery, *wire.Failure)
	transactions transactions
	pendingBinds int // its unanswered subscriptions that a later send could overtake

	consumers map[uint64]*Consumer
	named     map[string][]*Consumer // the parts of each subscription
	inbox     *Consumer              // nil without SessionOptions.Inbox
	dirty     []*Consumer            // those that have acknowledgements or credit to pass on

	reservations         map[reservation]bool
	identityReservations int    // how many of those are not temporary destinations
	unwatch              func() // ends WatchTemporary; nil without that
}

// Open registers a client that the front end has authenticated, and displaces any older connection with its name.
// Unless it fails, the front end must call Close.
func (b *Broker) Open(conn SessionConn, claims *wire.Claims, options SessionOptions, handler Handler) (*Session, *wire.Failure) {
	s := &Session{
		sessionCore: sessionCore{conn: conn},
		handler:     handler,
		options:     options,
		consumers:   make(map[uint64]*Consumer),
		named:       make(map[string][]*Consumer),
	}
	if options.Instance != 0 {
		s.series = rand.Uint64()
	}
	s.client = b.NewClient(conn, sessionOutbound{s}, ClientOptions{
		Claims:      claims,
		Instance:    cmp.Or(options.Instance, rand.Uint64()),
		Inbox:       options.Inbox,
		InboxCredit: notificationWindow,
		IdleTimeout: options.IdleTimeout,

		DeclaresTemporary: options.DeclaresTemporary,
	})
	will, failure := s.newWill(options.Will)
	if failure == nil && s.series != 0 {
		failure = b.queues.CheckUpgraded()
	}
	if failure == nil && options.Unique {
		failure = s.reserveIdentity()
	}
	if failure != nil {
		s.releaseReservations()
		return nil, failure
	}
	if options.Inbox {
		s.inbox = &Consumer{session: s}
	}
	s.client.Register(0, will, func() {
		if options.Reachable != nil {
			s.post(options.Reachable)
		}
	})
	return s, nil
}

// Name returns the name by which the client is reached.
func (s *Session) Name() string { return s.client.name }

// InstanceName returns the name that owns the session's temporary destinations.
func (s *Session) InstanceName() string { return s.client.instanceKey }

// MarkHeard notes that the client has sent something. Only a session with an IdleTimeout needs that.
func (s *Session) MarkHeard() { s.client.MarkHeard() }

// Writable reports whether the session can take a further call from its client without going past
// its credit. When that may have changed, the connection's transport.Handler gets a Tick.
func (s *Session) Writable() bool {
	return s.writable(len(s.requests) < maxSessionRequests && !s.transactions.blocking() && s.pendingBinds == 0)
}

// Drain closes all consumers in good order, and then calls done. Use it when the client says goodbye.
func (s *Session) Drain(done Done) {
	s.afterCommits(func() {
		all := newJoin(done)
		for _, c := range s.consumers {
			c.close("", all.add())
		}
		all.seal()
	})
}

// Close ends the session. Its open transactions are rolled back. Unless its client Reconnects, its temporary
// destinations go, and what it has not acknowledged is delivered again. The reason stream.Bye says that the
// client has said goodbye. Call Close from the transport.Handler's Closed, or to open another Session.
func (s *Session) Close(reason *wire.Failure) {
	s.flush() // What has been written to a consumer with AckAuto must not be delivered again.
	s.conn.AddBuffered(-s.transactions.bytes)
	s.close(reason, !s.options.Reconnects || reason == stream.Bye)
	s.releaseReservations()
}

// flushSoon has flush called once the Receiver has finished its present read, so that many calls share it.
func (s *Session) flushSoon() {
	if !s.flushPosted {
		s.flushPosted = true
		s.post(s.flush)
	}
}

// flush passes on the acknowledgements and credit that have built up, and sends what the session has routed.
func (s *Session) flush() {
	s.flushPosted = false
	for _, c := range s.dirty {
		c.flush()
	}
	s.dirty = nil
	s.client.Flush()
}

// A join calls one Done after several calls have ended, with the first failure among them.
type join struct {
	done    Done
	pending int
	failure *wire.Failure
}

// newJoin returns a join that waits for seal, and for all the functions that add returns before that.
// For a nil done it returns a nil join, whose add returns nil too.
func newJoin(done Done) *join {
	if done == nil {
		return nil
	}
	return &join{done: done, pending: 1}
}

func (j *join) add() Done {
	if j == nil {
		return nil
	}
	j.pending++
	return j.end
}

func (j *join) seal() {
	if j != nil {
		j.end(nil)
	}
}

func (j *join) end(failure *wire.Failure) {
	j.failure = cmp.Or(j.failure, failure)
	j.pending--
	if j.pending == 0 {
		j.done(j.failure)
	}
}
