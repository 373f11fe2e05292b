package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	defaultPrefetch = 128
	// notifyWindow bounds the bytes of notifications that wait in this process, for each subscription.
	notifyWindow = 1 << 20
)

// An AckMode says when a persistent message counts as consumed.
type AckMode int

// The modes of acknowledgement.
const (
	// AutoAck acknowledges a message when its handler returns nil, or as Receive returns it.
	AutoAck AckMode = iota
	// ClientAck leaves acknowledgement to [Message.Ack], [Subscription.Ack] or [Tx.Ack].
	ClientAck
	// DupsOK is like AutoAck, but acknowledges in batches. That is cheaper, but more messages are
	// delivered again if this process crashes.
	DupsOK
)

// SubscribeOptions configure a subscription. With the zero value, [Subscription.Receive] returns
// every message and acknowledges it.
type SubscribeOptions struct {
	// Handler, if set, is called with each message, and Receive cannot be used.
	Handler Handler
	// Selector, if set, admits only the messages that match it, such as "speed > 80 AND valid".
	// The syntax is in docs/selectors.md.
	Selector string
	// Ack says when a persistent message counts as consumed.
	Ack AckMode
	// Prefetch is how many persistent messages may wait in this process: 1 to 1024, by default
	// 128. A message counts once more for each 16 KiB of its size.
	Prefetch int

	// The remaining options apply only to topics.

	// Durable names a durable subscription. The gateway stores the topic's persistent messages
	// for it, also while nobody is subscribed, until [Agent.Unsubscribe]. Subscribers with the same
	// token name and the same Durable share those messages.
	Durable string
	// DropOldest makes a full durable subscription drop its oldest messages, instead of refusing new ones.
	DropOldest bool
	// Group shares a subscription that is not durable: each message goes to only one of the
	// subscribers with the same token name and the same Group.
	Group string
	// NoLocal leaves out the messages that this Agent publishes.
	NoLocal bool
}

// A Subscription consumes a queue, a topic or a mailbox. It resumes by itself after a reconnection.
// If the gateway refuses that, the subscription ends, which a program that uses a Handler learns
// from [Subscription.Done].
type Subscription struct {
	agent   *Agent
	id      uint64
	to      string
	options SubscribeOptions
	done    chan struct{} // closed when err is set

	// Agent.mu guards these fields, and callers of the unexported methods hold it. A tag is the
	// number that the gateway gives to each delivery of a persistent message.
	notifyCredit     credit
	persistentCredit credit
	ownMailbox       bool                 // Connect opened it for Config.Handlers, so the program cannot call its methods
	answered         bool                 // the gateway has answered the first Subscribe frame
	closing          bool                 // it takes no more messages
	err              error                // why it ended
	lastTag          uint64               // the tag of the last delivery received
	unsettled        map[uint64]*delivery // by tag
	pendingAcks      []uint64             // tags to acknowledge in the next frame
	waiting          []*Message           // for Receive
	receivable       signal               // waiting or err has changed; not Agent.changed, which would wake every Receive
	handling         int                  // its tasks in the pool
}

func newSubscription(a *Agent, id uint64, to string, options SubscribeOptions) *Subscription {
	return &Subscription{
		agent:            a,
		id:               id,
		to:               to,
		options:          options,
		done:             make(chan struct{}),
		notifyCredit:     credit{window: notifyWindow},
		persistentCredit: credit{window: cmp.Or(options.Prefetch, defaultPrefetch)},
	}
}

// Subscribe starts to consume "queue:NAME", "topic:NAME" or this Agent's own mailbox, and returns
// once the gateway has agreed. The subscription outlives ctx.
//
// A queue is created on first use, and its consumers compete for its messages and for requests to
// it. Each subscriber of a topic gets its own copy of every message.
func (a *Agent) Subscribe(ctx context.Context, to string, options SubscribeOptions) (*Subscription, error) {
	if err := name.CheckDestination(to); err != nil {
		return nil, sentinelError{ErrInvalid, err}
	}
	if options.Prefetch < 0 || options.Prefetch > wire.MaxPrefetch {
		return nil, fmt.Errorf("%w: a prefetch of %d; use 1 to %d", ErrInvalid, options.Prefetch, wire.MaxPrefetch)
	}
	if options.Ack < AutoAck || options.Ack > DupsOK {
		return nil, fmt.Errorf("%w: no AckMode has the number %d; use AutoAck, ClientAck or DupsOK", ErrInvalid, options.Ack)
	}
	text := options.Selector + " " + options.Durable + " " + options.Group
	if !utf8.ValidString(text) {
		return nil, fmt.Errorf("%w: the selector and the subscription's names must be UTF-8", ErrInvalid)
	}
	if len(text) > wire.FrameLimit(0)-wire.MaxHeaders { // the Subscribe frame must fit any gateway's limit
		return nil, fmt.Errorf("%w: %d bytes is far over the limit; shorten it", ErrSelector, len(text))
	}
	if err := a.checkContext(ctx); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.open(to, options)
	if err := s.awaitAnswer(ctx); err != nil {
		s.stopDeliveries()
		s.cancel()
		return nil, err
	}
	return s, nil
}

// open registers a new subscription, and sends it to the gateway if there is a connection. The caller holds a.mu.
func (a *Agent) open(to string, options SubscribeOptions) *Subscription {
	s := newSubscription(a, a.nextID(), to, options)
	a.subs[s.id] = s
	if a.conn != nil {
		s.subscribe(a.conn)
	}
	return s
}

// subscribe opens or resumes the subscription on a connection.
func (s *Subscription) subscribe(conn *connection) {
	o := &s.options
	conn.send(wire.KindSubscribe, &wire.Subscribe{
		Id: s.id, To: s.to, Selector: o.Selector, Durable: o.Durable, Group: o.Group, NoLocal: o.NoLocal, DropOldest: o.DropOldest,
		Live: s.notifyCredit.restart(), Kept: s.persistentCredit.restart(), After: s.lastTag,
	})
}

// awaitAnswer waits for the gateway to accept or refuse the subscription.
func (s *Subscription) awaitAnswer(ctx context.Context) error {
	return cmp.Or(s.agent.await(ctx, "the subscription to "+s.to, func() bool { return s.answered }), s.err)
}

func (s *Subscription) onAnswer(answer *wire.Answer) {
	if !answer.Resumed {
		s.releaseUnseen() // the gateway's grace period ran out, so it will deliver these messages again
	}
	if answer.Failure != nil {
		s.onRefusal(errorOf(answer.Failure))
	}
	s.answered = true
}

// onRefusal ends a subscription that the gateway would not open or resume.
func (s *Subscription) onRefusal(err error) {
	a := s.agent
	if s.answered {
		a.log.Error("a subscription could not resume", "to", s.to, "cause", err)
		err = fmt.Errorf("the subscription to %s could not resume: %w", s.to, err)
		if s.ownMailbox {
			a.mailboxErr = cmp.Or(a.mailboxErr, err)
		}
	}
	s.fail(err)
	delete(a.subs, s.id)
}

// fail records the first reason for which the subscription ends, and tells the program.
func (s *Subscription) fail(err error) {
	if s.err == nil {
		s.err = err
		close(s.done)
	}
	s.receivable.broadcast()
}

// Done returns a channel that is closed once the subscription has ended: by Close, with its Agent,
// or because the gateway refused to resume it. Running handlers may not have returned yet.
func (s *Subscription) Done() <-chan struct{} { return s.done }

// Err returns nil until Done is closed. Then it returns [ErrClosed], the error that ended the Agent,
// or the gateway's refusal. After a refusal the program may call Subscribe again.
func (s *Subscription) Err() error {
	s.agent.mu.Lock()
	defer s.agent.mu.Unlock()
	return s.err
}

// Receive returns the next message. It waits until there is one, or until ctx or the subscription
// ends. If ctx has already ended, it still returns a message that has been prefetched.
// Answer a request that it returns with [Message.Reply].
func (s *Subscription) Receive(ctx context.Context) (*Message, error) {
	if s.options.Handler != nil {
		return nil, fmt.Errorf("%w: this subscription has a handler; use one or the other", ErrInvalid)
	}
	a := s.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	ready := func() bool { return len(s.waiting) > 0 || s.err != nil }
	if err := a.awaitSignal(ctx, &s.receivable, "a message", ready); err != nil {
		return nil, err
	}
	if len(s.waiting) == 0 {
		return nil, s.err
	}
	m := popFront(&s.waiting)
	m.delivery.seen = true
	if m.IsRequest() {
		m.delivery.refund() // the application answers it with Reply
	} else {
		m.delivery.finish(nil, nil)
	}
	return m, nil
}

// dispatch passes a message to the application: to Receive, or to the handler through the pool.
func (s *Subscription) dispatch(m *Message) {
	a := s.agent
	d := m.delivery
	if s.options.Handler == nil {
		s.waiting = append(s.waiting, m)
		s.receivable.broadcast()
		return
	}
	var key laneKey // requests run concurrently, so each gets a lane of its own
	if !m.IsRequest() {
		key = s.lane(m.From)
	}
	s.handling++
	a.pool.submit(key, func(ctx context.Context) (done bool) {
		a.mu.Lock()
		defer a.mu.Unlock()
		var reply *Message
		var err error
		d.seen = !d.settled // a message that was released while it waited in the pool is skipped
		if d.seen {
			a.mu.Unlock()
			reply, err = a.runHandler(ctx, s.options.Handler, m)
			a.mu.Lock()
		}
		d.finish(reply, err)
		s.handled()
		return true
	})
}

// lane returns the key of the pool's lane that keeps a sender's messages in order.
func (s *Subscription) lane(sender string) laneKey {
	if name.KindOf(s.to) == name.Agent {
		return laneKey{sender: sender} // a mailbox shares its lanes with the inbox
	}
	return laneKey{subscription: s, sender: sender}
}

// handled records that one of the subscription's tasks has finished.
func (s *Subscription) handled() {
	s.handling--
	if s.handling == 0 {
		s.agent.wake()
	}
}

// Ack acknowledges every message that the application has been given and has not yet settled, and
// returns once that is on disk. Like [Message.Ack], it also acts if ctx has ended.
func (s *Subscription) Ack(ctx context.Context) error {
	s.agent.mu.Lock()
	receipt := s.settle(wire.Outcome_OUTCOME_ACK, s.claim(func(d *delivery) bool { return d.seen && !d.inTx }))
	s.agent.mu.Unlock()
	return receipt.Wait(ctx)
}

// Recover has the gateway deliver all unacknowledged messages again, in order. Those that the
// application has already been given arrive with Redelivered set.
func (s *Subscription) Recover() {
	a := s.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	if s.closing || s.err != nil {
		return
	}
	// Subscribe again under a new id, so that deliveries already on their way are dropped and
	// cannot overtake the recovered ones.
	s.releaseUnseen()
	s.claim(func(*delivery) bool { return true })
	s.sendCancel()
	delete(a.subs, s.id)
	s.id = a.nextID()
	a.subs[s.id] = s
	if a.conn != nil {
		s.subscribe(a.conn)
	}
}

// Close ends the subscription. It waits for its running handlers to return, so they must not call
// it. Messages that are not acknowledged go to other consumers.
func (s *Subscription) Close(ctx context.Context) error {
	s.agent.mu.Lock()
	defer s.agent.mu.Unlock()
	return s.close(ctx)
}

func (s *Subscription) close(ctx context.Context) error {
	a := s.agent
	s.stopDeliveries()
	if s != a.inbox { // wait first, or the Cancel would have the gateway redeliver what handlers are working on
		err := a.await(ctx, "handlers", func() bool { return s.handling == 0 || len(s.unsettled) == 0 })
		if err != nil {
			s.cancel()
			return err
		}
	}
	receipt := s.sendCancel()
	defer s.end()
	return a.await(ctx, "handlers and the gateway", func() bool { return receipt.resolved() && s.handling == 0 })
}

// stopDeliveries stops taking messages, and hands back those that the application has not seen.
func (s *Subscription) stopDeliveries() {
	s.closing = true
	s.releaseUnseen()
}

// releaseUnseen hands back the persistent messages that the application has not been given yet.
func (s *Subscription) releaseUnseen() {
	s.settle(wire.Outcome_OUTCOME_RELEASE, s.claim(func(d *delivery) bool { return !d.seen }))
	s.waiting = slices.DeleteFunc(s.waiting, func(m *Message) bool {
		if m.delivery.settled {
			m.delivery.refund()
		}
		return m.delivery.settled
	})
}

// cancel ends the subscription without waiting.
func (s *Subscription) cancel() {
	s.sendCancel()
	s.end()
}

// sendCancel sends any pending acknowledgements, and asks the gateway to end the subscription.
func (s *Subscription) sendCancel() *Receipt {
	a := s.agent
	s.flushAcks()
	id := a.nextID()
	c := controlCall(wire.KindCancel, &wire.Cancel{Id: id, Subscription: s.id, After: s.lastTag})
	c.dropOnDisconnect = s.closing // Close need not wait for a new connection: the gateway's grace period ends the subscription
	return a.calls.start(a.conn, id, c)
}

// end removes the subscription from the Agent, and finishes the messages that Receive has not taken.
func (s *Subscription) end() {
	for _, m := range s.waiting {
		m.delivery.finish(nil, ErrClosed)
	}
	s.waiting = nil
	s.fail(cmp.Or(context.Cause(s.agent.ctx), ErrClosed))
	delete(s.agent.subs, s.id)
	s.agent.wake()
}
