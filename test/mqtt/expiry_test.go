package mqtt

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/server"
)

const expiredSessions = `mooring_queue_sessions_ended_total{reason="expired"}`

// disconnectWithExpiry says goodbye with a reason code and a new expiry for the session.
func disconnectWithExpiry(c *mqttrig.Client, code byte, seconds uint32) *packets.Disconnect {
	c.Send(&packets.Disconnect{ReasonCode: code, Properties: &packets.Properties{SessionExpiryInterval: &seconds}})
	return c.AwaitEnd()
}

func TestTheLifeOfASession(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("it keeps messages with QoS 1 and 2, and none with QoS 0", func(f *specCase) {
			f.leaveSession("door", f.topic, 2)
			for qos := range byte(3) {
				f.publish(qos, fmt.Sprint("QoS ", qos))
			}
			c := f.resumed("door")
			for qos := byte(1); qos <= 2; qos++ {
				if m := c.Expect(fmt.Sprint("QoS ", qos)); m.QoS != qos || m.Duplicate {
					f.Errorf("the first delivery is %v", m)
				}
			}
			f.expectNoMore(c, f.topic)
		})
		s.both("it keeps a subscription with QoS 0", func(f *specCase) {
			f.leaveSession("door", f.topic, 0)
			f.publish(1, "missed")
			c := f.resumed("door")
			f.publish(1, "present")
			f.expectFlags(c.Expect("present"), 0, false)
		})
		s.both("it forgets what has been acknowledged or unsubscribed", func(f *specCase) {
			c := f.persistent("door")
			c.Subscribe(f.topic, 2)
			c.Subscribe(f.topic+"/old", 2)
			f.publish(1, "one")
			f.publish(2, "two")
			c.Expect("one", "two")
			c.Unsubscribe(f.topic + "/old")
			c.Disconnect()
			f.publisher().PublishText(f.topic+"/old", 1, "unsubscribed")
			f.expectNoMore(f.resumed("door"), f.topic)
		})
		s.both("a clean start ends it", func(f *specCase) {
			f.leaveSession("door", f.topic, 1)
			f.publish(1, "discarded")
			f.clean("door").Disconnect()
			c := f.persistent("door")
			c.Subscribe(f.topic, 1)
			f.expectNoMore(c, f.topic)
		})
		s.v5("a clean start may begin a persistent one", func(f *specCase) {
			f.clean("door", withSessionExpiry(3600)).Disconnect()
			f.resumed("door")
		})
		s.v5("the other version can resume it", func(f *specCase) {
			f.leaveSession("door", f.topic, 1)
			f.publisher().Publish(&packets.Publish{Topic: f.topic, QoS: 1, Payload: []byte("held"), Properties: &packets.Properties{ContentType: "text/plain"}})
			f.version = mqttrig.V311
			f.resumed("door").Expect("held")
		})
		s.v5("resumed without an expiry, it ends with that connection", func(f *specCase) {
			f.leaveSession("door", f.topic, 1)
			f.publish(1, "held")
			c := f.resumed("door", withSessionExpiry(0))
			c.Expect("held")
			c.Disconnect()
			f.persistent("door")
		})
		s.v5("DISCONNECT can end it", func(f *specCase) {
			disconnectWithExpiry(f.persistent("door"), 0, 0)
			f.persistent("door")
		})
		s.v5("DISCONNECT cannot make it persistent", func(f *specCase) {
			end := disconnectWithExpiry(f.subscriber("door", f.topic, 1), 0, 3600)
			f.expectReason(end.ReasonCode, end.Properties, 0x82, "expiry")
			f.persistent("door")
		})
		s.v5("DISCONNECT can lengthen and shorten its expiry", func(f *specCase) {
			awaitExpired := f.watchMetric(expiredSessions)
			disconnectWithExpiry(f.persistent("longer", withSessionExpiry(1)), 0, 3600)
			disconnectWithExpiry(f.persistent("shorter"), 0, 1)
			awaitExpired(1)
			f.persistent("shorter")
			f.resumed("longer")
		})
	})
}

func TestTheLongestSessionExpiry(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.v5("it ends every session that is away, and none that is connected", func(f *specCase) {
			awaitExpired := f.watchMetric(expiredSessions)
			awaitDropped := f.watchMetric(`mooring_queue_dropped_total{reason="expired"}`)
			staying := f.persistent("staying", withSessionExpiry(math.MaxUint32))
			if told := staying.Connack.Properties.SessionExpiryInterval; told == nil || *told != 1 {
				f.Errorf("CONNACK has %v, want the expiry 1", staying.Connack.Properties)
			}
			staying.Subscribe(f.topic, 1)

			lost := f.persistent("cut")
			lost.Subscribe(f.topic, 1)
			f.publish(1, "held")
			f.cut(lost)
			disconnectWithExpiry(f.persistent("asks for more"), 0, 3600)
			connect(f.T, f.b, mqttrig.V311, mqttrig.Resume("3.1.1", f.token)).Disconnect()
			awaitExpired(3)
			awaitDropped(1)
			for _, id := range []string{"cut", "asks for more", "3.1.1"} {
				f.persistent(id)
			}
			staying.Expect("held")
			f.expectNoMore(staying, f.topic)
		})
	}, func(s *server.Settings) { s.MQTT.SessionExpiry = time.Second })
}

// queueWithPrefix returns the name of a listed queue that starts with a prefix, or "".
func (f *specCase) queueWithPrefix(prefix string) string {
	f.Helper()
	for q, err := range f.admin().Queues(f.a.Ctx) {
		rig.Check(f, err)
		if strings.HasPrefix(q.Name, prefix) {
			return q.Name
		}
	}
	return ""
}

func TestClientsWithRandomIDsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	aloneAndClustered(t, func(t *testing.T, both site) {
		s := &specSuite{t: t, site: both}
		s.both("in the metrics, the queues and the fleet", func(f *specCase) {
			for i := range 6 {
				c := f.clean(fmt.Sprint("random-", i), withWill(f.topic, 1))
				for _, filter := range []string{f.topic + "/+", f.topic, "$share/group/" + f.topic, inboxFilter} {
					c.Subscribe(filter, byte(i%2))
				}
				c.Subscribe(f.topic+"/#", byte(i%3))
				c.PublishText(f.topic, 1, "unacknowledged")
				c.Send(&packets.Publish{Topic: f.topic + "/x", QoS: 2, PacketID: 99, Payload: []byte("unreleased")})
				mqttrig.Await[*packets.Pubrec](c)
				f.a.SendText(f.admin(), f.instance(fmt.Sprint("random-", i)), "mail")
				if i < 3 {
					c.Disconnect()
				} else {
					f.cut(c)
				}
			}
			for _, series := range []string{
				"mooring_queue_sessions", "mooring_queue_messages", "mooring_queue_unacknowledged", "mooring_queue_wills", "mooring_queue_patterns",
				"mooring_gateway_patterns", `mooring_mqtt_connections{version="5"}`, `mooring_mqtt_connections{version="3.1.1"}`,
			} {
				rig.Eventually(f, series+" is 0", func() bool { return f.metric(series) == 0 })
			}
			if left := cmp.Or(f.queueWithPrefix("durable:"), f.queueWithPrefix(f.name+"/")); left != "" {
				f.Errorf("%s is left", left)
			}
			rig.Eventually(f, "the fleet has none of them", func() bool {
				for terminal, err := range f.admin().Fleet(f.a.Ctx) {
					rig.Check(f, err)
					if strings.Contains(terminal.Name, "random-") {
						return false
					}
				}
				return true
			})
		})
		if both.a != both.b { // A cluster's store is in NATS.
			return
		}
		both.a.Stop()
		db, err := store.OpenToRead(store.Options{Dir: filepath.Join(both.a.Settings.Data, "store")})
		rig.Check(t, err)
		defer db.Close()
		// The kind s, for deduplication, is swept within minutes. The kind z is history, which is meant to stay, within its own limit.
		for _, kind := range []byte("abcdefghijklmnopqrtuvwxyT") {
			rig.Check(t, db.Scan([]byte{kind}, nil, func(key, _ []byte) bool {
				if bytes.Contains(key, []byte("/~")) {
					t.Errorf("the store has the key %q", key)
				}
				return true
			}))
		}
	})
}
