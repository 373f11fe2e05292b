package queue

import (
	"slices"

	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A session's own queue stores the messages of all its subscriptions with a QoS above 0, each message
// once. A shared subscription has a queue of its own; see session_shared.go.

// sameSubscription returns a function that reports whether another subscription of a session would replace sub.
func sameSubscription(sub *storepb.SessionSubscription) func(*storepb.SessionSubscription) bool {
	return func(other *storepb.SessionSubscription) bool { return other.To == sub.To && other.Group == sub.Group }
}

// addSubscriptions adds all the subscriptions or none. Each replaces any that has the same topics and group.
func (e *Engine) addSubscriptions(s *session, added []*storepb.SessionSubscription, answer *storepb.SessionAnswer) *wire.Failure {
	all := slices.Clone(s.record.Subscriptions)
	for _, sub := range added {
		if sub.Group != "" && !e.clearRetired(SharedQueueName(s.client.name, sub)) {
			answer.Again = true
			return nil
		}
		if i := slices.IndexFunc(all, sameSubscription(sub)); i >= 0 {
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
	if failure := e.checkSharedQueues(s, added); failure != nil {
		return failure
	}
	e.setSubscriptions(s, all, added)
	return nil
}

// removeSubscriptions removes those of the subscriptions that the session has. Its own queue keeps the messages that it holds.
func (e *Engine) removeSubscriptions(s *session, removed []*storepb.SessionSubscription) {
	remaining := slices.Clone(s.record.Subscriptions)
	for _, sub := range removed {
		remaining = slices.DeleteFunc(remaining, sameSubscription(sub))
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
	e.bindOwnQueue(s)
	for _, sub := range joined {
		if sub.Group != "" {
			e.bindSharedQueue(e.joinSharedQueue(s, sub), sub.To)
		}
	}
}

func (e *Engine) bindOwnQueue(s *session) {
	stored := s.privateTopics(1, 2)
	e.turn.work += len(stored)
	e.bindSessionQueue(s.queue, e.newFilter(stored, s.record.Grants))
	s.exactlyOnce = e.newFilter(s.privateTopics(2), s.record.Grants)
}

// privateTopics returns the topics of the session's subscriptions that are not shared, and that have one of the given QoS.
func (s *session) privateTopics(qos ...uint32) (topics []string) {
	for _, sub := range s.record.Subscriptions {
		if sub.To != "" && sub.Group == "" && slices.Contains(qos, sub.Qos) {
			topics = append(topics, sub.To)
		}
	}
	return topics
}

// newFilter returns the filter of some topics within some grants, or nil for no topics.
func (e *Engine) newFilter(topics, grants []string) *topic.Filter {
	if len(topics) == 0 {
		return nil
	}
	filter, err := topic.NewFilter(topics, grants)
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

// stillTakes reports whether a queue wants a topic's message that another partition has sent it. The message may be for a
// session that has ended, since a clean start gives the next session the same queue name. So a session's queue takes it only if a
// subscription matches. One with QoS 0 counts too, because it may have had a higher QoS when the message was sent.
func (e *Engine) stillTakes(q *queue, to string) bool {
	s := q.ownSession()
	if s == nil || q.binding != nil && q.binding.topics.Match(to) {
		return true
	}
	e.turn.work += len(s.record.Subscriptions)
	lowered := e.newFilter(s.privateTopics(0), s.record.Grants)
	return lowered != nil && lowered.Match(to)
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
