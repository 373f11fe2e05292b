package queue

import (
	"cmp"
	"errors"
	"slices"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// maxSelectorBytes bounds the text of all durable subscriptions' selectors together. They stay
// in memory, compiled, whether or not a consumer is connected.
const maxSelectorBytes = 16 << 20

// A binding says which messages of topics a queue stores. Every durable subscription
// has one, and so has a named queue that stands for a virtual topic's consumers.
type binding struct {
	name  string // of the queue
	queue *queue // nil if this is the replica of another partition's binding; see replica.go

	topics     *topic.Filter
	selector   *selector.Selector
	notFrom    string // the token name or the instance whose own messages are left out, or ""
	dropOldest bool
	ordered    bool  // Messages on the servers' topics count as part of their groups.
	expiry     int64 // in milliseconds, or 0; see unused.go

	full       bool // The replicas refuse messages for it.
	replicated bool // All partitions are known to have it.
}

// Filter implements topic.Subscription.
func (b *binding) Filter() *topic.Filter { return b.topics }

// spans reports whether the queue may be in another partition than its topics.
func (b *binding) spans() bool {
	return !b.topics.IsSingle() || name.KindOf(b.name) != name.Durable || name.IsSessionQueue(b.name)
}

// sameMessages reports whether two bindings select the same messages, as far as their subscribers' grants allow.
func (b *binding) sameMessages(other *binding) bool {
	return slices.Equal(b.topics.Topics(), other.topics.Topics()) && b.selector.String() == other.selector.String() &&
		name.Base(b.notFrom) == name.Base(other.notFrom) // Each new connection of a subscriber has another instance name.
}

func (b *binding) equal(other *binding) bool {
	return b.sameMessages(other) && slices.Equal(b.topics.Grants(), other.topics.Grants()) && b.notFrom == other.notFrom &&
		b.dropOldest == other.dropOldest && b.ordered == other.ordered && b.expiry == other.expiry
}

// selectorSize returns the length of a binding's selector. b may be nil.
func (b *binding) selectorSize() int {
	if b == nil {
		return 0
	}
	return len(b.selector.String())
}

// record returns the stored form of a binding. b may be nil.
func (b *binding) record() *storepb.QueueRecord {
	if b == nil {
		return new(storepb.QueueRecord)
	}
	record := &storepb.QueueRecord{
		Grants: b.topics.Grants(), Selector: b.selector.String(), NotFrom: b.notFrom,
		DropOldest: b.dropOldest, Ordered: b.ordered, Expiry: uint64(b.expiry), Full: b.full,
	}
	if b.spans() {
		record.Topics = b.topics.Topics()
	} else {
		record.Topic = b.topics.Topics()[0]
	}
	return record
}

// restoreBinding is the inverse of binding.record.
func restoreBinding(dest string, record *storepb.QueueRecord) (*binding, error) {
	topics := record.Topics
	if record.Topic != "" {
		topics = []string{record.Topic}
	}
	if len(topics) == 0 {
		return nil, nil
	}
	filter, topicsErr := topic.NewFilter(topics, record.Grants)
	condition, selectorErr := selector.Compile(record.Selector)
	return &binding{
		name: dest, topics: filter, selector: condition, notFrom: record.NotFrom,
		dropOldest: record.DropOldest, ordered: record.Ordered, expiry: int64(record.Expiry), full: record.Full,
	}, errors.Join(topicsErr, selectorErr)
}

// TopicsOf returns the topics and patterns that a subscription names.
func TopicsOf(request *wire.Subscribe) []string {
	if name.KindOf(request.To) != name.Topic {
		return request.Topics
	}
	return append([]string{request.To}, request.Topics...)
}

// HomeOf returns the destination in whose partition the queue behind a subscription is. It also reports
// whether the queue's topics may be in other partitions, in which case Bind must come before Subscribe.
func HomeOf(owner string, request *wire.Subscribe) (dest string, spans bool) {
	differs := func(text string) bool { return text != request.To }
	switch {
	case request.Durable == "":
		return request.To, len(request.Topics) > 0
	case name.IsPattern(request.To) || slices.ContainsFunc(request.Topics, differs):
		return name.Subscription(owner, request.Durable), true
	}
	return request.To, false
}

// wantedBinding returns the binding that a subscription which names topics asks for.
func wantedBinding(owner string, request *wire.Subscribe, filter *selector.Selector) (*binding, *wire.Failure) {
	topics, err := topic.NewFilter(TopicsOf(request), request.Grants)
	if err != nil {
		return nil, wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	wanted := &binding{name: request.To, topics: topics}
	if request.Durable != "" {
		wanted.name = name.Subscription(owner, request.Durable)
		wanted.selector = filter
		wanted.dropOldest = request.DropOldest
		wanted.ordered = request.Ordered
		wanted.expiry = int64(min(request.Expiry, maxWait))
	}
	if request.NoLocal {
		wanted.notFrom = cmp.Or(request.NotFrom, owner)
	}
	return wanted, nil
}

// bind finds or creates the queue behind a subscription that names topics, and gives it the request's
// topics and options. If those are new, the queue keeps the messages that it has, unless the request asks for
// a fresh start. With checked, no limit applies.
func (e *Engine) bind(owner string, request *wire.Subscribe, filter *selector.Selector, checked bool) (*queue, *wire.Failure) {
	wanted, failure := wantedBinding(owner, request, filter)
	if failure == nil && !checked {
		failure = e.checkBinding(wanted, owner, 0)
	}
	if failure != nil {
		return nil, failure
	}
	q := e.ensureQueue(wanted.name, owner)

	current := q.binding
	switch {
	case q.policy.Topic != "": // The settings declare its binding, of which a client can only turn on the ordering.
		sameTopics := current != nil && slices.Equal(wanted.topics.Topics(), current.topics.Topics())
		if !sameTopics || filter != nil && !wanted.sameMessages(current) || wanted.expiry != 0 {
			return nil, q.errDeclaredOtherwise()
		}
		wanted = new(*current)
		wanted.ordered = current.ordered || request.Ordered
	case current != nil && !wanted.sameMessages(current) && q.inUse():
		return nil, q.errUsedOtherwise()
	case request.Fresh && (current == nil || !wanted.sameMessages(current)): // One that has moved here has no binding yet.
		e.purge(q, q.size.messages, "purged")
	}
	e.changeBinding(q, wanted)
	e.confirmOwnership()
	return q, nil
}

// checkBinding refuses a binding that the limits or its owner's quotas have no room for.
// If its subscription is moving here from another partition, replaced is the weight of its topics there.
func (e *Engine) checkBinding(wanted *binding, owner string, replaced int64) *wire.Failure {
	var current *binding
	q := e.queues[wanted.name]
	if q != nil {
		current = q.binding
	}
	growth := wanted.selectorSize() - current.selectorSize()
	if growth > 0 && e.selectorBytes+growth > maxSelectorBytes {
		return wire.Fail(wire.Code_CODE_TOO_LARGE,
			"the selectors of all durable subscriptions take at most %d MiB; shorten this one, or delete some", maxSelectorBytes>>20)
	}
	more := wanted.furtherTopics() - current.furtherTopics() - replaced
	if q == nil && name.KindOf(wanted.name) == name.Durable {
		more++ // for the subscription itself
	}
	var failure *wire.Failure
	if q == nil && replaced == 0 {
		failure = e.checkNewQueue(wanted.name, owner)
	}
	if more > 0 && failure == nil {
		failure = e.checkSubscriptionQuota(owner, more)
	}
	return failure
}

// furtherTopics returns how much a binding counts against the quota of subscriptions
// beyond what its queue does itself. b may be nil.
func (b *binding) furtherTopics() int64 {
	switch {
	case b == nil:
		return 0
	case name.KindOf(b.name) == name.Durable:
		return int64(b.topics.Weight() - 1)
	}
	return int64(b.topics.Weight())
}

// changeBinding is setBinding for a change that is to be stored, and passed on to the other partitions.
func (e *Engine) changeBinding(q *queue, b *binding) {
	old := q.binding
	if old == b || old != nil && b != nil && old.equal(b) {
		return
	}
	e.setBinding(q, b)
	e.syncQueue(q)
	if old != nil && old.spans() || b != nil && b.spans() {
		e.replicate(q, old)
	}
}

// setBinding changes which messages of topics a queue stores. With nil it stores no more.
func (e *Engine) setBinding(q *queue, b *binding) {
	e.stopUnusedTimer(q)
	e.replaceInTable(q.binding, b)
	if q.account != nil {
		q.account.Subscriptions += b.furtherTopics() - q.binding.furtherTopics()
	}
	if q.binding != nil {
		e.metrics.patterns -= q.binding.topics.Patterns()
	}
	q.binding = b
	if b != nil {
		b.queue = q
		e.metrics.patterns += b.topics.Patterns()
	}
	e.applyPolicy(q)
	e.markDirty(q)
}

// replaceInTable puts one binding in the place of another, among those that topics' messages are matched against. Either may be nil.
func (e *Engine) replaceInTable(old, b *binding) {
	e.selectorBytes += b.selectorSize() - old.selectorSize()
	if old != nil {
		e.topics.Remove(old)
	}
	if b != nil {
		e.topics.Add(b)
	}
}

func (q *queue) errDeclaredOtherwise() *wire.Failure {
	return wire.Fail(wire.Code_CODE_INVALID, "%q is declared with %s, selector %q and no expiry; use those, or change queues.declare",
		q.name, q.policy.Topic, q.policy.Selector)
}

func (q *queue) errUsedOtherwise() *wire.Failure {
	return wire.Fail(wire.Code_CODE_BUSY, "%q is in use with %.300s and selector %q; use those, or another name",
		q.name, q.binding.topics, q.binding.selector.String())
}
