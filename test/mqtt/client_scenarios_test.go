package mqtt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// libraryScenarios put the two sides of each exchange on different gateways. Those for MQTT 5 alone are in client_scenarios5_test.go.
var libraryScenarios = []clientScenario{
	{"a message has the lower of both QoS", mqttrig.V311, (*clientStage).lowerQoS},
	{"WebSocket", mqttrig.V311, (*clientStage).webSocket},
	{"a wrong token is refused", mqttrig.V311, (*clientStage).wrongToken},
	{"grants apply", mqttrig.V311, (*clientStage).grants},
	{"names that Mooring lacks are refused", mqttrig.V311, (*clientStage).refusedNames},
	{"unsubscribing", mqttrig.V311, (*clientStage).unsubscribing},
	{"a session resumes on another gateway", mqttrig.V311, (*clientStage).resuming},
	{"only the same token name takes a session over", mqttrig.V311, (*clientStage).takeover},
	{"a full session is gone on return", mqttrig.V311, (*clientStage).fullSession},
	{"retained messages by wildcard", mqttrig.V311, (*clientStage).retained},
	{"a will is sent only without a goodbye", mqttrig.V311, (*clientStage).will},
	{"a shared subscription gives each message to one member", mqttrig.V311, (*clientStage).sharing},
	{"a message to its name waits for its inbox", mqttrig.V311, (*clientStage).sendToInbox},
	{"a request needs MQTT 5", mqttrig.V311, (*clientStage).requestToInbox},
	{"revoking its token disconnects it", mqttrig.V311, (*clientStage).revocation},

	{"enhanced authentication is refused", mqttrig.V5, (*clientStage).enhancedAuthentication},
	{"a client id is assigned", mqttrig.V5, (*clientStage).assignedID},
	{"a will waits for its delay", mqttrig.V5, (*clientStage).willDelay},
	{"no local", mqttrig.V5, (*clientStage).noLocal},
	{"retain as published", mqttrig.V5, (*clientStage).retainAsPublished},
	{"retain handling", mqttrig.V5, (*clientStage).retainHandling},
	{"subscription identifiers", mqttrig.V5, (*clientStage).identifiers},
	{"a message expires", mqttrig.V5, (*clientStage).messageExpiry},
	{"topic aliases in both directions", mqttrig.V5, (*clientStage).aliases},
	{"receive maximum", mqttrig.V5, (*clientStage).receiveMaximum},
	{"maximum packet size", mqttrig.V5, (*clientStage).maximumPacketSize},
	{"properties reach subscribers and selectors", mqttrig.V5, (*clientStage).properties},
	{"a response topic carries the answer", mqttrig.V5, (*clientStage).responseTopic},
}

func (s *clientStage) lowerQoS() {
	sender, receiver := s.connect(s.a, "sender"), s.connect(s.b, "receiver")
	for subscribed := range byte(3) {
		topic := s.topic(fmt.Sprint(subscribed))
		receiver.subscribe(topic, subscribed)
		for published := range byte(3) {
			m := clientMessage{Topic: topic, Payload: fmt.Sprint("é", published), QoS: published}
			sender.publish(m)
			m.QoS = min(published, subscribed)
			receiver.expect(m)
		}
	}
}

func (s *clientStage) webSocket() {
	receiver := s.connectWith(s.b, clientLogin{ClientID: "receiver", WebSocket: true}).subscribe(s.topic("#"), 2)
	sender := s.connectWith(s.a, clientLogin{ClientID: "sender", WebSocket: true})
	for _, size := range []int{0, 200, 70_000} { // A frame writes each of these lengths in another form.
		m := clientMessage{Topic: s.topic("a"), Payload: strings.Repeat("x", size), QoS: 2}
		sender.publish(m)
		receiver.expect(m)
	}
}

func (s *clientStage) wrongToken() {
	s.expectAnswer(s.tryConnect(s.a, clientLogin{ClientID: "guest", Token: "guest"}).connack, s.code(4, 0x86), "malformed token")
}

// expectRefused checks how the refusal of a message shows, with QoS 1 and then with QoS 0.
func (s *clientStage) expectRefused(login clientLogin, topic string, code byte, text string) {
	s.Helper()
	switch answer := s.connectWith(s.a, login).tryPublish(clientMessage{Topic: topic, QoS: 1}); {
	case !s.isV5():
		s.expectEqual("the connection is lost", answer.Lost, true)
	case !s.library.hidesPublishCodes:
		s.expectAnswer(answer, code, text)
	}
	c := s.connectWith(s.a, login)
	c.tryPublish(clientMessage{Topic: topic})
	c.expectEnd(code, text)
}

func (s *clientStage) grants() {
	allowed := []string{"topic:" + s.topic("own/*")}
	login := clientLogin{ClientID: "limited", Token: s.a.Token(&wire.Claims{Name: s.name + "-limited", Send: allowed, Receive: allowed})}
	watcher := s.connect(s.b, "watcher").subscribe(s.topic("#"), 1)
	s.expectRefused(login, s.topic("other"), 0x87, s.topic("other"))

	c := s.connectWith(s.a, login).subscribe(s.topic("#"), 1) // A wildcard matches only the topics that it may read.
	s.expectAnswer(c.trySubscribe(clientSubscription{Filter: s.topic("other")}), s.code(0x80, 0x87), s.topic("other"))
	watcher.publishText(s.topic("other"), "secret")
	c.publishText(s.topic("own/a"), "allowed")
	c.expectText("allowed")
	watcher.expectText("secret", "allowed")
}

func (s *clientStage) refusedNames() {
	c := s.connect(s.b, "subscriber")
	for topic, cause := range map[string]string{s.topic("*"): "holds *", strings.Repeat("x", 129): "limit 128"} {
		s.expectAnswer(c.trySubscribe(clientSubscription{Filter: topic}), s.code(0x80, 0x8f), cause)
		s.expectRefused(clientLogin{ClientID: "publisher"}, topic, 0x90, cause)
	}
}

func (s *clientStage) unsubscribing() {
	c := s.connect(s.b, "receiver").subscribe(s.topic("a"), 1).subscribe(s.topic("b"), 1)
	s.expectAnswer(c.tryUnsubscribe(s.topic("a")), 0, "")
	s.expectAnswer(c.tryUnsubscribe(s.topic("a")), s.code(0, 0x11), "")
	sender := s.connect(s.a, "sender")
	sender.publishText(s.topic("a"), "unwanted")
	sender.publishText(s.topic("b"), "marker")
	c.expectText("marker")
}

func (s *clientStage) resuming() {
	s.resume(s.a, "door", false).subscribe(s.topic("#"), 2).disconnect()
	missed := []clientMessage{{Topic: s.topic("a"), Payload: "one", QoS: 1}, {Topic: s.topic("b"), Payload: "two", QoS: 2}}
	s.connect(s.a, "sender").publish(missed...)
	c := s.resume(s.b, "door", true)
	c.expect(missed...)
	c.disconnect()

	s.connect(s.a, "door").disconnect() // A clean start ends the session.
	s.resume(s.b, "door", false)
}

func (s *clientStage) takeover() {
	first := s.resume(s.a, "door", false).subscribe(s.topic("a"), 0)
	stranger := s.connectWith(s.b, clientLogin{ClientID: "door", Persistent: true, Token: s.a.Token(testbed.Shared(s.name + "-other"))})
	s.expectEqual("the other token's session is present", stranger.connack.SessionPresent, false)
	stranger.publishText(s.topic("a"), "still there")
	first.expectText("still there")

	s.resume(s.b, "door", true)
	first.expectEnd(0x8e, "")
}

func (s *clientStage) fullSession() {
	s.resume(s.a, "door", false).subscribe(s.topic("a"), 1).disconnect()
	s.connect(s.a, "sender").publishText(s.topic("a"), slices.Repeat([]string{"unread"}, clientSessionLimit+1)...)
	s.resume(s.b, "door", false)
}

func (s *clientStage) retained() {
	kept := []clientMessage{
		{Topic: s.topic("a/state"), Payload: "open", QoS: 1, Retain: true},
		{Topic: s.topic("b/state"), Payload: "shut", QoS: 1, Retain: true},
	}
	sender := s.connect(s.a, "sender")
	sender.publish(
		clientMessage{Topic: s.topic("a/state"), Payload: "replaced", QoS: 1, Retain: true},
		clientMessage{Topic: s.topic("a/other"), Payload: "not matched", QoS: 1, Retain: true},
		clientMessage{Topic: s.topic("c/state"), Payload: "cleared", QoS: 1, Retain: true},
		clientMessage{Topic: s.topic("c/state"), QoS: 1, Retain: true},
	)
	sender.publish(kept...)

	c := s.connect(s.b, "receiver").subscribe(s.topic("+/state"), 1)
	got := []clientMessage{c.receive(), c.receive()}
	slices.SortFunc(got, func(a, b clientMessage) int { return strings.Compare(a.Topic, b.Topic) })
	s.expectEqual("the retained messages", got, kept)
	sender.publish(clientMessage{Topic: s.topic("a/state"), Payload: "live", QoS: 1, Retain: true})
	c.expect(clientMessage{Topic: s.topic("a/state"), Payload: "live", QoS: 1})
}

// connectAndVanish connects through a proxy, and then cuts the connection.
func (s *clientStage) connectAndVanish(login clientLogin) {
	s.Helper()
	proxy := rig.NewProxy(s, s.a.Addr["mqtt"])
	login.Address = proxy.Addr()
	s.connectWith(s.a, login)
	proxy.Cut()
}

func (s *clientStage) will() {
	watcher := s.connect(s.b, "watcher").subscribe(s.topic("#"), 2)
	s.connectWith(s.a, clientLogin{ClientID: "polite", Will: &clientMessage{Topic: s.topic("gone"), Payload: "polite", QoS: 2}}).disconnect()
	s.awaitOffline("polite")

	will := clientMessage{Topic: s.topic("gone"), Payload: "vanished", QoS: 2, Retain: true}
	s.connectAndVanish(clientLogin{ClientID: "vanished", Will: &will})
	watcher.expectText("vanished")
	s.connect(s.a, "latecomer").subscribe(will.Topic, 2).expect(will)
}

func (s *clientStage) sharing() {
	filter := "$share/workers/" + s.topic("#")
	first, second := s.connect(s.a, "first").subscribe(filter, 1), s.connect(s.b, "second").subscribe(filter, 1)
	sender := s.connect(s.a, "sender")
	var byFirst, bySecond int
	for job := 0; job < 6 || byFirst == 0 || bySecond == 0; job++ {
		sender.publishText(s.topic("jobs"), fmt.Sprint(job))
		var m clientMessage
		select {
		case m = <-first.messages:
			byFirst++
		case m = <-second.messages:
			bySecond++
		case <-s.a.Ctx.Done():
			s.Fatalf("the members have had %d and %d jobs, and get no more", byFirst, bySecond)
		}
		s.expectEqual("the next job", m, clientMessage{Topic: s.topic("jobs"), Payload: fmt.Sprint(job), QoS: 1})
	}
}

const clientInbox = "$mooring/inbox"

func (s *clientStage) sendToInbox() {
	s.resume(s.b, "door", false).subscribe(clientInbox, 1).disconnect()
	s.awaitOffline("door")
	s.b.Send(s.admin, s.instance("door"), &agent.Message{Body: []byte("unlock")})
	want := clientMessage{Topic: clientInbox, Payload: "unlock", QoS: 1}
	if s.isV5() {
		want.User = [][2]string{{"mooring.from", "admin"}}
	}
	s.resume(s.a, "door", true).expect(want)
}

func (s *clientStage) requestToInbox() {
	c := s.connect(s.a, "door").subscribe(clientInbox, 1)
	wait := s.b.StartRequest(s.admin, s.instance("door"), agent.Text("state?"))
	if !s.isV5() {
		_, err := wait()
		s.b.ExpectErrorText(err, "no response topic")
		return
	}
	request := c.receive()
	c.publish(clientMessage{Topic: request.ResponseTopic, Correlation: request.Correlation, Payload: request.Payload + " open", QoS: 1})
	reply, err := wait()
	s.b.Check(err)
	s.b.ExpectBody(reply, "state? open")
}

func (s *clientStage) revocation() {
	c := s.connect(s.a, "door")
	s.b.Check(s.admin.Revoke(s.b.Ctx, s.name))
	c.expectEnd(0x87, "revoked")
}
