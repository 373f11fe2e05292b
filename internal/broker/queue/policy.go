package queue

import (
	"slices"

	"github.com/mooring/mooring/internal/common/name"
)

// applyPolicy gives a queue the limits of the first declaration that covers it. A
// declaration of a topic covers those of its subscriptions that are not declared by name.
func (e *Engine) applyPolicy(q *queue) {
	// A subscription that changes its topic may start or stop to count against its owner's share.
	q.countBacklog(-q.size.messages, -q.charge)
	defer func() { q.countBacklog(q.size.messages, q.charge) }()

	q.declared = slices.ContainsFunc(e.policies, func(d Declared) bool { return d.Name == q.name && !d.isTopic() })
	follows := func(d Declared) bool {
		return d.isTopic() && !q.declared && q.feed != nil && name.Match(d.Name, q.feed.topic)
	}
	// The last policy covers every name.
	i := slices.IndexFunc(e.policies, func(d Declared) bool { return follows(d) || !d.isTopic() && name.Match(d.Name, q.name) })
	q.policy = &e.policies[i]

	onServerTopic := !q.declared && q.feed != nil && name.IsServerTopic(q.feed.topic)
	q.isolated = onServerTopic || slices.ContainsFunc(e.policies, func(d Declared) bool { return follows(d) && d.DropOldest })
	e.noteFill(q)
}
