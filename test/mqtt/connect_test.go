package mqtt

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestConnecting(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("a missing or wrong token is refused and counted", func(f *specCase) {
			awaitRefused := f.watchMetric(`mooring_mqtt_refused_total{packet="connect"}`)
			login := mqttrig.Login("door", "guest")
			f.expectConnectRefused(login, f.byVersion(4, 0x86), "malformed")
			login.PasswordFlag = false
			f.expectConnectRefused(login, f.byVersion(4, 0x86), "needs a password")
			expired := f.a.Token(&wire.Claims{Name: f.name, Expires: 1})
			f.expectConnectRefused(mqttrig.Login("door", expired), f.byVersion(4, 0x86), "expired")
			awaitRefused(3)
			if logs := f.b.Logs.String(); !strings.Contains(logs, "needs a password") {
				f.Errorf("the log lacks the cause:\n%s", logs)
			}
		})
		s.v5("the user name may be left out", func(f *specCase) {
			f.clean("door", func(c *packets.Connect) { c.UsernameFlag = false }).Ping()
		})
		s.v5("enhanced authentication is refused", func(f *specCase) {
			login := mqttrig.Login("door", f.token)
			login.Properties.AuthMethod = "SCRAM-SHA-1"
			f.expectConnectRefused(login, 0x8c, "SCRAM-SHA-1")
		})
		s.v311("other versions are refused", func(f *specCase) {
			for protocol, level := range map[string]byte{"MQIsdp": 3, "MQTT": 6} {
				login := mqttrig.Login("door", f.token)
				login.ProtocolName = protocol
				c := dial(f.T, f.b, level)
				if err := c.TryConnect(login); err == nil || c.Connack == nil || c.Connack.ReasonCode != 1 {
					f.Errorf("%s of level %d gets %v, want the return code 1", protocol, level, err)
				}
			}
		})
		s.both("nothing after a refused CONNECT is acted on", func(f *specCase) {
			watcher := f.subscriber("watcher", f.topic, 1)
			c := dial(f.T, f.a, f.version)
			c.Send(mqttrig.Login("door", "guest"), mqttrig.Login("door", f.token), &packets.Publish{Topic: f.topic, Payload: []byte("refused")})
			c.AwaitEnd()
			f.expectNoMore(watcher, f.topic)
		})
		s.both("a client need not wait for CONNACK", func(f *specCase) {
			c := dial(f.T, f.b, f.version)
			c.Send(
				mqttrig.Resume("door", f.token),
				&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: f.topic, QoS: 1}}},
				&packets.Publish{Topic: f.topic, QoS: 1, PacketID: 2, Payload: []byte("early")},
			)
			if first := rig.Must(c.TryRead()); fmt.Sprintf("%T", first) != "*packets.Connack" {
				f.Fatalf("the first packet is %v", first)
			}
			c.Expect("early")
		})
		s.both("a client may send all its packets and hang up without reading", func(f *specCase) {
			watcher := f.subscriber("watcher", f.topic, 2)
			for qos := range byte(3) {
				login := mqttrig.Login("door", f.token)
				withWill(f.topic, 1)(login)
				c := dial(f.T, f.a, f.version)
				c.Send(login, &packets.Publish{Topic: f.topic, QoS: qos, PacketID: 1, Payload: []byte("reading")}, new(packets.Disconnect))
				f.cut(c)
				watcher.Expect("reading")
			}
			f.expectNoMore(watcher, f.topic)
		})
		s.v5("CONNACK gives the limits and denies no feature", func(f *specCase) {
			p := f.clean("door").Connack.Properties
			if *p.ReceiveMaximum != 1024 || *p.TopicAliasMaximum != 64 || int(*p.MaximumPacketSize) <= f.b.Settings.Gateway.MaxBody {
				f.Errorf("the limits are %v", p)
			}
			if cmp.Or(p.MaximumQOS, p.RetainAvailable, p.WildcardSubAvailable, p.SubIDAvailable, p.SharedSubAvailable) != nil {
				f.Errorf("a feature is denied: %v", p)
			}
			if p.AssignedClientID != "" || p.ServerKeepAlive != nil || p.SessionExpiryInterval != nil || p.ResponseInfo != "" {
				f.Errorf("it overrides what the client has chosen: %v", p)
			}
		})
		s.both("clients without ids do not displace each other", func(f *specCase) {
			first := f.subscriber("", f.topic, 1)
			second := f.subscriber("", f.topic, 1)
			f.publish(1, "to both")
			first.Expect("to both")
			second.Expect("to both")
		})
		s.v5("an assigned id resumes its session", func(f *specCase) {
			c := f.persistent("")
			c.Disconnect()
			f.resumed(c.Connack.Properties.AssignedClientID)
		})
		s.v311("a persistent session needs an id", func(f *specCase) {
			f.expectConnectRefused(mqttrig.Resume("", f.token), 2, "")
			f.awaitRefusalInWho("needs a client id")
		})
		s.both("an id may have any characters, up to 128 bytes", func(f *specCase) {
			ids := []string{"a", "A", "a/b", "a%2Fb", "a/~b", "*", "#", "+", " ", ".", "..", "a:b@c", "tab\t", "0123456789abcdef", strings.Repeat("ü", 64)}
			for _, id := range ids {
				f.leaveSession(id, inboxFilter, 1)
				f.a.SendText(f.admin(), f.instance(id), id)
			}
			for _, id := range ids {
				f.resumed(id).Expect(id)
			}
			f.expectConnectRefused(mqttrig.Login(strings.Repeat("x", 129), f.token), f.byVersion(2, 0x85), "limit 128")
		})
		s.v311("a client that pings outlasts a silent one with a longer keep-alive", func(f *specCase) {
			rig.Long(f)
			f.Parallel()
			pinging := f.clean("pinging", func(c *packets.Connect) { c.KeepAlive = 3 })
			silent := f.clean("silent", func(c *packets.Connect) { c.KeepAlive = 4 })
			var closed atomic.Bool
			go func() {
				_, _ = silent.TryRead()
				closed.Store(true)
			}()
			rig.Eventually(f, "the silent client is closed", func() bool {
				pinging.Ping()
				return closed.Load()
			})
			pinging.Ping()
		})
		s.both("a silent client is closed and its will is sent", func(f *specCase) {
			f.Parallel()
			watcher := f.subscriber("watcher", f.topic, 1)
			c := f.clean("door", withWill(f.topic, 1), func(c *packets.Connect) { c.KeepAlive = 1 })
			f.expectEnd(c, 0x8d, "")
			watcher.Expect("gone")
		})
	})
}

func TestTheLongestKeepAlive(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.v5("it replaces a longer one or none", func(f *specCase) {
			for asked, replaced := range map[uint16]bool{0: true, 600: false, 601: true} {
				told := f.clean("door", func(c *packets.Connect) { c.KeepAlive = asked }).Connack.Properties.ServerKeepAlive
				if (told != nil) != replaced || replaced && *told != 600 {
					f.Errorf("a client that asks for %d is told %v", asked, told)
				}
			}
		})
	}, func(s *server.Settings) { s.MQTT.MaxKeepAlive = 10 * time.Minute })
}

func TestTheLongestKeepAliveIsEnforced(t *testing.T) {
	t.Parallel()
	d := testbed.Start(t, plainMQTT, func(s *server.Settings) { s.MQTT.MaxKeepAlive = time.Second })
	if end := connect(t, d, mqttrig.V5, mqttrig.Login("door", d.Token(testbed.Shared("fleet")))).AwaitEnd(); end == nil || end.ReasonCode != 0x8d {
		t.Errorf("the end is %v, want the code 0x8d", end)
	}
}

func TestTakeover(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("the newer connection gets the session and its unacknowledged messages", func(f *specCase) {
			older := f.persistent("door")
			older.Subscribe(f.topic, 1)
			f.publish(1, "held")
			id := older.Receive().PacketID
			for _, d := range []*testbed.Deployment{f.b, f.a, f.a, f.b} {
				newer := f.connectTo(d, mqttrig.Resume("door", f.token))
				f.expectEnd(older, 0x8e, "")
				if m := newer.Receive(); !newer.Connack.SessionPresent || string(m.Payload) != "held" || !m.Duplicate || m.PacketID != id {
					f.Fatalf("the newer connection gets %v and %v", newer.Connack, m)
				}
				older = newer
			}
			f.expectNoMore(older, f.topic)
		})
		s.both("a clean start discards the older connection's session", func(f *specCase) {
			older := f.persistent("door")
			older.Subscribe(f.topic+"/old", 1)
			f.publisher().PublishText(f.topic+"/old", 1, "held")
			newer := f.connectTo(f.a, mqttrig.Login("door", f.token))
			f.expectEnd(older, 0x8e, "")
			if newer.Connack.SessionPresent {
				f.Error("a clean start has a session present")
			}
			newer.Subscribe(f.topic, 1)
			f.publisher().PublishText(f.topic+"/old", 1, "unsubscribed")
			f.expectNoMore(newer, f.topic)
		})
		s.both("a session that ends with its connection cannot be resumed", func(f *specCase) {
			older := f.subscriber("door", f.topic, 1)
			f.publish(1, "held")
			newer := f.persistent("door")
			f.expectEnd(older, 0x8e, "")
			newer.Subscribe(f.topic, 1)
			f.expectNoMore(newer, f.topic)
		})
		s.both("another token name gets a separate session", func(f *specCase) {
			owner := f.persistent("door")
			owner.Subscribe(f.topic, 1)
			other := withPassword(f.a.Token(testbed.Shared(f.name + "-other")))
			f.persistent("door", other).Disconnect()
			f.clean("door", other).Disconnect()
			f.expectNoMore(owner, f.topic)
			owner.Disconnect()
			f.resumed("door")
		})
		s.both("a token that is not shared has one connection and a session for each id", func(f *specCase) {
			f.token = f.a.Token(&wire.Claims{Name: f.name})
			first := f.persistent("first")
			first.Subscribe(f.topic, 1)
			second := f.connectTo(f.a, mqttrig.Resume("second", f.token))
			f.expectEnd(first, 0x8e, "")
			f.publish(1, "for the first")
			f.resumed("first").Expect("for the first")
			f.expectEnd(second, 0x8e, "")
		})
		s.both("a session outlasts connections that race for it", func(f *specCase) {
			f.leaveSession("door", f.topic, 1)
			f.publish(1, "held")
			for range 5 {
				rivals := []*mqttrig.Client{dial(f.T, f.a, f.version), dial(f.T, f.b, f.version), dial(f.T, f.a, f.version)}
				for _, c := range rivals {
					c.Send(mqttrig.Resume("door", f.token))
				}
				for _, c := range rivals {
					_, _ = c.TryRead() // It is accepted or displaced.
				}
				if m := f.resumed("door").Receive(); string(m.Payload) != "held" {
					f.Fatalf("the last connection gets %v", m)
				}
				for _, c := range rivals {
					c.AwaitEnd()
				}
			}
		})
	})
}
