package broker

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Limits for one link.
const (
	maxSubscriptions = 4096
	maxSelectorBytes = 1 << 20
)

// onSubscribe gives a subscription an outlet for live messages and, unless it is a
// plain one to a topic, a consumer of the queue behind it.
func (l *link) onSubscribe(request *wire.Subscribe) error {
	if l.outlet(request.Id) != nil {
		return wire.Fail(wire.Code_CODE_PROTOCOL, "subscription %d exists; give each its own id above 0", request.Id)
	}
	o, failure := l.newOutlet(request)
	if failure != nil {
		l.answer(request.Id, failure)
		return nil
	}
	i, _ := l.findSubscription(o.id)
	l.subscriptions = slices.Insert(l.subscriptions, i, o)
	l.countSelector(len(o.selector.String()))
	o.open()
	l.g.awaitFollowing(o)
	if name.KindOf(request.To) == name.Topic && !o.durable {
		l.answer(request.Id, nil)
		return nil
	}
	return l.consume(o, request)
}

// mailboxPatience is how long the answer to a subscription to the link's own mailbox waits for the queues.
const mailboxPatience = 500 * time.Millisecond

// consume starts the consumer behind an outlet.
//
// An Agent with handlers is not connected until it has subscribed to its mailbox, and it must
// be able to serve live messages while the store is stalled. So if the queues are slow, the
// gateway answers for them. They carry the call out later, and only a refusal is then passed on.
func (l *link) consume(o *outlet, request *wire.Subscribe) error {
	o.consumes = true
	cost := callCost{all: wire.KeptCost(len(request.Selector))}
	if o.durable { // A cluster looks for it in every partition.
		cost.all += l.g.queues.Partitions()
	}
	if err := l.beginCall(cost); err != nil {
		return err
	}
	l.resumeDeliveries(request)
	var first sync.Once
	stopTimer := func() bool { return false }
	if request.After == 0 && (request.To == l.name || request.To == l.claims.Name) {
		stopTimer = time.AfterFunc(mailboxPatience, func() {
			first.Do(func() { l.send(wire.KindAnswer, &wire.Answer{Id: request.Id}) })
		}).Stop
	}
	ended := false // A cluster may answer again, with a refusal from a partition's next owner.
	l.g.queues.Subscribe(l.client, request, o.selector, func(answer *wire.Answer) {
		stopTimer()
		if !ended {
			ended = true
			l.endCall(cost)
		}
		if answer.Failure == nil {
			first.Do(func() { l.send(wire.KindAnswer, answer) })
			return
		}
		first.Do(func() {})
		o.shut()
		l.send(wire.KindAnswer, answer)
	})
	return nil
}

func (l *link) countSelector(bytes int) {
	l.selectors += int32(bytes)
	l.grew(selectorWeight * bytes)
}

func (l *link) newOutlet(request *wire.Subscribe) (*outlet, *wire.Failure) {
	if failure := l.checkReceive(request.To); failure != nil {
		return nil, failure
	}
	kind, shared := name.KindOf(request.To), cmp.Or(request.Durable, request.Group)
	switch {
	case len(l.subscriptions) >= maxSubscriptions:
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "a link holds at most %d subscriptions; close some", maxSubscriptions)
	case int(l.selectors)+len(request.Selector) > maxSelectorBytes:
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "a link's selectors take at most %d bytes; close some subscriptions", maxSelectorBytes)
	case kind != name.Topic && (shared != "" || request.NoLocal):
		return nil, wire.Fail(wire.Code_CODE_INVALID, "durable, group and no-local are for topics, and %q is not one; leave them out", request.To)
	case request.Durable != "" && name.IsTemporary(request.To):
		return nil, wire.Fail(wire.Code_CODE_INVALID, "a temporary topic cannot have a durable subscription; use a named topic")
	case shared != "" && name.Check(shared) != nil:
		return nil, wire.Fail(wire.Code_CODE_INVALID, "the subscription has an %v", name.Check(shared))
	}
	filter, failure := compile(request.Selector)
	o := &outlet{
		link: l, id: request.Id, selector: filter, noLocal: request.NoLocal, durable: request.Durable != "",
		credit: int32(min(request.Live, maxCredit)),
	}
	if kind != name.Agent || l.takesLive(request.To) {
		o.routes = []string{request.To}
	}
	if shared != "" {
		o.group = name.Subscription(l.claims.Name, shared)
	}
	return o, failure
}

func (l *link) checkReceive(dest string) *wire.Failure {
	if err := name.CheckDestination(dest); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	if !token.MayReceive(l.claims, l.client, dest) {
		return token.NoReceiveGrant(l.claims, dest)
	}
	return nil
}

func compile(text string) (*selector.Selector, *wire.Failure) {
	filter, err := selector.Compile(text)
	if err != nil {
		// The code says "bad selector" already.
		return nil, wire.Fail(wire.Code_CODE_SELECTOR, "%s", strings.TrimPrefix(err.Error(), "bad selector "))
	}
	return filter, nil
}

func (l *link) onCredit(credit *wire.Credit) error {
	if o := l.outlet(credit.Subscription); o != nil && credit.Live > 0 {
		o.grant(credit.Live)
	}
	if credit.Kept == 0 {
		return nil
	}
	cost := callCost{all: 1}
	if err := l.beginCall(cost); err != nil {
		return err
	}
	l.g.queues.Credit(l.client, credit.Subscription, credit.Kept, func() { l.endCall(cost) })
	return nil
}

// onCancel ends a subscription. For number 0, it takes the Agent's name off the routes.
func (l *link) onCancel(cancel *wire.Cancel) error {
	cost := otherCost(l.settleCost(cancel.Subscription, 0))
	if err := l.beginCall(cost); err != nil {
		return err
	}
	if o := l.outlet(cancel.Subscription); o != nil {
		o.shut()
		l.countSelector(-len(o.selector.String()))
		if i, found := l.findSubscription(o.id); found {
			l.subscriptions = slices.Delete(l.subscriptions, i, i+1)
		}
	}
	l.g.queues.Cancel(l.client, cancel, func() {
		l.forgetDeliveries(cancel.Subscription)
		l.answer(cancel.Id, nil)
		l.endCall(cost)
	})
	return nil
}
