package queue

import (
	"slices"

	"github.com/mooring/mooring/internal/common/name"
)

// applyPolicy gives a queue the limits of the first declaration that covers it. A
// declaration of a topic covers those of its subscriptions that are not declared by name.
func (e *Engine) applyPolicy(q *queue) {
	// A subscription that changes its topic may start or stop counting against its owner's
	// backlog quota. So its backlog is taken off the account here, and added again at the end.
	q.countBacklog(-q.size.messages, -q.chargedBytes)

	q.declared = slices.ContainsFunc(e.policies, func(d Declared) bool { return d.Name == q.name && !d.isTopic() })
	undeclaredSubscription := !q.declared && q.binding != nil
	coversByTopic := func(d Declared) bool {
		return undeclaredSubscription && d.isTopic() && name.Match(d.Name, q.binding.topic)
	}
	covers := func(d Declared) bool { return coversByTopic(d) || !d.isTopic() && name.Match(d.Name, q.name) }
	q.policy = &e.policies[slices.IndexFunc(e.policies, covers)] // The last policy covers every name.

	onServerTopic := undeclaredSubscription && name.IsServerTopic(q.binding.topic)
	topicDropsOldest := slices.ContainsFunc(e.policies, func(d Declared) bool { return coversByTopic(d) && d.DropOldest })
	q.lossy = onServerTopic || topicDropsOldest

	e.updateHalfFull(q)
	q.countBacklog(q.size.messages, q.chargedBytes)
}
