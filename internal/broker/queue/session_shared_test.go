package queue

import (
	"testing"
	"testing/synctest"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

func TestBegunDeliveriesFollowAMemberThatLeavesASharedQueue(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		jobs := shared("topic:jobs", 2)
		d := fx.connected("fleet/~d", jobs)
		fx.away("fleet/~other", jobs)
		ids := fx.together("topic:jobs", withQoS(2), withQoS(2), withQoS(1))
		d.loseGateway()
		d.resume()
		before := d.expect(ids...)

		fx.Cancel(d.name, &wire.Cancel{Subscription: before[0].Subscription, After: before[0].Id}, func() {})
		synctest.Wait()
		if again := d.expect(ids[1])[0]; again.PacketId != before[1].PacketId || again.Id == before[1].Id {
			t.Errorf("the unwritten delivery %v comes again as %v", before[1], again)
		}
		fx.expectStored(d.queueOf(jobs), ids[2])

		d.unsubscribe(jobs)
		fx.restart()
		d.resume()
		for i, again := range d.expect(ids[:2]...) {
			if again.PacketId != before[i].PacketId || again.Stage != wire.Stage_STAGE_SENT {
				t.Errorf("after a restart, %v comes again as %v", before[i], again)
			}
		}
	})
}

func TestSharedSubscriptionsCannotFillTheTotalsWithDeadLetters(t *testing.T) {
	withSessions(t, smallTotals, func(fx *fixture) {
		d := fx.connected("fleet/~d", shared("topic:jobs", 1))
		for range fx.settings.TotalMessages {
			d.settle(wire.Outcome_OUTCOME_DEAD_LETTER, d.expect(fx.send("topic:jobs", nil))...)
		}
		fx.send("queue:q", nil)
	})
}

func TestASharedQueueStoresWhatAnyMembersGrantsAllow(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		jobs := shared("topic:jobs/*", 1)
		wide, narrow := fx.away("fleet/~wide", jobs), fx.newDevice("fleet/~narrow")
		narrow.grants = []string{"topic:jobs/small"}
		narrow.resume()
		narrow.subscribe(jobs)
		narrow.disconnect()
		fx.restart()
		large := fx.send("topic:jobs/large", nil)

		wide.join(true)
		wide.unsubscribe(jobs)
		fx.send("topic:jobs/large", nil)
		fx.expectStored(narrow.queueOf(jobs), large, fx.send("topic:jobs/small", nil))
	})
}

func TestSharedQueuesCountAgainstTheNamesQuota(t *testing.T) {
	withSessions(t, func(s *Settings) { s.Quota.Subscriptions = 1 }, func(fx *fixture) {
		first, second := shared("topic:1", 1), shared("topic:2", 1)
		d := fx.connected("fleet/~d", first)
		member := fx.connected("fleet/~member", first)
		fx.connected("other/~d", second)
		if _, failure := d.tryChange(subscribing(second)); failure.GetCode() != wire.Code_CODE_QUEUE_FULL {
			t.Errorf("a second shared queue gives %v", failure)
		}
		d.unsubscribe(first)
		member.unsubscribe(first)
		d.subscribe(second)
	})
}

func TestTheLastMemberLeavesNoDeadLetters(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.connected("fleet/~d", shared("topic:jobs", 2))
		d.expect(fx.send("topic:jobs", withQoS(2)))
		d.disconnect()
		d.connect(false)
		fx.expectStored(name.DeadLetters)
	})
}
