package queue

import (
	"slices"

	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A session's own queue stores the messages of all its subscriptions with a QoS above 0, each message
// once. A shared subscription has a queue of its own, for as long as any session has that subscription.

// SameSubscription returns a function that reports whether another subscription of a session would replace sub.
func SameSubscription(sub *storepb.SessionSubscription) func(*storepb.SessionSubscription) bool {
	return func(other *storepb.SessionSubscription) bool { return other.To == sub.To && other.Group == sub.Group }
}

// QueueOfSubscription returns the name of the queue that stores the messages of a client's subscription to topics.
func QueueOfSubscription(client string, sub *storepb.SessionSubscription) string {
	if sub.Group == "" {
		return name.SessionQueue(client)
	}
	return name.SharedSessionQueue(name.Base(client), sub.Group, sub.To)
}

// addSubscriptions adds all the subscriptions or none. Each replaces any that has the same topics and group.
func (e *Engine) addSubscriptions(s *session, added []*storepb.SessionSubscription, answer *storepb.SessionAnswer) *wire.Failure {
	all := slices.Clone(s.record.Subscriptions)
	for _, sub := range added {
		if sub.Group != "" && !e.clearRetired(QueueOfSubscription(s.client.name, sub)) {
			answer.Again = true
			return nil
		}
		if i := slices.IndexFunc(all, SameSubscription(sub)); i >= 0 {
			all[i] = sub
		} else {
			all = append(all, sub)
		}
	}
	more := int64(len(all) - len(s.record.Subscriptions))
	if quota := e.settings.Quota.SessionSubscriptions; more > 0 && s.account.subscriptions+more > quota {
		e.metrics.quotas.WithLabelValues("session_subscriptions").Inc()
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"the sessions of %q have %d subscriptions, and its quota is %d; use wider filters, or raise queues.quota.session-subscriptions",
			name.Base(s.client.name), s.account.subscriptions, quota)
	}
	e.setSubscriptions(s, all, added)
	return nil
}

// removeSubscriptions removes those of the subscriptions that the session has. Its own queue keeps the messages that it holds.
func (e *Engine) removeSubscriptions(s *session, removed []*storepb.SessionSubscription) {
	remaining := slices.Clone(s.record.Subscriptions)
	for _, sub := range removed {
		remaining = slices.DeleteFunc(remaining, SameSubscription(sub))
	}
	e.leaveSharedQueues(s, removed, endedByClient)
	e.setSubscriptions(s, remaining, nil)
}

func (e *Engine) setSubscriptions(s *session, all, added []*storepb.SessionSubscription) {
	s.account.subscriptions += int64(len(all) - len(s.record.Subscriptions))
	s.record.Subscriptions = all
	e.bindSession(s, added)
	e.writeSession(s)
}

// bindSession gives a session's own queue its topics, and makes the session a member of the shared queues among some of its subscriptions.
func (e *Engine) bindSession(s *session, joined []*storepb.SessionSubscription) {
	var stored, exactlyOnce []string
	for _, sub := range s.record.Subscriptions {
		if sub.To == "" || sub.Group != "" || sub.Qos == 0 {
			continue
		}
		stored = append(stored, sub.To)
		if sub.Qos == 2 {
			exactlyOnce = append(exactlyOnce, sub.To)
		}
	}
	e.turn.work += len(stored)
	e.bindSessionQueue(s.queue, e.filterOf(s, stored))
	s.exactlyOnce = e.filterOf(s, exactlyOnce)

	for _, sub := range joined {
		if sub.Group == "" {
			continue
		}
		q := e.ensureQueue(QueueOfSubscription(s.client.name, sub), "")
		if q.sessions.members == nil {
			q.sessions.members = make(map[*session]uint32)
			q.countBacklogIn(&s.account.backlog)
		}
		q.sessions.members[s] = sub.Qos
		e.bindSessionQueue(q, e.filterOf(s, []string{sub.To}))
	}
}

// filterOf returns the filter of some topics within a session's grants, or nil for no topics.
func (e *Engine) filterOf(s *session, topics []string) *topic.Filter {
	if len(topics) == 0 {
		return nil
	}
	filter, err := topic.NewFilter(topics, s.record.Grants)
	e.failTurn(err) // The client's gateway has checked each of them.
	return filter
}

func (e *Engine) bindSessionQueue(q *queue, topics *topic.Filter) {
	if topics == nil {
		e.changeBinding(q, nil)
	} else {
		e.changeBinding(q, &binding{name: q.name, topics: topics})
	}
}

// leaveSharedQueues ends a session's membership in the shared queues among some subscriptions. A queue ends with its last member.
func (e *Engine) leaveSharedQueues(s *session, subs []*storepb.SessionSubscription, cause sessionEnd) {
	for _, sub := range subs {
		q := e.queues[QueueOfSubscription(s.client.name, sub)]
		if sub.Group == "" || q == nil || !q.belongsTo(s) {
			continue
		}
		for _, c := range slices.Clone(s.client.consumers) {
			if c.queue == q {
				e.removeConsumer(c)
			}
		}
		delete(q.sessions.members, s)
		if len(q.sessions.members) == 0 {
			e.retire(q, cause)
		}
	}
}

// partitionsOfSubscriptions returns the other partitions that must know of a client's subscriptions before those take effect.
func (e *Engine) partitionsOfSubscriptions(client string, subs []*storepb.SessionSubscription) []int {
	var topics []string
	for _, sub := range subs {
		if sub.To != "" {
			topics = append(topics, sub.To)
		}
	}
	return slices.DeleteFunc(e.otherPartitionNumbers(), func(partition int) bool {
		return !needsReplica(name.SessionQueue(client), topics, partition, e.outbox.Of)
	})
}
