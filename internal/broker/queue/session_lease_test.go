package queue

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

func TestADeliveryIsExactlyOnceOnlyIfBothSidesAsk(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.connected("fleet/~d", private("topic:own/*", 1), private("topic:own/2", 2), shared("topic:shared/1", 1), shared("topic:shared/2", 2))
		for _, c := range []struct {
			to   string
			qos  int
			want wire.Stage
		}{
			{"topic:own/2", 2, wire.Stage_STAGE_SENT},
			{"topic:own/2", 1, wire.Stage_STAGE_UNSPECIFIED},
			{"topic:own/1", 2, wire.Stage_STAGE_UNSPECIFIED},
			{"topic:shared/2", 2, wire.Stage_STAGE_SENT},
			{"topic:shared/2", 1, wire.Stage_STAGE_UNSPECIFIED},
			{"topic:shared/1", 2, wire.Stage_STAGE_UNSPECIFIED},
		} {
			if got := d.expect(fx.send(c.to, withQoS(c.qos)))[0]; got.Stage != c.want || got.PacketId == 0 {
				t.Errorf("QoS %d to %s comes with %v and the packet id %d, want %v", c.qos, c.to, got.Stage, got.PacketId, c.want)
			}
		}
	})
}

func TestALeaseKeepsItsPacketIDAndStage(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.connected("fleet/~d", private("topic:t", 2))
		ids := fx.together("topic:t", withQoS(1), withQoS(2), withQoS(2))
		first := d.expect(ids...)
		d.settle(wire.Outcome_OUTCOME_RECEIVED, first[0], first[1]) // That has no effect on a delivery with QoS 1.
		stages := []wire.Stage{wire.Stage_STAGE_UNSPECIFIED, wire.Stage_STAGE_RECEIVED, wire.Stage_STAGE_SENT}

		// There are more connections than a message has tries.
		for round := range 2 * fx.settings.Tries {
			if round%2 == 0 {
				fx.restart()
			} else {
				d.disconnect()
			}
			if round%3 == 0 {
				fx.sleep(2 * fx.settings.Grace)
			}
			d.resume()
			for i, again := range d.expect(ids...) {
				if again.PacketId != first[i].PacketId || again.Stage != stages[i] || again.Deliveries < 2 {
					t.Fatalf("in round %d, %v comes again as %v", round, first[i], again)
				}
			}
		}
	})
}

func TestPacketIDsGoRoundPastZeroAndThoseInUse(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.connected("fleet/~d", private("topic:t", 1))
		nextAfter := func(last uint16) uint32 {
			fx.submit(func() { fx.clients[d.name].session.lastPacketID = last })
			return d.expect(fx.send("topic:t", nil))[0].PacketId
		}
		if id := nextAfter(math.MaxUint16); id != 1 {
			t.Errorf("the id after the highest is %d", id)
		}
		fx.restart()
		d.resume()
		d.take()
		if id := nextAfter(math.MaxUint16); id != 2 {
			t.Errorf("while 1 is in use, the id after the highest is %d", id)
		}
	})
}

func TestAPacketIDThatWasJustFreedDoesNotComeNext(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.connected("fleet/~d", private("topic:t", 1))
		first := d.expect(fx.send("topic:t", nil))[0]
		d.settle(wire.Outcome_OUTCOME_ACK, first)
		if second := d.expect(fx.send("topic:t", nil))[0]; second.PacketId == first.PacketId {
			t.Errorf("both have the id %d", first.PacketId)
		}
	})
}

func TestASessionWaitsForAFreePacketID(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.connected("fleet/~d", private("topic:t", 1))
		last := fx.together("topic:t", bodies(maxPacketIDs+1, 0)...)[maxPacketIDs]
		for range maxPacketIDs / wire.MaxPrefetch {
			fx.Credit(d.name, d.consumerIDs[d.ownQueue()], wire.MaxPrefetch, func() {})
			synctest.Wait()
		}
		held := d.take()
		if len(held) != maxPacketIDs {
			t.Fatalf("it holds %d messages, want %d", len(held), maxPacketIDs)
		}
		d.settle(wire.Outcome_OUTCOME_ACK, held[0])
		d.expect(last)
	})
}

func TestASessionsLeasesUseNoQuotaOfUnacknowledgedMessages(t *testing.T) {
	withSessions(t, func(s *Settings) { s.Quota.Unacknowledged = 1 }, func(fx *fixture) {
		d := fx.connected(name.ClientInstance(name.Base(self), "d"), private("topic:t", 1))
		d.expect(fx.together("topic:t", nil, nil, nil)...)
		fx.send("queue:q", nil)
		if got := fx.grant("queue:q", 1, "", 1); len(got) != 1 {
			t.Error("another client of the same name gets no message")
		}
	})
}

func TestASharedMessageWithQoS1GoesToAnotherMemberAfterTheGracePeriod(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		jobs := shared("topic:jobs", 2)
		first := fx.connected("fleet/~first", jobs)
		ids := fx.together("topic:jobs", withQoS(1), withQoS(2))
		held := first.expect(ids...)
		second := fx.connected("fleet/~second", jobs)
		first.disconnect()
		fx.sleep(fx.settings.Grace - time.Millisecond)
		second.expect()
		fx.sleep(time.Millisecond)
		second.settle(wire.Outcome_OUTCOME_ACK, second.expect(ids[0])...)

		// The one with QoS 2 waits for its member.
		fx.restart()
		second.resume()
		fx.sleep(2 * fx.settings.Grace)
		second.expect()
		first.resume()
		if again := first.expect(ids[1])[0]; again.PacketId != held[1].PacketId {
			t.Errorf("%v comes again as %v", held[1], again)
		}
	})
}

func TestAnEndedMemberPassesOnOnlyWhatItCannotHaveHadExactlyOnce(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		jobs := shared("topic:jobs", 2)
		first := fx.connected("fleet/~first", jobs)
		ids := fx.together("topic:jobs", withQoS(1), withQoS(2), withQoS(2), withQoS(2))
		atLeastOnce, written, unwritten := ids[0], ids[2], ids[3]
		held := first.expect(ids...)
		first.settle(wire.Outcome_OUTCOME_RECEIVED, held[1])
		second := fx.connected("fleet/~second", jobs)

		first.expiry = 0
		first.disconnect(&wire.Cancel{Subscription: held[2].Subscription, After: held[2].Id})
		second.expect(atLeastOnce, unwritten)
		fx.expectStored(first.queueOf(jobs), atLeastOnce, unwritten)
		fx.expectStored(name.DeadLetters, written)
	})
}

func TestWhatAnEarlierConnectionMayHaveHadExactlyOnceIsNotPassedOn(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		jobs := shared("topic:jobs", 2)
		first := fx.connected("fleet/~first", jobs)
		id := fx.send("topic:jobs", withQoS(2))
		second := fx.connected("fleet/~second", jobs)
		first.loseGateway()
		first.resume()
		again := first.expect(id)[0]

		first.expiry = 0
		first.disconnect(&wire.Cancel{Subscription: again.Subscription}) // This connection has written nothing.
		second.expect()
		fx.expectStored(name.DeadLetters, id)
	})
}

func TestCancelPassesOnNoMessageThatWasWrittenExactlyOnce(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		jobs := shared("topic:jobs", 2)
		first := fx.connected("fleet/~first", jobs)
		ids := fx.together("topic:jobs", withQoS(2), withQoS(2))
		written := first.expect(ids...)[0]
		second := fx.connected("fleet/~second", jobs)
		fx.Cancel(first.name, &wire.Cancel{Subscription: written.Subscription, After: written.Id}, func() {})
		synctest.Wait()
		second.expect(ids[1])
		fx.expectStored(name.DeadLetters)
	})
}
