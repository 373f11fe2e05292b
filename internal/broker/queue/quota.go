package queue

import (
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Usage is what one token name takes of the things that all share.
type Usage struct {
	Queues         int64 // that its sends and subscriptions have made
	Subscriptions  int64 // durable ones
	Unacknowledged int64 // messages that its consumers hold
	// Messages and Bytes are the backlog of its durable subscriptions, but for the declared and the isolated.
	Messages, Bytes int64
}

// Plus returns the sum of two.
func (u Usage) Plus(other Usage) Usage {
	return Usage{
		Queues:         u.Queues + other.Queues,
		Subscriptions:  u.Subscriptions + other.Subscriptions,
		Unacknowledged: u.Unacknowledged + other.Unacknowledged,
		Messages:       u.Messages + other.Messages,
		Bytes:          u.Bytes + other.Bytes,
	}
}

// An account is a token name's Usage in this Engine. It exists while that is not zero.
type account struct {
	name string
	Usage
	blocked rotation[consumer] // that wait because the name holds its quota of unacknowledged messages
}

func (e *Engine) account(tokenName string) *account {
	a := e.accounts[tokenName]
	if a == nil {
		a = &account{name: tokenName}
		e.accounts[tokenName] = a
	}
	return a
}

// closeIfUnused forgets an account that nothing refers to any more.
func (e *Engine) closeIfUnused(a *account) {
	if a.Usage == (Usage{}) {
		delete(e.accounts, a.name)
	}
}

// usage returns what a token name uses here and in a cluster's other partitions.
func (e *Engine) usage(tokenName string) Usage {
	usage := e.elsewhere.Names[tokenName]
	if a := e.accounts[tokenName]; a != nil {
		usage = usage.Plus(a.Usage)
	}
	return usage
}

// payer returns the token name whose quota a queue counts against, or "" for none. The
// creator is the name whose call made the queue, if that is known.
func payer(dest, creator string) string {
	switch {
	case !counts(dest):
		return ""
	case name.KindOf(dest) == name.Durable:
		return name.SubscriptionOwner(dest)
	case name.IsTemporary(dest):
		return name.Base(name.Owner(dest))
	}
	return creator
}

// checkQuota says why a token name may not have one more queue like dest, if so.
func (e *Engine) checkQuota(dest, tokenName string) *wire.Failure {
	usage, quota := e.usage(tokenName), e.settings.Quota
	durable := name.KindOf(dest) == name.Durable
	switch {
	case durable && usage.Subscriptions >= quota.Subscriptions:
		e.metrics.quotas.WithLabelValues("subscriptions").Inc()
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"%q has %d durable subscriptions, and its quota is %d; unsubscribe from some, or raise queues.quota.subscriptions",
			tokenName, usage.Subscriptions, quota.Subscriptions)
	case !durable && usage.Queues >= quota.Queues:
		e.metrics.quotas.WithLabelValues("queues").Inc()
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"%q has made %d queues, and its quota is %d; have an admin delete some, or raise queues.quota.queues",
			tokenName, usage.Queues, quota.Queues)
	}
	return nil
}

// countQueue adds a queue to its account, or with -1 takes it off.
func (e *Engine) countQueue(q *queue, n int64) {
	switch {
	case q.account == nil:
		return
	case name.KindOf(q.name) == name.Durable:
		q.account.Subscriptions += n
	default:
		q.account.Queues += n
	}
	e.closeIfUnused(q.account)
}

// sharesBacklog reports whether q's messages count against its owner's share of the totals.
// Those of an isolated subscription do not, or it would make its owner's others refuse publishers.
func (q *queue) sharesBacklog() bool {
	return q.account != nil && !q.declared && !q.isolated && name.KindOf(q.name) == name.Durable
}

// countBacklog adds some of q's backlog to its owner's account, or takes it off.
func (q *queue) countBacklog(messages, bytes int64) {
	if q.sharesBacklog() {
		q.account.Messages += messages
		q.account.Bytes += bytes
	}
}

// backlogShare returns how much all durable subscriptions of q's owner may hold together.
// That is half of the totals, but never less than q may hold alone.
func (e *Engine) backlogShare(q *queue) size {
	return size{
		messages: max(e.settings.TotalMessages/2, q.policy.MaxMessages),
		bytes:    max(e.settings.TotalBytes/2, q.policy.MaxBytes),
	}
}

// exceedsShare reports whether the backlog of q's owner is past its share, once it has grown by so much.
func (e *Engine) exceedsShare(q *queue, growth size) bool {
	if !q.sharesBacklog() {
		return false
	}
	usage := q.account.Plus(e.elsewhere.Names[q.account.name])
	share := e.backlogShare(q)
	return size{usage.Messages, usage.Bytes}.plus(growth).exceeds(share.messages, share.bytes)
}

// accountAtHeldQuota returns the account of a consumer's token name if that may hold no
// more messages, and otherwise nil. A name that holds none in this partition may always get
// one, so that its messages in other partitions cannot shut a subscription out for good.
func (e *Engine) accountAtHeldQuota(c *consumer) *account {
	a := c.account
	if a == nil {
		a = e.accounts[name.Base(c.client.name)]
	}
	if a == nil || a.Unacknowledged == 0 {
		return nil
	}
	if a.Unacknowledged+e.elsewhere.Names[a.name].Unacknowledged < e.settings.Quota.Unacknowledged {
		return nil
	}
	return a
}

// heavyUsers returns the names that use enough here for the other partitions to count it.
// What they do not hear of is at most a quarter of a quota, over all partitions.
func (e *Engine) heavyUsers(partitions int) map[string]Usage {
	parts, quota := int64(4*partitions), e.settings.Quota
	heavy := make(map[string]Usage)
	for _, a := range e.accounts {
		if a.Queues*parts > quota.Queues ||
			a.Subscriptions*parts > quota.Subscriptions ||
			a.Unacknowledged*parts > quota.Unacknowledged ||
			a.Messages*parts > e.settings.TotalMessages/2 ||
			a.Bytes*parts > e.settings.TotalBytes/2 {
			heavy[a.name] = a.Usage
		}
	}
	return heavy
}
