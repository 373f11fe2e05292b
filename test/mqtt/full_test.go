package mqtt

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

const (
	fullSessions    = `mooring_queue_sessions_ended_total{reason="full"}`
	overflowedCount = `mooring_queue_dropped_total{reason="overflow"}`
)

func smallSessions(s *server.Settings) {
	s.Queues.Sessions.MaxMessages = 3
	s.Queues.Sessions.MaxBytes = 1000
}

func TestAFullSessionEnds(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("one at its limit stays", func(f *specCase) {
			f.leaveSession("door", f.topic, 1)
			f.publish(1, "1", "2", "3")
			f.resumed("door").Expect("1", "2", "3")
		})
		s.both("a client that is away finds none, and others get every message", func(f *specCase) {
			awaitFull, awaitDropped := f.watchMetric(fullSessions), f.watchMetric(overflowedCount)
			f.leaveSession("door", f.topic, 2)
			other := f.b.Subscribe(f.b.Connect(f.name+"-other", nil), "topic:"+f.topic, agent.SubscribeOptions{Durable: "all"})
			f.publish(1, "1", "2")
			f.publish(2, "3", "4")
			f.b.Expect(other, "1", "2", "3", "4")
			awaitFull(1)
			awaitDropped(4)
			c := f.persistent("door")
			f.publish(1, "unsubscribed")
			c.Subscribe(f.topic+"/new", 1)
			f.expectNoMore(c, f.topic+"/new")
		})
		s.both("bytes fill it too", func(f *specCase) {
			awaitFull := f.watchMetric(fullSessions)
			f.leaveSession("door", f.topic, 1)
			f.publish(1, strings.Repeat("x", 600), strings.Repeat("x", 600))
			awaitFull(1)
			f.persistent("door")
		})
		s.both("a client that is connected is closed, and its will is sent", func(f *specCase) {
			watcher := f.publisher()
			watcher.Subscribe(f.topic+"/will", 1)
			for _, login := range []*packets.Connect{mqttrig.Login("door", f.token), mqttrig.Resume("door", f.token)} {
				c := f.connectTo(f.b, login, withWill(f.topic+"/will", 1))
				c.Subscribe(f.topic, 1)
				f.publish(1, "1", "2", "3", "4", "5")
				f.expectEnd(c, 0x97, "full")
				watcher.Expect("gone")
				f.awaitRefusalInWho("full")
			}
			f.persistent("door")
		})
		s.v5("a client that is connected is closed, and a delayed will waits no longer", func(f *specCase) {
			watcher := f.subscriber("watcher", f.topic+"/will", 1)
			f.persistent("door", withDelayedWill(f.topic+"/will", 3600)).Subscribe(f.topic, 1)
			f.publish(1, "1", "2", "3", "4")
			watcher.Expect("gone")
		})
		s.both("a client can fill its own with QoS 2", func(f *specCase) {
			watcher := f.b.Subscribe(f.b.Connect(f.name+"-other", nil), "topic:"+f.topic, agent.SubscribeOptions{})
			c := f.persistent("door")
			c.Subscribe(f.topic, 2)
			c.PublishText(f.topic, 2, "1", "2", "3")
			c.Send(&packets.Publish{Topic: f.topic, QoS: 2, PacketID: 9, Payload: []byte("4")})
			f.expectEnd(c, 0x97, "full")
			f.persistent("door").Publish(&packets.Publish{Topic: f.topic, QoS: 2, PacketID: 9, Payload: []byte("5")})
			f.b.Expect(watcher, "1", "2", "3", "4", "5")
		})
		s.both("a full shared queue ends all its members' sessions", func(f *specCase) {
			awaitFull := f.watchMetric(fullSessions)
			f.leaveSession("away", f.group(), 1)
			present := f.subscriber("present", f.group(), 1)
			f.publish(1, "1", "2", "3", "4", "5")
			f.expectEnd(present, 0x97, "full")
			awaitFull(2)
			f.persistent("away")
		})
		s.both("retained messages must fit, unless they come with QoS 0", func(f *specCase) {
			payloads := numberedPayloads(4)
			for _, payload := range payloads {
				f.retain(f.topic+"/"+payload, 1, payload)
			}
			f.expectInAnyOrder(f.subscriber("low", f.topic+"/+", 0), payloads...)
			c := f.clean("high")
			c.Send(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: f.topic + "/+", QoS: 1}}})
			f.expectEnd(c, 0x97, "full")
		})
	}, smallSessions)
}

func TestAFullSessionCanDropItsOldest(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		expectMissed := func(f *specCase, m *packets.Publish, pairs ...string) {
			f.Helper()
			if f.isV5() {
				f.expectProperties(m, &packets.Properties{User: userProperties(pairs...)})
			}
		}
		for kind, prefix := range map[string]string{"its own": "", "a shared one": "$share/workers/"} {
			s.both("the next message from "+kind+" says how many", func(f *specCase) {
				awaitFull, awaitDropped := f.watchMetric(fullSessions), f.watchMetric(overflowedCount)
				f.leaveSession("door", prefix+f.topic, 1)
				f.publish(1, "1", "2", "3", "4", "5")
				awaitDropped(2)
				c := f.resumed("door")
				expectMissed(f, c.Expect("3"), "mooring.missed", "2")
				expectMissed(f, c.Expect("4", "5"))
				awaitFull(0)
			})
		}
		s.v5("a delivery that has begun stays", func(f *specCase) {
			awaitDropped := f.watchMetric(overflowedCount)
			c := f.persistent("door", withReceiveMaximum(1))
			c.Subscribe(f.topic, 2)
			f.publish(2, "1")
			c.Receive()
			c.Disconnect()
			f.publish(2, "2", "3", "4")
			awaitDropped(1)
			c = f.resumed("door")
			c.Expect("1")
			expectMissed(f, c.Expect("3"), "mooring.missed", "1")
		})
	}, smallSessions, func(s *server.Settings) { s.Queues.Sessions.DropOldest = true })
}

// A cluster's partitions learn each other's totals only in time, so these cases have one gateway.
func TestSessionsWhileRoomIsShort(t *testing.T) {
	t.Parallel()
	run := func(name string, test func(f *specCase)) {
		d := testbed.Start(t, plainMQTT, func(s *server.Settings) { s.Queues.TotalMessages = 40 })
		(&specSuite{t: t, site: site{a: d, b: d}}).v5(name, test)
	}
	run("one token name's sessions end once they hold half, and another's stay", func(f *specCase) {
		other := withPassword(f.a.Token(testbed.Shared(f.name + "-other")))
		f.leaveSession("door", f.topic+"/other", 1, other)
		f.leaveSession("door", f.topic, 1)
		f.publish(1, numberedPayloads(21)...)
		f.publisher().PublishText(f.topic+"/other", 1, "kept")
		f.publish(1, numberedPayloads(30)...)
		f.a.AwaitMetric(fullSessions, 1)
		f.persistent("door")
		f.resumed("door", other).Expect("kept")
	})
	run("at three quarters of the total, one that is away ends and one that is connected stays", func(f *specCase) {
		f.leaveSession("away", f.topic, 1)
		f.publish(1, numberedPayloads(15)...)
		present := f.subscriber("present", f.topic, 1)
		f.a.SendText(f.admin(), "queue:backlog", numberedPayloads(20)...)
		f.publish(1, "1", "2")
		present.Expect("1", "2")
		f.a.AwaitMetric(fullSessions, 1)
		f.persistent("away")
	})
}

func TestTheLimitsOnSessions(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("they do not count as queues", func(f *specCase) {
			for _, id := range []string{"first", "second"} {
				f.leaveSession(id, "$share/"+id+"/"+f.topic, 1)
			}
			f.a.SendText(f.admin(), "queue:only", "fits")
		})
		s.both("a token name at its quota gets no further stored one", func(f *specCase) {
			awaitQuota := f.watchMetric(`mooring_queue_quota_reached_total{quota="sessions"}`)
			f.persistent("first")
			f.persistent("second")
			f.expectConnectRefused(mqttrig.Resume("third", f.token), f.byVersion(3, 0x97), "queues.quota.sessions")
			c := f.subscriber("third", f.topic, 0)
			f.expectSubscribeRefused(c, f.topic, 0x97, "queues.quota.sessions")
			awaitQuota(2)
			f.publish(1, "still subscribed")
			f.expectFlags(c.Expect("still subscribed"), 0, false)

			f.resumed("first")
			f.clean("second")
			c.Subscribe(f.topic, 1)
			f.expectNoMore(c, f.topic)
		})
		s.both("nor a further subscription", func(f *specCase) {
			awaitQuota := f.watchMetric(`mooring_queue_quota_reached_total{quota="session_subscriptions"}`)
			f.leaveSession("first", f.topic, 1)
			c := f.persistent("second")
			c.Subscribe(f.topic+"/a", 0)
			c.Subscribe(f.topic+"/b", 1)
			f.expectSubscribeRefused(c, f.topic+"/c", 0x97, "queues.quota.session-subscriptions")
			awaitQuota(1)
			c.Subscribe(f.topic+"/a", 1)
			f.publisher().PublishText(f.topic+"/c", 0, "refused")
			f.expectNoMore(c, f.topic+"/a")
			c.Unsubscribe(f.topic + "/b")
			c.Subscribe(f.topic+"/c", 1)
		})
	}, func(s *server.Settings) {
		s.Queues.MaxQueues = 2 // One is for the dead letters.
		s.Queues.Quota.Sessions = 2
		s.Queues.Quota.SessionSubscriptions = 3
	})
}

func TestTheLimitOnAllSessions(t *testing.T) {
	t.Parallel()
	d := testbed.Start(t, plainMQTT, func(s *server.Settings) { s.Queues.Sessions.Max = 1 })
	connect(t, d, mqttrig.V5, mqttrig.Resume("door", d.Token(testbed.Shared("first"))))
	err := dial(t, d, mqttrig.V5).TryConnect(mqttrig.Resume("door", d.Token(testbed.Shared("second"))))
	d.ExpectErrorText(err, "0x97: 1 sessions are stored")
}

func TestAClientThatStopsReadingIsClosed(t *testing.T) {
	t.Parallel()
	d := testbed.Start(t, plainMQTT, func(s *server.Settings) { s.MQTT.Stall = 100 * time.Millisecond })
	token := d.Token(testbed.Shared("fleet"))
	connect(t, d, mqttrig.V5, mqttrig.Login("stalled", token)).Subscribe("news", 0)
	publisher := connect(t, d, mqttrig.V5, mqttrig.Login("publisher", token))
	rig.Eventually(t, "it is closed as slow", func() bool {
		publisher.PublishText("news", 0, strings.Repeat("x", 512<<10))
		return d.Metric(`mooring_gateway_links_closed_total{reason="slow"}`) == 1
	})
}

func TestASlowSubscriberLosesMessagesWithQoS0AndHoldsUpNobody(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.v311("they are counted", func(f *specCase) {
			slow := f.subscriber("slow", f.topic, 0)
			payload := strings.Repeat("x", 32<<10)
			rig.Eventually(f, "some are dropped", func() bool {
				f.publish(0, slices.Repeat([]string{payload}, 32)...)
				f.publisher().Ping()
				return f.metric(`mooring_gateway_dropped_total{reason="slow"}`) > 0
			})
			for last := ""; last != "caught up"; last = string(slow.Receive().Payload) {
				f.publish(0, "caught up")
			}
		})
	}, func(s *server.Settings) { s.Gateway.LinkBacklog = 2 << 20 })
}
