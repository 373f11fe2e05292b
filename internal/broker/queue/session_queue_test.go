package queue

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

func TestASessionDeliversInTheOrderOfArrival(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d", private("topic:t", 1))
		ids := fx.together("topic:t", &wire.Content{Priority: new(uint32(0)), Group: "g"}, &wire.Content{Group: "g"}, &wire.Content{Priority: new(uint32(9))})
		d.resume()
		d.expect(ids...)
	})
}

func TestASharedQueueLastsAsLongAsAnyMember(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		jobs := shared("topic:jobs/*", 1)
		expires, unsubscribes := fx.away("fleet/~expires", jobs), fx.away("fleet/~unsubscribes", jobs)
		id := fx.send("topic:jobs/1", nil)
		fx.restart()
		unsubscribes.resume()
		unsubscribes.expect(id)
		fx.sleep(expires.expiry)
		fx.expectSessions(false, "after its expiry", expires)
		fx.expectStored(unsubscribes.queueOf(jobs), id)

		unsubscribes.unsubscribe(jobs)
		fx.send("topic:jobs/1", nil)
		unsubscribes.subscribe(jobs)
		unsubscribes.expect()
	})
}

func TestOnlySessionsOfOneNameWithTheSameGroupAndTopicsShare(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		members := []*device{fx.connected("fleet/~1", shared("topic:t", 1)), fx.connected("fleet/~2", shared("topic:t", 1))}
		others := []*device{
			fx.connected("other/~1", shared("topic:t", 1)),
			fx.connected("fleet/~3", shared("topic:t*", 1)),
			fx.connected("fleet/~4", &storepb.SessionSubscription{To: "topic:t", Qos: 1, Group: "auditors"}),
		}
		ids := fx.together("topic:t", nil, nil)
		for i, d := range members {
			d.expect(ids[i])
		}
		for _, d := range others {
			d.expect(ids...)
		}
	})
}

func TestAFullSessionEndsAndRefusesNobody(t *testing.T) {
	for what, limit := range map[string]func(*Settings){
		"messages": func(s *Settings) { s.Sessions.MaxMessages = 2 },
		"bytes":    func(s *Settings) { s.Sessions.MaxBytes = 2500 },
	} {
		t.Run(what, func(t *testing.T) {
			withSessions(t, limit, func(fx *fixture) {
				sub := private("topic:t", 1)
				away, stuck, keepsUp := fx.away("fleet/~away", sub), fx.connected("fleet/~stuck", sub), fx.connected("fleet/~keeps-up", sub)
				for _, content := range bodies(3, 1000) {
					fx.expectSessions(true, "within the limit", away, stuck)
					keepsUp.settle(wire.Outcome_OUTCOME_ACK, keepsUp.expect(fx.send("topic:t", content))...)
				}
				fx.expectSessions(false, "past the limit", away, stuck)
				if stuck.ended.GetCode() != wire.Code_CODE_QUEUE_FULL || keepsUp.ended != nil {
					t.Errorf("the full one is told %v, and the other %v", stuck.ended, keepsUp.ended)
				}
				fx.expectCount(fx.metrics.sessionsEnded, "full", 2)
				fx.expectCount(fx.metrics.dropped, "overflow", 6)
			})
		})
	}
}

func TestTheRestOfABatchPassesASessionThatItHasEnded(t *testing.T) {
	withSessions(t, func(s *Settings) { s.Sessions.MaxMessages = 2 }, func(fx *fixture) {
		fx.away("fleet/~1", private("topic:t", 1))
		fx.away("fleet/~2", private("topic:t", 1), shared("topic:t", 1))
		fx.together("topic:t", bodies(5, minSharedSaving)...)
		fx.expectCount(fx.metrics.sessionsEnded, "full", 2)
		fx.expectCount(fx.metrics.dropped, "overflow", 3*5)
		fx.expectNothingLeft()
	})
}

func TestAFullSharedQueueEndsAllItsMembers(t *testing.T) {
	withSessions(t, func(s *Settings) { s.Sessions.MaxMessages = 2 }, func(fx *fixture) {
		jobs := shared("topic:jobs", 1)
		away, stuck, bystander := fx.away("fleet/~away", jobs), fx.connected("fleet/~stuck", jobs), fx.away("fleet/~bystander")
		for range 3 {
			fx.send("topic:jobs", nil)
		}
		fx.expectSessions(false, "past the limit", away, stuck)
		fx.expectSessions(true, "past the limit", bystander)
		if stuck.ended == nil {
			t.Error("the member that is connected is not told")
		}
	})
}

// largeBacklog takes several turns to drop.
const largeBacklog = 4 * maxBudget

func TestAnEndedBacklogIsDroppedOverSeveralTurnsBeforeItsNameIsUsedAgain(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d", private("topic:t", 1))
		fx.together("topic:t", bodies(largeBacklog, 0)...)
		d.join(false)
		open := d.opening(storepb.SessionChange_KIND_OPEN, false)
		if answer, failure := d.tryChange(open); failure != nil || !answer.Again || answer.Stored {
			t.Fatalf("the first answer is %v and %v", answer, failure)
		}
		fx.expectCount(fx.metrics.dropped, "purged", largeBacklog) // The Engine has gone on by itself.
		d.change(open)
		d.consume(d.ownQueue())
		d.expect()
	})
}

func TestASharedSubscriptionWaitsForTheEndOfItsRetiredQueue(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		jobs := shared("topic:jobs", 1)
		d := fx.connected("fleet/~d", jobs)
		fx.together("topic:jobs", bodies(largeBacklog, 0)...)
		d.take()
		var answer *storepb.SessionAnswer
		fx.whileBlocked(func() {
			unsubscribe := &storepb.SessionChange{Kind: storepb.SessionChange_KIND_UNSUBSCRIBE, Subscriptions: []*storepb.SessionSubscription{jobs}}
			fx.ChangeSession(d.name, unsubscribe, func(*storepb.SessionAnswer, *wire.Failure) {})
			fx.ChangeSession(d.name, subscribing(private("topic:t", 1), jobs), func(a *storepb.SessionAnswer, _ *wire.Failure) { answer = a })
		})
		if !answer.Again {
			t.Fatalf("the first answer is %v", answer)
		}
		fx.send("topic:t", nil) // No part of the change has been made.
		d.subscribe(jobs)
		d.expect(fx.send("topic:jobs", nil))
	})
}

func TestARestartFinishesDroppingAnEndedBacklog(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d", private("topic:t", 1))
		fx.together("topic:t", bodies(largeBacklog, 0)...)
		var atCrash map[string][]byte
		fx.Delete(Query{Queue: d.ownQueue(), Done: func(*wire.QueuePage, *wire.Failure) { atCrash = maps.Clone(fx.store.data) }})
		fx.stop()
		fx.store.data = atCrash
		if d.hasSession() || fx.store.count(entryPrefix) == 0 {
			t.Fatal("the crash was to come between the session's end and that of its messages")
		}
		fx.open()
		fx.expectNothingLeft()
	})
}

func smallTotals(s *Settings) {
	s.TotalMessages = 400
	s.MaxMessages = 400
}

func TestSessionsThatHoldHalfOfTheTotalsEndOnlyThoseOfTheirNameThatAreAway(t *testing.T) {
	withSessions(t, smallTotals, func(fx *fixture) {
		sub := private("topic:t", 1)
		large, keepsUp := fx.away("fleet/~large", private("topic:bulk", 1), sub), fx.connected("fleet/~keeps-up", sub)
		otherName := fx.away("other/~d", sub)
		fx.together("topic:bulk", bodies(201, 0)...)
		fx.expectSessions(true, "at half of the totals", large)
		keepsUp.expect(fx.send("topic:t", nil))
		fx.expectSessions(false, "past half of the totals", large)
		fx.expectSessions(true, "past half of the totals", keepsUp, otherName)
	})
}

func TestASessionThatIsAwayLeavesAQuarterOfTheTotalsToOtherQueues(t *testing.T) {
	withSessions(t, smallTotals, func(fx *fixture) {
		away := fx.away("fleet/~away", private("topic:t", 1))
		fx.together("queue:q", bodies(150, 0)...)
		fx.together("topic:t", bodies(151, 0)...)
		fx.expectSessions(true, "at three quarters of the totals", away)
		fx.send("topic:t", nil)
		fx.expectSessions(false, "past three quarters of the totals", away)
	})
}

func TestAConnectedSessionThatKeepsUpGoesOnWhileRoomIsShort(t *testing.T) {
	withSessions(t, smallTotals, func(fx *fixture) {
		d := fx.connected("fleet/~d", private("topic:t", 1))
		fx.together("queue:q", bodies(350, 0)...)
		d.expect(fx.together("topic:t", nil, nil)...)
	})
}

func TestAConnectedSessionThatIsFarBehindEndsWhileRoomIsShort(t *testing.T) {
	totals := func(s *Settings) { s.TotalMessages = 4 * farBehind.messages }
	withSessions(t, totals, func(fx *fixture) {
		d := fx.connected("fleet/~d", private("topic:t", 1))
		fx.together("topic:t", bodies(int(farBehind.messages)+1, 0)...)
		fx.expectSessions(true, "while there is room", d)
		fx.together("queue:q", bodies(2*int(farBehind.messages), 0)...)
		fx.send("topic:t", nil)
		fx.expectSessions(false, "while room is short", d)
	})
}

func TestMessagesThatAreBeingDroppedDoNotMakeRoomShort(t *testing.T) {
	withSessions(t, smallTotals, func(fx *fixture) {
		large, small := fx.away("large/~d", private("topic:bulk", 1)), fx.away("small/~d", private("topic:bulk", 1), private("topic:t", 1))
		fx.together("topic:bulk", bodies(150, 0)...)
		fx.send("queue:q", nil)
		fx.whileBlocked(func() {
			fx.Delete(Query{Queue: large.ownQueue(), Done: func(*wire.QueuePage, *wire.Failure) {}})
			fx.sendAs(self, "topic:t", func(*wire.Failure) {})
		})
		fx.expectSessions(true, "after the other has been deleted", small)
	})
}

func dropOldestOf3(s *Settings) {
	s.Sessions.MaxMessages = 3
	s.Sessions.MaxBytes = 1000
	s.Sessions.DropOldest = true
}

func TestDropOldestKeepsTheSessionAndReportsWhatItMissed(t *testing.T) {
	withSessions(t, dropOldestOf3, func(fx *fixture) {
		d := fx.away("fleet/~d", private("topic:t", 1))
		ids := fx.together("topic:t", bodies(5, 0)...)
		fx.restart()
		d.resume()
		if got := d.expect(ids[2:]...); got[0].Missed != 2 || got[1].Missed != 0 {
			t.Errorf("the deliveries report %d and %d missed messages, want 2 and 0", got[0].Missed, got[1].Missed)
		}
		fx.expectCount(fx.metrics.sessionsEnded, "full", 0)
	})
}

func TestDropOldestSparesTheMessagesThatHavePacketIDs(t *testing.T) {
	withSessions(t, dropOldestOf3, func(fx *fixture) {
		d := fx.connected("fleet/~d", private("topic:t", 2))
		held := fx.together("topic:t", withQoS(2), withQoS(1))
		d.disconnect()
		fx.sleep(time.Minute)
		later := fx.together("topic:t", nil, nil)
		d.resume()
		d.expect(append(held, later[1])...)

		fx.send("topic:t", nil) // All others are leased now.
		fx.expectStored(d.ownQueue(), append(held, later[1])...)
	})
}

func TestOneNamesSessionsCannotUseUpTheTotals(t *testing.T) {
	withSessions(t, func(s *Settings) { s.TotalMessages = 4 * farBehind.messages }, func(fx *fixture) {
		for i := range 5 { // Each takes what a connected session may always have, and then leaves.
			to := fmt.Sprint("topic:", i)
			d := fx.connected(fmt.Sprint("greedy/~", i), private(to, 1))
			fx.together(to, bodies(int(farBehind.messages), 0)...)
			d.disconnect()
		}
		fx.send("queue:q", nil)
	})
}

func TestDropOldestKeepsTheBacklogForAMessageThatCanNeverFit(t *testing.T) {
	withSessions(t, dropOldestOf3, func(fx *fixture) {
		d := fx.away("fleet/~d", private("topic:t", 1))
		ids := fx.together("topic:t", nil, nil)
		fx.together("topic:t", bodies(1, 2000)...)
		d.resume()
		if missed := d.expect(ids...)[0].Missed; missed != 1 {
			t.Errorf("the first delivery reports %d missed messages, want 1", missed)
		}
	})
}

func TestANameThatHoldsLittleGivesWayLast(t *testing.T) {
	withSessions(t, func(s *Settings) { s.TotalMessages = 8192 }, func(fx *fixture) {
		little, more := fx.away("little/~d", private("topic:t", 1)), fx.away("more/~d", private("topic:t", 1), private("topic:more", 1))
		fx.together("topic:more", bodies(9, 0)...)
		fx.together("queue:q", bodies(6144, 0)...)
		fx.send("topic:t", nil)
		fx.expectSessions(true, "past three quarters of the totals", little)
		fx.expectSessions(false, "past three quarters of the totals", more)
		fx.together("queue:q", bodies(1024, 0)...)
		fx.send("topic:t", nil)
		fx.expectSessions(false, "past seven eighths of the totals", little)
	})
}

func TestAPurgeLeavesTheDeliveriesThatHaveBegun(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.connected("fleet/~d", private("topic:t", 2))
		begun := fx.send("topic:t", withQoS(2))
		d.disconnect()
		fx.together("topic:t", nil, nil)
		if page, failure := fx.ask(fx.Purge, d.ownQueue()); page.GetCount() != 2 || page.GetCursor() != nil {
			t.Errorf("the purge gives %v, %v", page, failure)
		}
		d.resume()
		d.expect(begun)
	})
}
