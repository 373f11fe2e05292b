package mqtt

import (
	"fmt"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// withWill leaves the will "gone".
func withWill(topic string, qos byte) connectChange {
	return func(c *packets.Connect) {
		c.WillFlag = true
		c.WillTopic = topic
		c.WillQOS = qos
		c.WillMessage = []byte("gone")
		c.WillProperties = new(packets.Properties)
	}
}

// withDelayedWill is withWill with QoS 1 and a delay.
func withDelayedWill(topic string, seconds uint32) connectChange {
	return func(c *packets.Connect) {
		withWill(topic, 1)(c)
		c.WillProperties.WillDelayInterval = &seconds
	}
}

// expectNoWill shows that no will has been sent to the case's topic. It has a further client of the same token name
// lose its connection, whose will takes the same way.
func (f *specCase) expectNoWill(watcher *mqttrig.Client) {
	f.Helper()
	f.cut(f.clean("marker", withWill(f.topic, 1), func(c *packets.Connect) { c.WillMessage = []byte("marker") }))
	watcher.Expect("marker")
}

func TestAWillIsSentIfItsClientDoesNotReturnAfterARestart(t *testing.T) {
	t.Parallel()
	d := testbed.Start(t, plainMQTT, func(s *server.Settings) { s.Queues.Grace = 100 * time.Millisecond })
	token := d.Token(testbed.Shared("fleet"))
	watcher := connect(t, d, mqttrig.V5, mqttrig.Resume("watcher", token))
	watcher.Subscribe("state", 1)
	watcher.Disconnect()
	login := mqttrig.Login("door", token)
	withWill("state", 1)(login)
	connect(t, d, mqttrig.V5, login)
	d.Restart()
	connect(t, d, mqttrig.V5, mqttrig.Resume("watcher", token)).Expect("gone")
}

func TestWills(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		watch := func(f *specCase) *mqttrig.Client {
			f.publisher().Subscribe(f.topic, 2)
			return f.publisher()
		}
		s.both("a lost connection sends it once, with its QoS", func(f *specCase) {
			watcher := watch(f)
			for qos := range byte(3) {
				f.cut(f.persistent(fmt.Sprint("door", qos), withWill(f.topic, qos)))
				f.expectFlags(watcher.Expect("gone"), qos, false)
				f.cut(f.resumed(fmt.Sprint("door", qos)))
			}
			f.expectNoWill(watcher)
			f.expectNoMore(f.subscriber("later", f.topic, 1), f.topic)
		})
		s.both("it may be retained", func(f *specCase) {
			watcher := watch(f)
			for qos := range byte(2) {
				f.cut(f.clean("door", withWill(f.topic, qos), func(c *packets.Connect) { c.WillRetain = true }))
				watcher.Expect("gone")
				f.expectFlags(f.subscriber("later", f.topic, 2).Expect("gone"), qos, true)
			}
		})
		s.both("it follows the client's last messages", func(f *specCase) {
			f.publisher().Subscribe(f.topic+"/+", 2)
			for i := range byte(12) { // In a cluster, the topics are in several partitions.
				topic, qos := fmt.Sprint(f.topic, "/", i), i%2
				c := f.persistent(topic, withWill(topic, qos), func(c *packets.Connect) { c.WillRetain = true })
				c.Send(&packets.Publish{Topic: topic, QoS: qos, PacketID: 1, Retain: true, Payload: []byte("online")})
				f.cut(c)
				if first := f.publisher().Receive(); string(first.Payload) != "online" {
					f.Errorf("with QoS %d, the will has overtaken the client's last value", qos)
				}
				f.publisher().Receive()
			}
		})
		s.both("DISCONNECT drops it", func(f *specCase) {
			watcher := watch(f)
			f.clean("clean", withWill(f.topic, 1)).Disconnect()
			f.persistent("persistent", withWill(f.topic, 1)).Disconnect()
			f.expectNoWill(watcher)
		})
		s.v5("DISCONNECT with another code sends it", func(f *specCase) {
			watcher := watch(f)
			for _, code := range []byte{0x04, 0x80} {
				c := f.clean("door", withWill(f.topic, 1))
				c.Send(&packets.Disconnect{ReasonCode: code})
				if end := c.AwaitEnd(); end != nil {
					f.Errorf("the client's DISCONNECT is answered by %v", end)
				}
				watcher.Expect("gone")
			}
		})
		s.both("a protocol error sends it", func(f *specCase) {
			watcher := watch(f)
			f.clean("door", withWill(f.topic, 1)).Send(mqttrig.Login("door", f.token))
			watcher.Expect("gone")
		})
		s.both("a takeover sends one without a delay, before the new connection's messages", func(f *specCase) {
			watcher := watch(f)
			for _, login := range []func(id, token string) *packets.Connect{mqttrig.Resume, mqttrig.Login} {
				for _, d := range []*testbed.Deployment{f.b, f.a} {
					f.connectTo(f.b, login("door", f.token), withWill(f.topic, 1))
					newer := f.connectTo(d, login("door", f.token))
					newer.PublishText(f.topic, 1, "back")
					watcher.Expect("gone", "back")
				}
			}
		})
		s.v5("it is sent after its delay", func(f *specCase) {
			f.Parallel()
			watcher := watch(f)
			f.cut(f.persistent("door", withDelayedWill(f.topic, 1)))
			watcher.Expect("gone")
			f.resumed("door")
		})
		s.v5("resuming calls off a delayed one", func(f *specCase) {
			watcher := watch(f)
			f.cut(f.persistent("door", withDelayedWill(f.topic, 3600)))
			f.resumed("door", withDelayedWill(f.topic, 3600))
			f.connectTo(f.b, mqttrig.Resume("door", f.token)).Disconnect()
			f.clean("door").Disconnect()
			f.expectNoWill(watcher)
		})
		s.v5("a clean start sends a delayed one", func(f *specCase) {
			watcher := watch(f)
			for _, d := range []*testbed.Deployment{f.b, f.a} {
				f.cut(f.persistent("door", withDelayedWill(f.topic, 3600)))
				f.connectTo(d, mqttrig.Login("door", f.token)).Disconnect()
				watcher.Expect("gone")
				f.persistent("door", withDelayedWill(f.topic, 3600))
				f.connectTo(d, mqttrig.Login("door", f.token)).Disconnect()
				watcher.Expect("gone")
			}
		})
		s.v5("it waits no longer than its session lasts", func(f *specCase) {
			f.Parallel()
			watcher := watch(f)
			f.cut(f.clean("no expiry", withDelayedWill(f.topic, 3600)))
			watcher.Expect("gone")
			disconnectWithExpiry(f.persistent("ended", withDelayedWill(f.topic, 3600)), 0x04, 0)
			watcher.Expect("gone")
			f.cut(f.persistent("short", withDelayedWill(f.topic, 3600), withSessionExpiry(1)))
			disconnectWithExpiry(f.persistent("shortened", withDelayedWill(f.topic, 3600)), 0x04, 1)
			watcher.Expect("gone", "gone")
		})
		s.v5("deleting the session sends a delayed one", func(f *specCase) {
			watcher := watch(f)
			f.cut(f.persistent("door", withDelayedWill(f.topic, 3600)))
			f.deleteSession("door")
			watcher.Expect("gone")
		})
		s.v5("a delay of over 24 hours refuses the connection", func(f *specCase) {
			login := mqttrig.Resume("door", f.token)
			withDelayedWill(f.topic, 25*3600)(login)
			withSessionExpiry(48 * 3600)(login)
			f.expectConnectRefused(login, 0x83, "24h")
		})
		s.v5("it keeps its properties", func(f *specCase) {
			watcher := watch(f)
			properties := "\x01\x01" + "\x02\x00\x00\x0e\x10" + "\x03" + rawString("text/plain") + "\x08" + rawString("replies") +
				"\x09" + rawString("\xff") + "\x26" + rawString("k") + rawString("v")
			c := dial(f.T, f.b, f.version) // Paho's encoder leaves these out of a will.
			sendRaw(c, f.rawConnect(0xce, rawString("door")+rawSized(properties)+rawString(f.topic)+rawString("gone")))
			mqttrig.Await[*packets.Connack](c)
			f.cut(c)
			f.expectProperties(watcher.Expect("gone"), &packets.Properties{
				PayloadFormat: new(byte(1)), MessageExpiry: new(uint32(3600)), ContentType: "text/plain", ResponseTopic: "replies",
				CorrelationData: []byte{0xff}, User: []packets.User{{Key: "k", Value: "v"}},
			})
		})
		s.both("one that could not be sent refuses the connection", func(f *specCase) {
			login := mqttrig.Login("door", f.a.Token(&wire.Claims{Name: f.name, Send: []string{"topic:allowed"}}))
			withWill(f.topic, 1)(login)
			f.expectConnectRefused(login, f.byVersion(5, 0x87), "the will")
			for _, topic := range []string{"a*", ""} {
				withWill(topic, 1)(login)
				f.expectConnectRefused(login, f.byVersion(5, 0x90), "the will")
			}
		})
	})
}
