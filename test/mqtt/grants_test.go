package mqtt

import (
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestGrants(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		// limit gives the case a token that may send to the topics under "out", and read those under the given levels.
		limit := func(f *specCase, readable ...string) {
			claims := testbed.Shared(f.name)
			claims.Send = []string{"topic:" + f.topic + "/out/*"}
			for _, level := range readable {
				claims.Receive = append(claims.Receive, "topic:"+f.topic+"/"+level+"/*")
			}
			f.token = f.a.Token(claims)
		}
		s.both("a message outside them is refused, and reaches nobody", func(f *specCase) {
			limit(f, "in")
			f.publisher().Subscribe(f.topic+"/#", 2)
			for qos := range byte(3) {
				for _, m := range []packets.Publish{{Topic: f.topic}, {Topic: f.topic, Retain: true}, {Topic: "$mooring/to/queue:jobs"}} {
					m.QoS, m.Payload = qos, []byte("forbidden")
					f.expectPublishRefused(f.connectTo(f.b, mqttrig.Resume("door", f.token)), m, 0x87, "may not send")
				}
				f.resumed("door").PublishText(f.topic+"/out/x", qos, "allowed")
				f.publisher().Expect("allowed")
			}
			f.a.ExpectStored(f.admin(), "topic:"+f.topic)
		})
		s.v311("who has the cause of a refusal", func(f *specCase) {
			f.token = f.a.Token(&wire.Claims{Name: f.name, Send: []string{"topic:other"}, Receive: []string{"topic:other"}})
			c := f.clean("door")
			f.expectSubscribeRefused(c, f.topic, 0x87, "")
			f.awaitRefusalInWho("--receive")
			f.expectPublishRefused(c, packets.Publish{Topic: f.topic, QoS: 1}, 0x87, "")
			f.awaitRefusalInWho("--send")
		})
		s.v5("a refusal leaves the connection and the packet id usable", func(f *specCase) {
			limit(f, "out")
			for _, c := range []*mqttrig.Client{f.clean("clean"), f.persistent("persistent")} {
				c.Subscribe(f.topic+"/out/x", 2)
				for qos := byte(1); qos <= 2; qos++ {
					if code := rig.Must(c.TryPublish(&packets.Publish{Topic: f.topic, QoS: qos, PacketID: 7})); code != 0x87 {
						f.Errorf("the code is 0x%02x", code)
					}
					c.Publish(&packets.Publish{Topic: f.topic + "/out/x", QoS: qos, PacketID: 7, Payload: []byte("allowed")})
					c.Expect("allowed")
				}
			}
		})
		s.both("a subscription outside them is refused", func(f *specCase) {
			limit(f, "in")
			c := f.clean("door")
			for _, filter := range []string{f.topic, f.topic + "/out/+", f.group(), "presence"} {
				f.expectSubscribeRefused(c, filter, 0x87, "--receive")
			}
		})
		s.both("a wider filter gets only what they allow", func(f *specCase) {
			limit(f, "in")
			for qos := range byte(2) {
				f.retain(fmt.Sprint(f.topic, "/secret/", qos), qos, "forbidden")
			}
			for _, filter := range []string{f.topic + "/#", f.group() + "/#"} {
				c := f.subscriber("door", filter, 1)
				for qos := range byte(2) {
					f.publisher().PublishText(f.topic+"/secret/x", qos, "forbidden")
				}
				f.expectNoMore(c, f.topic+"/in/x")
			}
		})
		s.v5("a response topic must be within them", func(f *specCase) {
			limit(f, "in")
			for qos := range byte(3) {
				m := packets.Publish{Topic: f.topic + "/out/x", QoS: qos}
				c := f.clean("door")
				for _, allowed := range []string{"/in/x", "/out/y"} {
					m.Properties = &packets.Properties{ResponseTopic: f.topic + allowed}
					c.Publish(&m)
				}
				c.Ping()
				m.Properties = &packets.Properties{ResponseTopic: f.topic + "/secret"}
				f.expectPublishRefused(c, m, 0x87, "reply")
			}
		})
		s.both("a session ends if a new token does not allow one of its subscriptions", func(f *specCase) {
			limit(f, "a", "b")
			f.leaveSession("door", f.topic+"/b/+", 1)
			f.publisher().PublishText(f.topic+"/b/x", 1, "forbidden")
			limit(f, "a")
			c := f.persistent("door")
			c.Subscribe(f.topic+"/a/+", 1)
			f.expectNoMore(c, f.topic+"/a/x")
		})
		s.both("a resumed session follows the grants of the new token", func(f *specCase) {
			limit(f, "a", "b")
			c := f.persistent("door")
			c.Subscribe(f.topic+"/#", 1)
			f.publisher().PublishText(f.topic+"/b/x", 1, "unacknowledged")
			c.Receive()
			c.Disconnect()
			f.publisher().PublishText(f.topic+"/b/x", 1, "stored")
			limit(f, "a", "c")
			c = f.resumed("door")
			f.publisher().PublishText(f.topic+"/b/x", 1, "later")
			f.expectNoMore(c, f.topic+"/c/x")
		})
		s.both("only an admin can look into a session, and nobody can send to it or consume it", func(f *specCase) {
			f.leaveSession("door", f.topic, 1)
			f.publish(1, "held")
			stranger := f.a.Connect(f.name+"-other", nil)
			for m, err := range stranger.Browse(f.a.Ctx, f.sessionQueue("door"), "") {
				if err == nil {
					f.Errorf("another name has browsed %q", m.Body)
				}
			}
			for _, a := range []*agent.Agent{stranger, f.admin(), f.a.ConnectToken(f.token)} {
				if _, err := a.Subscribe(f.a.Ctx, f.sessionQueue("door"), agent.SubscribeOptions{}); err == nil {
					f.Errorf("%s consumes the session", a.Name())
				}
				if f.a.TrySend(a, f.sessionQueue("door"), agent.Text("forged")) == nil {
					f.Errorf("%s has sent to the session", a.Name())
				}
			}
			c := f.resumed("door")
			c.Expect("held")
			f.expectNoMore(c, f.topic)
		})
	})
}

func TestARefusalAlsoFailsTheLaterMessagesOnTheirWay(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		for cause, refused := range map[string]packets.Publish{
			"the queues refuse it": {Retain: true, Payload: make([]byte, 500)},
		} {
			s.both(cause, func(f *specCase) {
				watcher := f.subscriber("watcher", f.topic, 2)
				for qos := byte(1); qos <= 2; qos++ {
					for _, c := range []*mqttrig.Client{f.clean("clean"), f.persistent(fmt.Sprint("persistent", qos))} {
						refused.Topic, refused.QoS, refused.PacketID = f.topic, qos, 1
						c.Send(&refused, &packets.Publish{Topic: f.topic, QoS: qos, PacketID: 2, Payload: []byte("out of order")})
						if !f.isV5() {
							c.AwaitEnd()
							continue
						}
						rig.Must(c.TryRead())
						rig.Must(c.TryRead())
						c.PublishText(f.topic, qos, "sent again")
						watcher.Expect("sent again")
					}
				}
				f.expectNoMore(watcher, f.topic)
			})
		}
	}, func(s *server.Settings) {
		s.Gateway.MaxBody = 1000
		s.Queues.Quota.RetainedBytes = 100
		s.Queues.MaxRetainedBytes = 100
	})
}
