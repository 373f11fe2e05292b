package queue

import (
	"slices"

	"github.com/mooring/mooring/internal/common/name"
)

// applyPolicy gives a queue the limits of the first declaration that covers it. A
// declaration of a topic covers those of its subscriptions that are not declared by name.
func (e *Engine) applyPolicy(q *queue) {
	if q.sessions != nil {
		q.policy = &e.sessions.policy
		return
	}
	// A subscription that changes its topic may start or stop counting against its owner's
	// backlog quota. So its backlog is taken off the account here, and added again at the end.
	q.countBacklog(-q.size.messages, -q.chargedBytes)

	q.declared = slices.ContainsFunc(e.policies, func(d Declared) bool { return d.Name == q.name && !d.isTopic() })
	undeclaredSubscription := !q.declared && q.binding != nil
	coversByTopic := func(d Declared) bool { // A declaration covers a pattern if it matches the pattern's text.
		return undeclaredSubscription && d.isTopic() && all(q.binding.topics.Topics(), func(text string) bool { return name.Match(d.Name, text) })
	}
	covers := func(d Declared) bool { return coversByTopic(d) || !d.isTopic() && name.Match(d.Name, q.name) }
	q.policy = &e.policies[slices.IndexFunc(e.policies, covers)] // The last policy covers every name.
	q.lossy = undeclaredSubscription && all(q.binding.topics.Topics(), e.isLossyTopic)

	e.updateHalfFull(q)
	q.countBacklog(q.size.messages, q.chargedBytes)
}

// isLossyTopic reports whether no undeclared subscription may refuse a topic's publishers; see overflow.go.
func (e *Engine) isLossyTopic(topic string) bool {
	_, isFrames := name.TrackerOfFrames(topic)
	return isFrames || slices.Contains(name.FleetTopics, topic) ||
		slices.ContainsFunc(e.policies, func(d Declared) bool { return d.isTopic() && d.DropOldest && name.Match(d.Name, topic) })
}

func all[T any](list []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(list, func(item T) bool { return !holds(item) })
}
