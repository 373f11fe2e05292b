package mqtt

import (
	"fmt"
	"strings"

	"github.com/mooring/mooring/pkg/agent"
)

func (s *clientStage) enhancedAuthentication() {
	s.expectAnswer(s.tryConnect(s.a, clientLogin{ClientID: "c", AuthenticationMethod: "SCRAM-SHA-1"}).connack, 0x8c, "SCRAM-SHA-1")
}

func (s *clientStage) assignedID() {
	c := s.connect(s.a, "").subscribe(clientInbox, 1)
	s.b.SendText(s.admin, s.instance(c.connack.AssignedID), "found")
	c.expectText("found")
}

func (s *clientStage) willDelay() {
	watcher := s.connect(s.b, "watcher").subscribe(s.topic("gone"), 1)
	vanish := func(clientID string, delay uint32) {
		will := &clientMessage{Topic: s.topic("gone"), Payload: clientID, QoS: 1}
		s.connectAndVanish(clientLogin{ClientID: clientID, Persistent: true, Will: will, WillDelay: delay})
	}
	vanish("slow", 3600)
	vanish("quick", 1)
	watcher.expectText("quick")

	s.connect(s.b, "slow") // A clean start ends the session, which a will does not outwait.
	watcher.expectText("slow")
}

func (s *clientStage) noLocal() {
	c := s.connect(s.b, "both").subscribeWith(clientSubscription{Filter: s.topic("a"), QoS: 1, NoLocal: true})
	c.publishText(s.topic("a"), "own")
	s.connect(s.a, "sender").publishText(s.topic("a"), "another's")
	c.expectText("another's")
}

func (s *clientStage) retainAsPublished() {
	c := s.connect(s.b, "receiver").subscribeWith(clientSubscription{Filter: s.topic("a"), QoS: 1, RetainAsPublished: true})
	sent := []clientMessage{{Topic: s.topic("a"), Payload: "kept", QoS: 1, Retain: true}, {Topic: s.topic("a"), Payload: "passing", QoS: 1}}
	s.connect(s.a, "sender").publish(sent...)
	c.expect(sent...)
}

func (s *clientStage) retainHandling() {
	const always, ifNew, never = 0, 1, 2
	sender, c := s.connect(s.a, "sender"), s.connect(s.b, "receiver")
	sender.publish(clientMessage{Topic: s.topic("a"), Payload: "kept", QoS: 1, Retain: true})
	for i, step := range []struct {
		handling byte
		sent     bool
	}{{ifNew, true}, {ifNew, false}, {always, true}, {never, false}} {
		c.subscribeWith(clientSubscription{Filter: s.topic("a"), QoS: 1, RetainHandling: step.handling})
		if step.sent {
			c.expectText("kept")
		}
		sender.publishText(s.topic("a"), fmt.Sprint("marker ", i))
		c.expectText(fmt.Sprint("marker ", i))
	}
}

func (s *clientStage) identifiers() {
	sender, c := s.connect(s.a, "sender"), s.connect(s.b, "receiver")
	for qos, identifier := range []int{1, 300, 1<<28 - 1} {
		m := clientMessage{Topic: s.topic(fmt.Sprint(qos)), QoS: byte(qos)}
		c.subscribeWith(clientSubscription{Filter: m.Topic, QoS: m.QoS, Identifier: identifier})
		sender.publish(m)
		m.Identifier = identifier
		c.expect(m)
	}
}

func (s *clientStage) messageExpiry() {
	s.resume(s.a, "door", false).subscribe(s.topic("a"), 1).disconnect()
	s.awaitOffline("door")
	s.connect(s.a, "sender").publish(
		clientMessage{Topic: s.topic("a"), Payload: "brief", QoS: 1, Expiry: 1},
		clientMessage{Topic: s.topic("a"), Payload: "lasting", QoS: 1, Expiry: 3600},
	)
	s.awaitQueued("door", "lasting")
	if m := s.resume(s.b, "door", true).receive(); m.Payload != "lasting" || m.Expiry == 0 || m.Expiry > 3600 {
		s.Errorf("got %+v, want the lasting message with what is left of its expiry", m)
	}
}

func (s *clientStage) aliases() {
	c := s.connectWith(s.b, clientLogin{ClientID: "receiver", TopicAliasMaximum: 1}).subscribe(s.topic("#"), 1)
	s.connect(s.a, "sender").publish(
		clientMessage{Topic: s.topic("a"), Alias: 7, QoS: 1},
		clientMessage{Alias: 7, QoS: 1},
		clientMessage{Topic: s.topic("b"), Alias: 7, QoS: 1},
		clientMessage{Alias: 7, QoS: 1},
	)
	aliased, plain := clientMessage{Topic: s.topic("a"), Alias: 1, QoS: 1}, clientMessage{Topic: s.topic("b"), QoS: 1}
	c.expect(aliased, aliased, plain, plain)
}

func (s *clientStage) receiveMaximum() {
	sender := s.connect(s.a, "sender")
	login := clientLogin{ClientID: "door", Persistent: true, ReceiveMaximum: 2, HoldAcks: s.library.holdsAcks}
	c := s.connectWith(s.b, login).subscribe(s.topic("a"), 1)
	sender.publishText(s.topic("a"), "1", "2", "3", "4", "5")
	if login.HoldAcks {
		c.expectText("1", "2")
		sender.publish(clientMessage{Topic: s.topic("a"), Payload: "QoS 0 does not count"})
		c.expectText("QoS 0 does not count")
		c.disconnect()
		login.HoldAcks = false
		c = s.connectWith(s.a, login)
	}
	c.expectText("1", "2", "3", "4", "5")
}

func (s *clientStage) maximumPacketSize() {
	c := s.connectWith(s.b, clientLogin{ClientID: "small", MaximumPacketSize: 100}).subscribe(s.topic("a"), 1)
	s.connect(s.a, "sender").publishText(s.topic("a"), strings.Repeat("x", 100), "fits")
	c.expectText("fits")
}

func (s *clientStage) properties() {
	c := s.connect(s.b, "receiver").subscribe(s.topic("a"), 1)
	selected := s.b.Subscribe(s.admin, "topic:"+s.topic("a"), agent.SubscribeOptions{Selector: "room = 'hall'"})
	sent := []clientMessage{
		{Topic: s.topic("a"), Payload: "19", QoS: 1, User: [][2]string{{"room", "attic"}, {"room", "hall"}}},
		{Topic: s.topic("a"), Payload: "21", QoS: 1, User: [][2]string{{"unit", "°C"}, {"room", "hall"}}, ContentType: "text/plain", PayloadFormat: 1},
	}
	s.connect(s.a, "sender").publish(sent...)
	c.expect(sent...)
	s.b.Expect(selected, "21")
}

func (s *clientStage) responseTopic() {
	asker, responder := s.connect(s.a, "asker").subscribe(s.topic("answers"), 1), s.connect(s.b, "responder").subscribe(s.topic("questions"), 1)
	correlation := []byte{0, 0xff, 7}
	asker.publish(clientMessage{Topic: s.topic("questions"), Payload: "ping", QoS: 1, ResponseTopic: s.topic("answers"), Correlation: correlation})
	request := responder.receive()
	responder.publish(clientMessage{Topic: request.ResponseTopic, Payload: "pong", QoS: 1, Correlation: request.Correlation})
	asker.expect(clientMessage{Topic: s.topic("answers"), Payload: "pong", QoS: 1, Correlation: correlation})
}
