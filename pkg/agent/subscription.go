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

// An AckMode says when a kept message counts as consumed.
type AckMode int

// The modes of acknowledgement.
const (
	// AutoAck acknowledges a message when its handler returns nil, or as Receive returns it.
	AutoAck AckMode = iota
	// ClientAck leaves that to Message.Ack, Subscription.Ack or a transaction.
	ClientAck
	// DupsOK is AutoAck in batches: cheaper, but a crash of this process repeats more.
	DupsOK
)

// SubscribeOptions shape a subscription. The zero value takes everything, through Receive.
type SubscribeOptions struct {
	// Handler, if set, is called with each message, and Receive is not used.
	Handler Handler
	// Selector takes only the messages that match, such as "speed > 80 AND valid".
	Selector string
	// Ack says when a kept message counts as consumed.
	Ack AckMode
	// Prefetch bounds the kept messages that wait in this process: 1 to 1024, by
	// default 128. A message counts once more for each 16 KiB.
	Prefetch int

	// The rest is for topics.

	// Durable has the gateway keep the topic's messages under this name, also while
	// nobody listens, until Unsubscribe. All that subscribe with the same token name
	// and Durable share those messages.
	Durable string
	// DropOldest lets a full durable subscription make room, rather than refuse publishers.
	DropOldest bool
	// Group shares a live subscription among those with the same token name and Group.
	Group string
	// NoLocal leaves out what this Agent publishes.
	NoLocal bool
}

// A Subscription consumes a queue, a topic or a mailbox, across reconnections. It ends
// if the gateway refuses to resume it after one; a program with a Handler learns that from Done.
type Subscription struct {
	agent   *Agent
	id      uint64
	to      string
	options SubscribeOptions
	done    chan struct{} // closed when err is set

	// Guarded by agent.mu.
	live, kept credit
	ownMailbox bool // Connect opened it, so the program has no handle on it
	answered   bool
	closing    bool
	err        error                // why it ended
	highest    uint64               // the last tag received
	unsettled  map[uint64]*delivery // by tag
	lazyAcks   []uint64
	waiting    []*Message // for Receive
	receivable signal     // of waiting and err; its own, so that a message wakes no other subscription's Receive
	handling   int        // tasks in the pool
}

func newSubscription(a *Agent, id uint64, to string, options SubscribeOptions) *Subscription {
	return &Subscription{
		agent: a, id: id, to: to, options: options, done: make(chan struct{}),
		live: credit{window: 1 << 20}, kept: credit{window: cmp.Or(options.Prefetch, 128)},
	}
}

// Subscribe starts to consume "queue:NAME", "topic:NAME" or this Agent's own
// mailbox, and returns once the gateway has agreed. Queues are made on first use.
// Consumers of one queue compete for its messages, and for requests to it.
func (a *Agent) Subscribe(ctx context.Context, to string, options SubscribeOptions) (*Subscription, error) {
	if err := name.CheckDestination(to); err != nil {
		return nil, sorted{ErrInvalid, err}
	}
	if options.Prefetch < 0 || options.Prefetch > wire.MaxPrefetch {
		return nil, fmt.Errorf("%w: a prefetch of %d; use 1 to %d", ErrInvalid, options.Prefetch, wire.MaxPrefetch)
	}
	if options.Ack < AutoAck || options.Ack > DupsOK {
		return nil, fmt.Errorf("%w: no AckMode has the number %d; use AutoAck, ClientAck or DupsOK", ErrInvalid, options.Ack)
	}
	if text := options.Selector + " " + options.Durable + " " + options.Group; !utf8.ValidString(text) {
		return nil, fmt.Errorf("%w: the selector and the subscription's names must be UTF-8", ErrInvalid)
	} else if len(text) > wire.FrameLimit(0)-wire.MaxHeaders {
		return nil, fmt.Errorf("%w: %d bytes is far over the limit; shorten it", ErrSelector, len(text))
	}
	if err := a.checkContext(ctx); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.open(to, options)
	if err := s.confirmed(ctx); err != nil {
		s.stopTaking()
		s.cancel()
		return nil, err
	}
	return s, nil
}

func (a *Agent) open(to string, options SubscribeOptions) *Subscription {
	s := newSubscription(a, a.nextID(), to, options)
	a.subs[s.id] = s
	if a.link != nil {
		s.subscribe(a.link)
	}
	return s
}

func (s *Subscription) subscribe(l *link) {
	o := &s.options
	l.send(wire.KindSubscribe, &wire.Subscribe{
		Id: s.id, To: s.to, Selector: o.Selector, Durable: o.Durable, Group: o.Group, NoLocal: o.NoLocal, DropOldest: o.DropOldest,
		Live: s.live.restart(), Kept: s.kept.restart(), After: s.highest,
	})
}

func (s *Subscription) confirmed(ctx context.Context) error {
	return cmp.Or(s.agent.await(ctx, "the subscription to "+s.to, func() bool { return s.answered }), s.err)
}

func (s *Subscription) onAnswer(answer *wire.Answer) {
	if !answer.Resumed {
		s.takeBack() // the gateway's grace ran out, and it delivers these anew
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
	s.receivable.raise()
}

// Done is closed once the subscription has ended: by Close, with its Agent, or because
// the gateway refused to resume it. Handlers that were running may not have returned yet.
func (s *Subscription) Done() <-chan struct{} { return s.done }

// Err returns nil until Done is closed, and then why: ErrClosed, the cause that ended the
// Agent, or the gateway's refusal. After a refusal the program may Subscribe again.
func (s *Subscription) Err() error {
	s.agent.mu.Lock()
	defer s.agent.mu.Unlock()
	return s.err
}

// Receive returns the next message. It waits until there is one, ctx ends or the
// subscription does. With a ctx that has ended it takes only what is prefetched.
func (s *Subscription) Receive(ctx context.Context) (*Message, error) {
	if s.options.Handler != nil {
		return nil, fmt.Errorf("%w: this subscription has a handler; use one or the other", ErrInvalid)
	}
	a := s.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.awaitSignal(ctx, &s.receivable, "a message", func() bool { return len(s.waiting) > 0 || s.err != nil }); err != nil {
		return nil, err
	}
	if len(s.waiting) == 0 {
		return nil, s.err
	}
	m := shift(&s.waiting)
	m.delivery.seen = true
	if m.IsRequest() {
		m.delivery.free() // the application answers it with Reply
	} else {
		m.delivery.finish(nil, nil)
	}
	return m, nil
}

// offer passes a message to the application.
func (s *Subscription) offer(m *Message) {
	a, d := s.agent, m.delivery
	if s.options.Handler == nil {
		s.waiting = append(s.waiting, m)
		s.receivable.raise()
		return
	}
	var key laneKey
	if !m.IsRequest() {
		key = s.lane(m.From)
	}
	s.handling++
	a.pool.submit(key, func(ctx context.Context) (done bool) {
		a.mu.Lock()
		defer a.mu.Unlock()
		var reply *Message
		var err error
		d.seen = !d.settled
		if d.seen {
			a.mu.Unlock()
			reply, err = a.invoke(ctx, s.options.Handler, m)
			a.mu.Lock()
		}
		d.finish(reply, err)
		s.handled()
		return true
	})
}

// lane returns the one that keeps a sender's messages in order.
func (s *Subscription) lane(sender string) laneKey {
	if name.KindOf(s.to) == name.Agent {
		return laneKey{sender: sender} // a mailbox shares its lanes with the inbox
	}
	return laneKey{s, sender}
}

func (s *Subscription) handled() {
	s.handling--
	if s.handling == 0 {
		s.agent.wake()
	}
}

// Ack acknowledges every message that the application has been given and has
// not settled, and returns once that is on disk. Like Message.Ack, it also acts if ctx has ended.
func (s *Subscription) Ack(ctx context.Context) error {
	s.agent.mu.Lock()
	receipt := s.settle(wire.Outcome_OUTCOME_ACK, s.claim(func(d *delivery) bool { return d.seen && !d.inTx }))
	s.agent.mu.Unlock()
	return receipt.Wait(ctx)
}

// Recover has the gateway start again from the first message that is not
// acknowledged. Those that the application has seen come marked as redelivered.
func (s *Subscription) Recover() {
	a := s.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	if s.closing || s.err != nil {
		return
	}
	// Under a new number, so that deliveries on their way cannot overtake the recovered ones.
	s.takeBack()
	s.claim(func(*delivery) bool { return true })
	s.sendCancel()
	delete(a.subs, s.id)
	s.id = a.nextID()
	a.subs[s.id] = s
	if a.link != nil {
		s.subscribe(a.link)
	}
}

// Close ends the subscription once its running handlers have returned, so they
// must not call it. Messages that are not acknowledged go to other consumers.
func (s *Subscription) Close(ctx context.Context) error {
	s.agent.mu.Lock()
	defer s.agent.mu.Unlock()
	return s.close(ctx)
}

func (s *Subscription) close(ctx context.Context) error {
	a := s.agent
	s.stopTaking()
	if s != a.inbox { // a Cancel would have the gateway redeliver what the handlers are working on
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

// stopTaking hands back the kept messages that the application has not seen.
func (s *Subscription) stopTaking() {
	s.closing = true
	s.takeBack()
}

func (s *Subscription) takeBack() {
	s.settle(wire.Outcome_OUTCOME_RELEASE, s.claim(func(d *delivery) bool { return !d.seen }))
	s.waiting = slices.DeleteFunc(s.waiting, func(m *Message) bool {
		if m.delivery.settled {
			m.delivery.free()
		}
		return m.delivery.settled
	})
}

// cancel ends the subscription without waiting.
func (s *Subscription) cancel() {
	s.sendCancel()
	s.end()
}

func (s *Subscription) sendCancel() *Receipt {
	a := s.agent
	s.flushAcks()
	id := a.nextID()
	c := control(wire.KindCancel, &wire.Cancel{Id: id, Subscription: s.id, After: s.highest})
	c.linkOnly = s.closing // which need not wait out a cut: the gateway's grace does the job
	return a.calls.start(a.link, id, c)
}

func (s *Subscription) end() {
	for _, m := range s.waiting {
		m.delivery.finish(nil, ErrClosed)
	}
	s.waiting = nil
	s.fail(cmp.Or(context.Cause(s.agent.ctx), ErrClosed))
	delete(s.agent.subs, s.id)
	s.agent.wake()
}
