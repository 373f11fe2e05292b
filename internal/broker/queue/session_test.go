package queue

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

func TestASessionKeepsItsSubscriptionsAndMessagesAcrossARestart(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		subs := []*storepb.SessionSubscription{private("topic:t/*", 1), {To: "topic:t/1", Qos: 2, NoLocal: true, Identifier: 7}, private("topic:live", 0)}
		d := fx.away("fleet/~d", subs...)
		before := fx.send("topic:t/1", nil)
		fx.restart()
		after := fx.send("topic:t/2", nil)
		fx.send("topic:live", nil)
		fx.send("topic:t/1", withQoS(0))

		answer := d.connect(true)
		if want := (&storepb.SessionAnswer{Stored: true, Resumed: true, Subscriptions: subs}); !proto.Equal(answer, want) {
			t.Errorf("the answer is %v, want %v", answer, want)
		}
		d.expect(before, after)
	})
}

func TestACleanStartDiscardsTheSessionUncounted(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d", private("topic:t", 1))
		fx.send("topic:t", nil)
		if answer := d.connect(false); answer.Resumed || len(answer.Subscriptions) > 0 {
			t.Errorf("the answer is %v", answer)
		}
		fx.send("topic:t", nil)
		d.expect()
		for _, reason := range []string{"full", "expired", "deleted"} {
			fx.expectCount(fx.metrics.sessionsEnded, reason, 0)
		}
	})
}

func TestARepeatedOpenChangesNothing(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.newDevice("fleet/~d")
		for _, resume := range []bool{true, false} { // Neither finds a session to resume.
			d.connect(resume)
			d.subscribe(private("topic:t", 1))
			fx.restart()
			answer := d.change(d.opening(storepb.SessionChange_KIND_OPEN, resume))
			if answer.Resumed || len(answer.Subscriptions) != 1 {
				t.Errorf("with resume %v, the second answer is %v", resume, answer)
			}
		}
	})
}

func TestARepeatedCreateChangesNothing(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.newDevice("fleet/~d")
		d.expiry = 0
		d.resume()
		d.create(private("topic:t", 1))
		id := fx.send("topic:t", nil)
		d.create(private("topic:t", 1))
		fx.expectStored(d.ownQueue(), id)
	})
}

func TestASessionExpiresOnTime(t *testing.T) {
	for what, expiry := range map[string]time.Duration{"within the grace period": time.Second, "after it": time.Hour} {
		t.Run(what, func(t *testing.T) {
			withSessions(t, nil, func(fx *fixture) {
				d := fx.connected("fleet/~d", private("topic:t", 1))
				d.expiry = expiry // DISCONNECT can change it.
				d.disconnect()
				fx.send("topic:t", nil)
				d.expectEndAfter(expiry)
				fx.expectCount(fx.metrics.sessionsEnded, "expired", 1)
				fx.expectCount(fx.metrics.dropped, "expired", 1)
			})
		})
	}
}

func TestTheExpiryStartsAgainWithEachConnection(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d")
		fx.sleep(d.expiry - time.Second)
		d.resume()
		fx.sleep(2 * d.expiry)
		d.disconnect()
		d.expectEndAfter(d.expiry)
	})
}

func TestARestartDoesNotProlongTheExpiry(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d")
		fx.sleep(20 * time.Minute)
		fx.stop()
		time.Sleep(20 * time.Minute)
		fx.open()
		d.expectEndAfter(d.expiry - 40*time.Minute)
	})
}

func TestASessionThatExpiredWhileTheGatewayWasDownGetsTheGracePeriod(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d")
		fx.stop()
		time.Sleep(2 * d.expiry)
		fx.open()
		d.expectEndAfter(fx.settings.Grace)
	})
}

func TestTheExpiryCountsFromAnUnannouncedEndOfTheConnection(t *testing.T) {
	for what, cut := range map[string]func(*device){
		"its gateway dies":    (*device).loseGateway,
		"the Engine restarts": func(d *device) { d.fx.restart() },
	} {
		t.Run(what, func(t *testing.T) {
			withSessions(t, nil, func(fx *fixture) {
				d := fx.connected("fleet/~d")
				fx.sleep(10 * time.Minute)
				cut(d)
				fx.sleep(time.Minute)
				fx.restart()
				d.expectEndAfter(d.expiry - time.Minute)
			})
		})
	}
}

func TestASessionWithoutExpiryIsStoredOnlyOnceItIsCreated(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.newDevice("fleet/~d")
		d.expiry = 0
		d.resume()
		fx.expectSessions(false, "after it has opened", d)
		d.create(private("topic:t", 1))
		d.expect(fx.send("topic:t", nil))
		d.disconnect()
		fx.expectSessions(false, "after it has left", d)
	})
}

// Its connection may outlast a partition's owner, and then joins the next one.
func TestASessionWithoutExpiryOutlastsARestartOnlyForItsOwnConnection(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		rejoins, reconnects, gone := fx.newDevice("fleet/~rejoins"), fx.newDevice("fleet/~reconnects"), fx.newDevice("fleet/~gone")
		for _, d := range []*device{rejoins, reconnects, gone} {
			d.expiry = 0
			d.resume()
			d.create(private("topic:t", 1))
		}
		fx.restart()
		id := fx.send("topic:t", nil)
		rejoins.join(true)
		rejoins.consume(rejoins.ownQueue())
		if reconnects.resume() {
			t.Error("a new connection has resumed it")
		}
		gone.expectEndAfter(fx.settings.Grace)
		rejoins.expect(id)
		fx.expectSessions(true, "after the grace period", rejoins)
	})
}

func TestANewClientIDOfAPlainTokenLeavesTheOtherSessionStored(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("door/~old", private("topic:t", 1))
		id := fx.send("topic:t", nil)
		fx.restart()
		fx.Join(ClientOptions{Client: "door/~new", Sole: true, Sink: func([]byte) {}})
		fx.Leave("door/~new", true)
		d.resume()
		d.expect(id)
	})
}

func TestNewGrantsNarrowWhatASessionStores(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d", private("topic:t/*", 1))
		fx.send("topic:t/secret", nil)
		d.grants = []string{"topic:t/open"}
		d.resume()
		d.expect()
		d.disconnect()
		fx.restart()
		fx.send("topic:t/secret", nil)
		fx.expectStored(d.ownQueue(), fx.send("topic:t/open", nil))
	})
}

func TestOnlyItsSessionsConsumeAQueue(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		jobs := shared("topic:jobs", 1)
		d := fx.away("fleet/~d", jobs)
		sibling, stranger := fx.connected("fleet/~sibling"), fx.connected("other/~d", jobs)
		for _, dest := range []string{d.ownQueue(), d.queueOf(jobs)} {
			if sibling.tryConsume(dest, 1) == nil {
				t.Errorf("another session of the same name consumes %s", dest)
			}
			if failure := stranger.tryConsume(dest, 1); failure.GetCode() != wire.Code_CODE_FORBIDDEN {
				t.Errorf("another name that consumes %s gets %v", dest, failure)
			}
		}
	})
}

func TestAnOperatorEndsASessionByDeletingItsQueue(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		connected, away := fx.connected("fleet/~connected", private("topic:t", 1)), fx.away("fleet/~away", private("topic:t", 1))
		fx.together("topic:t", nil, nil)
		for _, d := range []*device{connected, away} {
			if page, failure := fx.ask(fx.Delete, d.ownQueue()); failure != nil || page.Count != 2 {
				t.Errorf("for %s, Delete gives %v and %v", d.name, page, failure)
			}
		}
		fx.expectCount(fx.metrics.sessionsEnded, "deleted", 2)
		if connected.ended == nil || away.resume() {
			t.Error("a client has not learned that its session has ended")
		}
	})
}

func TestAConnectionLearnsOfAnEndBeforeItsFirstConsumer(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d")
		d.join(true)
		d.change(d.opening(storepb.SessionChange_KIND_OPEN, true))
		_, _ = fx.ask(fx.Delete, d.ownQueue())
		_, subscribeFailure := d.tryChange(subscribing(private("topic:t", 1)))
		for _, failure := range []*wire.Failure{d.tryConsume(d.ownQueue(), 1), subscribeFailure, fx.tryBatch(d.exactlyOnce(1, "topic:t"))} {
			if failure != ErrSessionEnded {
				t.Errorf("a call gives %v", failure)
			}
		}
	})
}

func TestSessionsHaveALimitAndAQuotaOfTheirOwn(t *testing.T) {
	limits := func(s *Settings) {
		s.Sessions.Max = 3
		s.Quota.Sessions = 2
		s.MaxQueues = 1
		s.Quota.Subscriptions = 1
	}
	withSessions(t, limits, func(fx *fixture) {
		expectRefusal := func(instance string) {
			t.Helper()
			d := fx.newDevice(instance)
			d.join(true)
			if answer, failure := d.tryChange(d.opening(storepb.SessionChange_KIND_OPEN, true)); failure.GetCode() != wire.Code_CODE_QUEUE_FULL || answer.Stored {
				t.Errorf("%s gets %v and %v", instance, answer, failure)
			}
			d.loseGateway()
		}
		first := fx.away("fleet/~1", private("topic:t", 1))
		fx.away("fleet/~2", private("topic:t", 1))
		fx.restart()
		expectRefusal("fleet/~3")
		fx.expectCount(fx.metrics.quotas, "sessions", 1)
		fx.away("other/~1")
		expectRefusal("other/~2")

		first.connect(false) // It takes the place of its own session.
		fx.send("queue:q", nil)
	})
}

func TestSubscriptionsPastTheQuotaAreRefusedTogether(t *testing.T) {
	withSessions(t, func(s *Settings) { s.Quota.SessionSubscriptions = 3 }, func(fx *fixture) {
		other := fx.connected("fleet/~other", private("topic:a", 1))
		d := fx.connected("fleet/~d", private("topic:a", 1))
		two := subscribing(private("topic:b", 1), private("topic:c", 1))
		if _, failure := d.tryChange(two); failure.GetCode() != wire.Code_CODE_QUEUE_FULL {
			t.Errorf("subscribing past the quota gives %v", failure)
		}
		fx.expectCount(fx.metrics.quotas, "session_subscriptions", 1)
		fx.send("topic:b", nil)
		d.expect()

		other.unsubscribe(private("topic:a", 1))
		d.change(two)
		d.change(two) // To replace a subscription needs no room.
		d.expect(fx.send("topic:b", nil))
	})
}

func TestRetainedValuesAreCopiedIntoASessionUnlessTheyHaveQoS0(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		retain := func(to string, qos int) string {
			content := withQoS(qos)
			content.Retain = true
			content.Body = []byte("value")
			return fx.send(to, content)
		}
		retain("topic:t/0", 0)
		ids := []string{retain("topic:t/1", 1), retain("topic:t/2", 2)}
		d := fx.connected("fleet/~d", private("topic:t/*", 2))
		topics := fx.queues[d.ownQueue()].binding.topics
		fx.ReadRetained(RetainedQuery{Client: d.name, Topics: topics, CopyTo: d.ownQueue(), Done: func(*wire.QueuePage, uint64, *wire.Failure) {}})
		synctest.Wait()
		if slices.ContainsFunc(d.expect(ids...), func(m *wire.Envelope) bool { return !m.Retained }) {
			t.Error("a copy is not marked as retained")
		}
	})
}

func TestAnEndedSessionLeavesNothingBehind(t *testing.T) {
	const limit = 10
	for what, end := range map[string]func(*fixture, *device){
		"expiry": func(fx *fixture, d *device) {
			d.disconnect()
			fx.sleep(d.expiry)
		},
		"expiry after a restart": func(fx *fixture, d *device) {
			fx.restart()
			fx.sleep(d.expiry)
		},
		"a goodbye without expiry": func(_ *fixture, d *device) {
			d.expiry = 0
			d.disconnect()
		},
		"a clean start": func(_ *fixture, d *device) {
			d.disconnect()
			d.expiry = 0
			d.connect(false)
			d.disconnect()
		},
		"an operator": func(fx *fixture, d *device) {
			d.disconnect()
			_, _ = fx.ask(fx.Delete, d.ownQueue())
		},
		"overflow": func(fx *fixture, d *device) {
			fx.together("topic:t/1", bodies(limit, 1)...)
			d.disconnect()
		},
	} {
		t.Run(what, func(t *testing.T) {
			withSessions(t, func(s *Settings) { s.Sessions.MaxMessages = limit }, func(fx *fixture) {
				d := fx.newDevice("fleet/~d")
				d.will = fx.newMessage("topic:wills", &wire.Content{Delay: 1000})
				d.resume()
				d.subscribe(private("topic:t/*", 2), shared("topic:t/*", 1))
				fx.send("topic:t/1", &wire.Content{Body: make([]byte, 2*minSharedSaving)})
				fx.send("topic:t/1", &wire.Content{Delay: 1 << 30})
				fx.send(d.name, nil) // This gives it a mailbox.
				if failure := fx.tryBatch(d.exactlyOnce(7, "topic:t/1")); failure != nil {
					t.Fatal(failure)
				}
				_, _ = fx.ask(fx.Purge, "topic:t/1") // The topic has its own copy of the delayed message.

				end(fx, d)
				fx.expectNothingLeft()
				fx.expectStored(name.DeadLetters)
				if bound := fx.topics.Match("topic:t/1"); len(bound) > 0 {
					t.Errorf("%s still takes the topic", bound[0].name)
				}
			})
		})
	}
}

func TestNoMessageCreatesATemporaryQueueForASession(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d")
		fx.restart()
		if failure := fx.enqueue("queue:"+d.name+"/1", 1, 0, nil); failure.GetCode() != wire.Code_CODE_NOBODY {
			t.Errorf("the message gives %v", failure)
		}
	})
}

func TestACleanStartEmptiesTheSessionsMailbox(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d")
		fx.send(d.name, nil)
		d.connect(false)
		d.consume(d.name)
		d.expect()
	})
}
