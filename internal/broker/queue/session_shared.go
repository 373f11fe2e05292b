package queue

import (
	"maps"
	"slices"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A sharedQueue is the part of a queue that stands for a subscription which the sessions of one token name share.
// The queue lasts as long as it has a member, and stores what any member's grants allow.
type sharedQueue struct {
	members map[*session]sharedMember
	grants  map[string]int // how many members have each grant
}

// unrestricted is the key in sharedQueue.grants that counts the members whose tokens allow all topics.
const unrestricted = ""

// A sharedMember is what a sharedQueue knows of one member.
type sharedMember struct {
	qos    uint32
	grants []string
}

// SharedQueueName returns the name of the queue behind a client's shared subscription.
func SharedQueueName(client string, sub *storepb.SessionSubscription) string {
	return name.SharedSessionQueue(name.Base(client), sub.Group, sub.To)
}

// has reports whether s is a member. The sharedQueue may be nil.
func (sq *sharedQueue) has(s *session) (member bool) {
	if sq != nil {
		_, member = sq.members[s]
	}
	return member
}

// qosOf returns the QoS of a member's subscription.
func (sq *sharedQueue) qosOf(s *session) uint32 { return sq.members[s].qos }

// countGrants adds a member's grants if n is +1, and takes them off if n is -1.
func (sq *sharedQueue) countGrants(grants []string, n int) {
	if len(grants) == 0 {
		grants = []string{unrestricted}
	}
	for _, pattern := range grants {
		sq.grants[pattern] += n
		if sq.grants[pattern] == 0 {
			delete(sq.grants, pattern)
		}
	}
}

// checkSharedQueues refuses subscriptions that would give a token name too many shared queues.
// One message can go to all of them, and a single session may have many.
func (e *Engine) checkSharedQueues(s *session, added []*storepb.SessionSubscription) *wire.Failure {
	var more int64
	for _, sub := range added {
		if sub.Group != "" && e.queues[SharedQueueName(s.client.name, sub)] == nil {
			more++
		}
	}
	if quota := e.settings.Quota.Subscriptions; more > 0 && s.account.sharedQueues+more > quota {
		e.metrics.quotas.WithLabelValues("subscriptions").Inc()
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"the sessions of %q share %d subscriptions, and its quota is %d; use wider filters, or raise queues.quota.subscriptions",
			name.Base(s.client.name), s.account.sharedQueues, quota)
	}
	return nil
}

// joinSharedQueue makes a session a member of a subscription's queue, or brings its membership up to date.
func (e *Engine) joinSharedQueue(s *session, sub *storepb.SessionSubscription) *queue {
	q := e.ensureQueue(SharedQueueName(s.client.name, sub), "")
	if q.sessions.shared == nil {
		q.sessions.shared = &sharedQueue{members: make(map[*session]sharedMember), grants: make(map[string]int)}
		q.countBacklogIn(&s.account.backlog)
		s.account.sharedQueues++
	}
	shared := q.sessions.shared
	if earlier, member := shared.members[s]; member {
		shared.countGrants(earlier.grants, -1)
	}
	shared.members[s] = sharedMember{qos: sub.Qos, grants: s.record.Grants}
	shared.countGrants(s.record.Grants, +1)
	return q
}

// bindSharedQueue has a shared queue store those of its subscription's topics that any member may have.
func (e *Engine) bindSharedQueue(q *queue, topics string) {
	var grants []string
	if all := q.sessions.shared.grants; all[unrestricted] == 0 {
		grants = slices.Sorted(maps.Keys(all))
	}
	e.turn.work += len(grants)
	e.bindSessionQueue(q, e.newFilter([]string{topics}, grants))
}

// leaveSharedQueues ends a session's membership in the shared queues among some subscriptions. A queue ends with its last member.
func (e *Engine) leaveSharedQueues(s *session, subs []*storepb.SessionSubscription, cause sessionEnd) {
	for _, sub := range subs {
		if sub.Group == "" {
			continue
		}
		q := e.queues[SharedQueueName(s.client.name, sub)]
		if q == nil || !q.belongsTo(s) {
			continue
		}
		shared := q.sessions.shared
		shared.countGrants(shared.members[s].grants, -1)
		delete(shared.members, s)
		if len(shared.members) == 0 {
			q.sessions.shared = nil
			s.account.sharedQueues--
			e.retire(q, cause)
			continue
		}
		e.bindSharedQueue(q, sub.To)
		for _, c := range slices.Clone(s.client.consumers) {
			if c.queue == q {
				e.removeConsumer(c)
			}
		}
	}
}
