package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	defaultPrefetch = 128
	// notifyWindow bounds the bytes of notifications that wait in this process, for each subscription.
	notifyWindow = 1 << 20
)

// A Subscription consumes a queue, a topic or a mailbox. It resumes by itself after a reconnection.
// If the gateway refuses that, the subscription ends, which a program that uses a Handler learns
// from [Subscription.Done].
type Subscription struct {
	agent    *Agent
	id       uint64
	to       string
	options  SubscribeOptions
	retained wire.Retained
	done     chan struct{} // closed when err is set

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
	handling         int                  // its messages that wait for the handler or are with it
	concurrent       concurrentMessages
	recalls          recalls
	committing       map[uint64]*delivery // by tag; see noteCommitting
}

func newSubscription(a *Agent, id uint64, to string, options SubscribeOptions) *Subscription {
	return &Subscription{
		agent:            a,
		id:               id,
		to:               to,
		options:          options,
		done:             make(chan struct{}),
		notifyCredit:     credit{window: notifyWindow},
		persistentCredit: credit{window: cmp.Or(options.Prefetch, max(options.Concurrency, defaultPrefetch))},
	}
}

// Subscribe starts to consume "queue:NAME", "topic:NAME" or this Agent's own mailbox, and returns
// once the gateway has agreed. The subscription outlives ctx.
//
// A queue is created on first use, and its consumers compete for its messages and for requests to
// it. Each subscriber of a topic gets its own copy of every message.
//
// A topic may be a pattern, in which * stands for any run of characters, as in "topic:fleet/*/gps".
// It delivers the matching topics that the token may receive, and [Message].To tells them apart.
func (a *Agent) Subscribe(ctx context.Context, to string, options SubscribeOptions) (*Subscription, error) {
	retained := wire.Retained_RETAINED_UNSPECIFIED
	if options.Retained {
		retained = wire.Retained_RETAINED_VALUES
	}
	return a.subscribe(ctx, to, options, retained)
}

func (a *Agent) subscribe(ctx context.Context, to string, options SubscribeOptions, retained wire.Retained) (*Subscription, error) {
	if err := options.check(to); err != nil {
		return nil, err
	}
	options.Topics = slices.Clone(options.Topics)
	if err := a.checkContext(ctx); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.open(to, options, retained)
	if err := s.awaitAnswer(ctx); err != nil {
		s.stopDeliveries()
		s.cancel()
		return nil, err
	}
	return s, nil
}

// open registers a new subscription, and sends it to the gateway if there is a connection. The caller holds a.mu.
func (a *Agent) open(to string, options SubscribeOptions, retained wire.Retained) *Subscription {
	s := newSubscription(a, a.nextID(), to, options)
	s.retained = retained
	a.subs[s.id] = s
	if a.conn != nil {
		s.subscribe(a.conn)
	}
	return s
}

// subscribe opens or resumes the subscription on a connection.
func (s *Subscription) subscribe(conn *connection) {
	o := &s.options
	request := &wire.Subscribe{
		Id: s.id, To: s.to, Selector: o.Selector, Durable: o.Durable, Group: o.Group, NoLocal: o.NoLocal, DropOldest: o.DropOldest,
		Topics: o.Topics, Retained: s.retained, Ordered: o.Ordered, Exclusive: o.Exclusive, Expiry: millis(o.Expiry),
		Live: s.notifyCredit.restart(), Kept: s.persistentCredit.restart(), After: s.lastTag,
	}
	if request.NeedsModel2() && conn.welcome.Model < 2 {
		s.onRefusal(errEarlierGateway)
		s.answered = true
		return
	}
	conn.send(wire.KindSubscribe, request)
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
	}
	if s.ownMailbox {
		a.mailboxErr = cmp.Or(a.mailboxErr, err)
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
	m.delivery.show()
	if m.IsRequest() {
		m.delivery.refund() // the application answers it with Reply
	} else {
		m.delivery.finish(nil, nil)
	}
	return m, nil
}

// Ack acknowledges every message that the application has been given and has not yet settled, and
// returns once that is on disk. Like [Message.Ack], it also acts if ctx has ended.
func (s *Subscription) Ack(ctx context.Context) error {
	s.agent.mu.Lock()
	receipt := s.settle(&wire.Settle{Outcome: wire.Outcome_OUTCOME_ACK}, s.claim(func(d *delivery) bool { return d.seen && !d.inTx })...)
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
	s.settle(&wire.Settle{Outcome: wire.Outcome_OUTCOME_RELEASE}, s.claim(func(d *delivery) bool { return !d.seen })...)
	s.dropSettled()
}

// dropSettled takes the messages that have been handed back out of those that wait for Receive.
func (s *Subscription) dropSettled() {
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
