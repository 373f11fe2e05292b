package queue

import (
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Usage is what one token name uses of the resources that all clients share.
type Usage struct {
	Queues         int64 // those that its sends and subscriptions have created
	Subscriptions  int64 // durable ones, each by the weight of its topics
	Unacknowledged int64 // messages that its consumers hold
	// Messages and Bytes are the backlog of its durable subscriptions, except for the declared and the lossy ones.
	Messages, Bytes int64
	// Retained and RetainedBytes are the retained values that it was the last to send.
	Retained, RetainedBytes int64
}

// Plus returns the sum of two usages.
func (u Usage) Plus(other Usage) Usage {
	return Usage{
		Queues:         u.Queues + other.Queues,
		Subscriptions:  u.Subscriptions + other.Subscriptions,
		Unacknowledged: u.Unacknowledged + other.Unacknowledged,
		Messages:       u.Messages + other.Messages,
		Bytes:          u.Bytes + other.Bytes,
		Retained:       u.Retained + other.Retained,
		RetainedBytes:  u.RetainedBytes + other.RetainedBytes,
	}
}

// An account is a token name's Usage in this Engine. It exists while that is not zero.
type account struct {
	name string
	Usage
	blocked ring[consumer] // the consumers that wait because the name holds its quota of unacknowledged messages
}

// ensureAccount returns a token name's account, and creates it if necessary.
func (e *Engine) ensureAccount(tokenName string) *account {
	a := e.accounts[tokenName]
	if a == nil {
		a = &account{name: tokenName}
		e.accounts[tokenName] = a
	}
	return a
}

// deleteIfUnused deletes an account that nothing refers to any more.
func (e *Engine) deleteIfUnused(a *account) {
	if a.Usage == (Usage{}) {
		delete(e.accounts, a.name)
	}
}

// usage returns what a token name uses here and in a cluster's other partitions.
func (e *Engine) usage(tokenName string) Usage {
	usage := e.otherPartitions.Names[tokenName]
	if a := e.accounts[tokenName]; a != nil {
		usage = usage.Plus(a.Usage)
	}
	return usage
}

// quotaOwner returns the token name whose quota a queue counts against, or "" for none. The
// creator is the name whose call made the queue, if that is known.
func quotaOwner(dest, creator string) string {
	switch {
	case !isCounted(dest):
		return ""
	case name.KindOf(dest) == name.Durable:
		return name.SubscriptionOwner(dest)
	case name.IsTemporary(dest):
		return name.Base(name.Owner(dest))
	}
	return creator
}

// checkQueueQuota refuses to create dest if the token name has reached its quota for that kind of queue.
func (e *Engine) checkQueueQuota(dest, tokenName string) *wire.Failure {
	if name.KindOf(dest) == name.Durable {
		return e.checkSubscriptionQuota(tokenName, 1)
	}
	if made, quota := e.usage(tokenName).Queues, e.settings.Quota.Queues; made >= quota {
		e.metrics.quotas.WithLabelValues("queues").Inc()
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"%q has made %d queues, and its quota is %d; have an admin delete some, or raise queues.quota.queues", tokenName, made, quota)
	}
	return nil
}

// checkSubscriptionQuota refuses so many more durable subscriptions, or topics and wildcards in them, past a token name's quota.
func (e *Engine) checkSubscriptionQuota(tokenName string, more int64) *wire.Failure {
	if has, quota := e.usage(tokenName).Subscriptions, e.settings.Quota.Subscriptions; has+more > quota {
		e.metrics.quotas.WithLabelValues("subscriptions").Inc()
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"%q has %d durable subscriptions, counting each topic and wildcard, and its quota is %d; "+
				"unsubscribe from some, or raise queues.quota.subscriptions", tokenName, has, quota)
	}
	return nil
}

// countQueue adds a queue to the Engine's count and to its account if n is +1, and takes it off if n is -1.
func (e *Engine) countQueue(q *queue, n int64) {
	if isCounted(q.name) {
		e.countedQueues += int(n)
	}
	switch {
	case q.account == nil:
		return
	case name.KindOf(q.name) == name.Durable:
		q.account.Subscriptions += n
	default:
		q.account.Queues += n
	}
	e.deleteIfUnused(q.account)
}

// hasBacklogQuota reports whether q's messages count against its owner's backlog quota.
// Those of a lossy subscription do not, or it would make its owner's other subscriptions refuse publishers.
func (q *queue) hasBacklogQuota() bool {
	return q.account != nil && !q.declared && !q.lossy && name.KindOf(q.name) == name.Durable
}

// countBacklog adds some of q's backlog to its owner's account. Negative amounts take it off.
func (q *queue) countBacklog(messages, bytes int64) {
	if q.hasBacklogQuota() {
		q.account.Messages += messages
		q.account.Bytes += bytes
	}
}

// backlogQuota returns how much all durable subscriptions of q's owner may hold together.
// That is half of the totals, but never less than q may hold alone.
func (e *Engine) backlogQuota(q *queue) size {
	return size{
		messages: max(e.settings.TotalMessages/2, q.policy.MaxMessages),
		bytes:    max(e.settings.TotalBytes/2, q.policy.MaxBytes),
	}
}

// exceedsBacklogQuota reports whether the backlog of q's owner would be past its quota after some growth.
func (e *Engine) exceedsBacklogQuota(q *queue, growth size) bool {
	if !q.hasBacklogQuota() {
		return false
	}
	usage := q.account.Plus(e.otherPartitions.Names[q.account.name])
	quota := e.backlogQuota(q)
	return size{messages: usage.Messages, bytes: usage.Bytes}.plus(growth).exceeds(quota.messages, quota.bytes)
}

// accountAtUnacknowledgedQuota returns the account of a consumer's token name if that may hold no
// more messages, and otherwise nil. A name that holds none in this partition may always get
// one, so that its messages in other partitions cannot shut a subscription out for good.
func (e *Engine) accountAtUnacknowledgedQuota(c *consumer) *account {
	a := c.account
	if a == nil {
		a = e.accounts[name.Base(c.client.name)]
	}
	if a == nil || a.Unacknowledged == 0 {
		return nil
	}
	if a.Unacknowledged+e.otherPartitions.Names[a.name].Unacknowledged < e.settings.Quota.Unacknowledged {
		return nil
	}
	return a
}

// heavyUsers returns the names that use enough here for the other partitions to count it.
// The usage that is left out is at most a quarter of a quota, over all partitions.
func (e *Engine) heavyUsers(partitions int) map[string]Usage {
	parts := int64(4 * partitions) // A name is heavy if it uses more than one such part of a quota.
	quota := e.settings.Quota
	heavy := make(map[string]Usage)
	for _, a := range e.accounts {
		if a.Queues*parts > quota.Queues ||
			a.Subscriptions*parts > quota.Subscriptions ||
			a.Unacknowledged*parts > quota.Unacknowledged ||
			a.Retained*parts > quota.Retained ||
			a.RetainedBytes*parts > quota.RetainedBytes ||
			a.Messages*parts > e.settings.TotalMessages/2 ||
			a.Bytes*parts > e.settings.TotalBytes/2 {
			heavy[a.name] = a.Usage
		}
	}
	return heavy
}
