package mqtt

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

const inboxFilter = "$mooring/inbox"

// deleteSession deletes the queue of the session with an id, whose client is away.
func (f *specCase) deleteSession(id string) {
	f.Helper()
	_, err := f.admin().DeleteQueue(f.a.Ctx, f.sessionQueue(id))
	rig.Check(f, err)
}

func TestAClientIsATerminal(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("it is in who and in presence under its name", func(f *specCase) {
			for terminal, token := range map[string]string{f.name + "/~cam%207": f.token, f.name + "-own": f.a.Token(&wire.Claims{Name: f.name + "-own"})} {
				events := f.a.Subscribe(f.admin(), name.Presence, agent.SubscribeOptions{Selector: "terminal = '" + terminal + "'"})
				c := f.clean("cam 7", withPassword(token))
				f.awaitWho(terminal, "is online", func(who *wire.Terminal) bool { return who.Online && who.Link == c.Conn.LocalAddr().String() })
				c.Disconnect()
				for _, online := range []bool{true, false} {
					if m := f.a.Receive(events); m.Properties["online"] != online {
						f.Errorf("the event is %s, want online = %v", m.Body, online)
					}
				}
			}
		})
		s.both("it can subscribe to presence", func(f *specCase) {
			for qos := range byte(2) {
				c, terminal := f.subscriber("watcher", "presence", qos), fmt.Sprint(f.name, "-", qos)
				f.a.Connect(terminal, nil)
				for m := c.Receive(); !bytes.Contains(m.Payload, []byte(`"`+terminal+`"`)); m = c.Receive() {
					c.Acknowledge(m)
				}
			}
		})
		s.both("revocation closes it, drops its will, and keeps its session for a new token", func(f *specCase) {
			f.publisher().Subscribe(f.topic, 1)
			c := f.persistent("door", withWill(f.topic, 1))
			rig.Check(f, f.admin().Revoke(f.a.Ctx, f.name))
			f.expectEnd(c, 0x87, "revoked")
			f.expectConnectRefused(mqttrig.Resume("door", f.token), f.byVersion(4, 0x86), "revoked")
			f.token = f.a.Token(testbed.Shared(f.name))
			f.connectTo(f.b, mqttrig.Resume("door", f.token))
			f.expectNoWill(f.publisher())
		})
		s.both("an operator can disconnect it, which sends its will", func(f *specCase) {
			f.publisher().Subscribe(f.topic, 1)
			c := f.persistent("door", withWill(f.topic, 1))
			body := fmt.Sprintf(`{"name": %q}`, f.instance("door"))
			request := rig.Must(http.NewRequestWithContext(f.a.Ctx, http.MethodPost, "http://"+f.a.Addr["console"]+"/api/disconnect", strings.NewReader(body)))
			request.Close = true
			request.Header.Set("Authorization", "Bearer "+f.a.Token(testbed.Admin("operator")))
			request.Header.Set("Content-Type", "application/json")
			response, err := http.DefaultClient.Do(request)
			rig.Check(f, err)
			response.Body.Close()
			if response.StatusCode != http.StatusOK {
				f.Fatalf("the console answers %s", response.Status)
			}
			f.expectEnd(c, 0x98, "operator")
			f.publisher().Expect("gone")
			f.resumed("door")
		})
		s.both("an operator can list, browse and delete its session", func(f *specCase) {
			awaitDeleted := f.watchMetric(`mooring_queue_sessions_ended_total{reason="deleted"}`)
			f.leaveSession("door", f.topic, 1)
			f.publish(1, "1", "2")
			f.awaitHeld(f.sessionQueue("door"), 2)
			f.a.ExpectStored(f.admin(), f.sessionQueue("door"), "1", "2")
			f.deleteSession("door")
			awaitDeleted(1)
			f.a.ExpectError(f.a.TrySend(f.admin(), f.instance("door"), agent.Text("mail")), agent.ErrNobody)
			f.persistent("door")
		})
		s.both("an operator can purge its session, which stays", func(f *specCase) {
			f.leaveSession("door", f.topic, 1)
			f.publish(1, "purged")
			rig.Must(f.admin().Purge(f.a.Ctx, f.sessionQueue("door")))
			f.expectNoMore(f.resumed("door"), f.topic)
		})
	})
}

func TestReachingAClientByItsName(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("a persistent message has QoS 1 and a notification QoS 0", func(f *specCase) {
			for subscribed := range byte(2) {
				id := fmt.Sprint("door", subscribed)
				c := f.subscriber(id, inboxFilter, subscribed)
				for _, to := range []string{f.instance(id), f.name} {
					f.a.SendText(f.admin(), to, "persistent")
					f.expectFlags(c.Expect("persistent"), subscribed, false)
					rig.Check(f, f.admin().Notify(f.a.Ctx, to, agent.Text("notification")))
					m := c.Expect("notification")
					f.expectFlags(m, 0, false)
					if m.Topic != inboxFilter || f.isV5() && !slices.Equal(m.Properties.User, userProperties("mooring.from", f.admin().Name())) {
						f.Errorf("it was sent %v", m)
					}
					f.awaitHeld(to, 0)
				}
				c.Disconnect()
			}
		})
		s.both("mail waits until the client subscribes, and while it is away", func(f *specCase) {
			c := f.persistent("door")
			f.a.SendText(f.admin(), f.instance("door"), "early")
			c.Subscribe("#", 1)
			f.expectNoMore(c, f.topic)
			c.Subscribe(inboxFilter, 1)
			c.Expect("early")
			c.Disconnect()
			f.a.SendText(f.admin(), f.instance("door"), "away")
			c = f.resumed("door")
			c.Expect("away")
			c.Unsubscribe(inboxFilter)
			f.a.SendText(f.admin(), f.instance("door"), "unsubscribed")
			f.a.ExpectStored(f.admin(), f.instance("door"), "unsubscribed")
		})
		s.both("a sole and a shared token of one name have separate sessions", func(f *specCase) {
			sole := f.connectTo(f.b, mqttrig.Resume("door", f.a.Token(&wire.Claims{Name: f.name})))
			clients := []*mqttrig.Client{sole, f.persistent("door"), f.persistent("@door")}
			for _, c := range clients {
				c.Subscribe(f.topic, 1)
			}
			f.publish(1, "to all")
			for _, c := range clients {
				c.Receive()
			}
			for _, id := range []string{"@door", "door", "%40door"} {
				f.awaitHeld("durable:"+f.name+"/~"+id, 1)
			}
		})
		s.both("the mailbox ends with the session", func(f *specCase) {
			f.leaveSession("door", inboxFilter, 1)
			f.a.SendText(f.admin(), f.instance("door"), "discarded")
			c := f.subscriber("door", inboxFilter, 1)
			f.a.SendText(f.admin(), f.instance("door"), "marker")
			c.Expect("marker")
		})
		s.both("under a token of its own, unacknowledged mail follows the name to another id", func(f *specCase) {
			f.token = f.a.Token(&wire.Claims{Name: f.name})
			first := f.persistent("first")
			first.Subscribe(inboxFilter, 1)
			f.a.SendText(f.admin(), f.name, "mail")
			first.Receive()
			f.subscriber("second", inboxFilter, 1).Expect("mail")
		})
		s.v5("what the client publishes to the response topic is the reply", func(f *specCase) {
			c := f.persistent("door")
			c.Subscribe(inboxFilter, 1)
			for qos := range byte(3) {
				wait := f.a.StartRequest(f.admin(), f.instance("door"), &agent.Message{Body: []byte("question"), CorrelationID: "c-1"})
				request := c.Expect("question")
				f.expectFlags(request, 0, false)
				properties := &packets.Properties{CorrelationData: request.Properties.CorrelationData, User: userProperties("k", "v")}
				for _, payload := range []string{"answer", "a second one is ignored"} {
					c.Publish(&packets.Publish{Topic: request.Properties.ResponseTopic, QoS: qos, Payload: []byte(payload), Properties: properties})
				}
				if m := rig.Must(wait()); m.Text() != "answer" || m.From != f.instance("door") || m.CorrelationID != "c-1" || m.Properties["k"] != "v" {
					f.Errorf("the reply is %+v", m)
				}
			}
		})
		s.v5("the client can fail a request, and no other can answer it", func(f *specCase) {
			c := f.subscriber("door", inboxFilter, 0)
			wait := f.a.StartRequest(f.admin(), f.name, agent.Text("question"))
			topic := c.Expect("question").Properties.ResponseTopic
			f.clean("other").PublishText(topic, 1, "forged")
			c.Publish(&packets.Publish{Topic: topic, Payload: []byte("jammed"), Properties: &packets.Properties{User: userProperties("mooring.error", "")}})
			_, err := wait()
			f.a.ExpectError(err, agent.ErrHandler)
			f.a.ExpectErrorText(err, "jammed")
		})
		s.v5("a reply needs no grant", func(f *specCase) {
			f.token = f.a.Token(&wire.Claims{Name: f.name, Send: []string{"topic:other"}, Receive: []string{"topic:other"}})
			c := f.subscriber("door", inboxFilter, 1)
			wait := f.a.StartRequest(f.admin(), f.name, agent.Text("question"))
			c.PublishText(c.Receive().Properties.ResponseTopic, 1, "answer")
			f.a.ExpectBody(rig.Must(wait()), "answer")
		})
		s.both("a request fails at once if the client cannot answer", func(f *specCase) {
			c := f.clean("door")
			_, err := f.admin().Request(f.a.Ctx, f.instance("door"), agent.Text("question"))
			f.a.ExpectError(err, agent.ErrNobody)
			c.Subscribe(inboxFilter, 1)
			wait := f.a.StartRequest(f.admin(), f.instance("door"), agent.Text("question"))
			if f.isV5() {
				c.Expect("question")
				f.cut(c)
			}
			_, err = wait()
			f.a.ExpectError(err, map[byte]error{mqttrig.V311: agent.ErrHandler, mqttrig.V5: agent.ErrLeft}[f.version])
		})
		s.both("a client sends to a name or a queue", func(f *specCase) {
			handler, mail := testbed.Collect()
			f.a.Connect(f.name+"-agent", handler)
			jobs := f.a.Subscribe(f.admin(), "queue:"+f.topic, agent.SubscribeOptions{})
			c := f.persistent("door")
			for qos := range byte(3) {
				c.PublishText("$mooring/to/queue:"+f.topic, qos, "job")
				f.a.Expect(jobs, "job")
				c.PublishText("$mooring/to/"+f.name+"-agent", qos, "mail")
				if m := rig.Next(f, mail); m.Text() != "mail" || m.From != f.instance("door") {
					f.Errorf("the Agent gets %+v", m)
				}
			}
			c.PublishText("$mooring/to/absent", 0, "dropped")
			f.expectPublishRefused(c, packets.Publish{Topic: "$mooring/to/absent", QoS: 1}, 0x83, "absent")
		})
		s.both("notifications to a name go on past the sender's credit", func(f *specCase) {
			c := f.subscriber("door", inboxFilter, 0)
			payloads := slices.Repeat([]string{strings.Repeat("x", 8<<10)}, 100)
			f.publisher().PublishText("$mooring/to/"+f.instance("door"), 0, payloads...)
			c.Expect(payloads...)
		})
		s.v5("a client answers a persistent message at its reply-to", func(f *specCase) {
			c := f.subscriber("door", inboxFilter, 1)
			for _, replyTo := range []string{f.admin().TemporaryQueue(), f.admin().TemporaryTopic(), "topic:" + f.topic} {
				replies := f.a.Subscribe(f.admin(), replyTo, agent.SubscribeOptions{})
				f.a.Send(f.admin(), f.instance("door"), &agent.Message{Body: []byte("question"), ReplyTo: replyTo})
				c.PublishText(c.Expect("question").Properties.ResponseTopic, 1, "answer")
				f.a.Expect(replies, "answer")
			}
		})
	}, func(s *server.Settings) { s.Queues.Grace = 2 * rig.Timeout })
}

func TestShutdownTellsTheClientAndKeepsItsSession(t *testing.T) {
	t.Parallel()
	d := testbed.Start(t, plainMQTT)
	login := mqttrig.Resume("door", d.Token(testbed.Shared("fleet")))
	c := connect(t, d, mqttrig.V5, login)
	c.Subscribe("news", 2)
	c.PublishText("news", 2, "held")
	id := c.Receive().PacketID
	var stopping sync.WaitGroup
	stopping.Go(d.Stop)
	end := c.AwaitEnd()
	stopping.Wait()
	if end == nil || end.ReasonCode != 0x8b {
		t.Errorf("the end is %v, want the code 0x8b", end)
	}
	if m := connect(t, d.Start(), mqttrig.V5, login).Expect("held"); m.PacketID != id || !m.Duplicate {
		t.Errorf("the delivery %d comes again as %v", id, m)
	}
}
