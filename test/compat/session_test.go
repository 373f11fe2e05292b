package compat

import (
	"slices"
	"strconv"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// session.txt has the packet id of each unfinished delivery, under its payload.
const sessionSheet = "session.txt"

const (
	unreleasedID   = 77 // The sender has had PUBREC for this packet id, and has sent no PUBREL.
	subscriptionID = 7
)

// resumeMQTT connects a client with a persistent session under the release's shared token.
func (s *fixture) resumeMQTT(clientID string) *mqttrig.Client {
	s.Helper()
	login := mqttrig.Resume(clientID, s.token("billing").Text())
	login.Properties.SessionExpiryInterval = new(uint32(century / time.Second))
	return mqttrig.New(s, s.Dial("mqtt"), mqttrig.V5).Connect(login)
}

func unreleasedMessage() *packets.Publish {
	return &packets.Publish{Topic: "home/door", QoS: 2, PacketID: unreleasedID, Payload: []byte("unreleased")}
}

// freezeSessions leaves what format 4 has brought: MQTT sessions with subscriptions, messages, and an exchange at each stage.
func (s *fixture) freezeSessions() {
	sender, hall := s.resumeMQTT("sender"), s.resumeMQTT("hall")
	hall.SubscribeWith(&packets.Properties{SubscriptionIdentifier: new(subscriptionID)}, packets.SubOptions{Topic: "home/#", QoS: 2})
	hall.SubscribeWith(nil, packets.SubOptions{Topic: "office/door", QoS: 1, NoLocal: true, RetainAsPublished: true})
	hall.Subscribe("$share/workers/jobs/+", 2)

	var packetIDs sheet
	deliver := func(topic string, qos byte, payload string) uint16 {
		sender.PublishText(topic, qos, payload)
		m := hall.Receive()
		packetIDs = append(packetIDs, line{string(m.Payload), strconv.Itoa(int(m.PacketID))})
		return m.PacketID
	}
	deliver("home/door", 1, "unacknowledged")
	hall.Send(&packets.Pubrec{PacketID: deliver("home/door", 2, "confirmed")})
	mqttrig.Await[*packets.Pubrel](hall)
	deliver("home/door", 2, "unconfirmed")
	deliver("jobs/1", 2, "begun")
	hall.Disconnect()
	s.save(s, sessionSheet, packetIDs)

	sender.Publish(&packets.Publish{Topic: "home/door", QoS: 1, Payload: []byte("queued"), Properties: &packets.Properties{ContentType: "text/plain"}})
	sender.PublishText("jobs/2", 1, "waiting")
	sender.Send(unreleasedMessage())
	mqttrig.Await[*packets.Pubrec](sender)
	sender.Disconnect()
}

// expectSessions checks that the sessions go on from where freezeSessions left them.
func (s *fixture) expectSessions() {
	sender, hall := s.resumeMQTT("sender"), s.resumeMQTT("hall")
	if !sender.Connack.SessionPresent || !hall.Connack.SessionPresent {
		s.Fatalf("session present is %v for the sender, and %v for the subscriber", sender.Connack.SessionPresent, hall.Connack.SessionPresent)
	}
	again := unreleasedMessage()
	again.Duplicate = true
	sender.Publish(again)

	if release := mqttrig.Await[*packets.Pubrel](hall); release.PacketID != s.packetID("confirmed") {
		s.Errorf("PUBREL has the id %d, want %d", release.PacketID, s.packetID("confirmed"))
	}
	hall.Send(&packets.Pubcomp{PacketID: s.packetID("confirmed")})
	s.expectStoredDeliveries(hall)

	// These show that the subscriptions have kept their options, and that the unreleased message has come only once.
	sender.PublishText("home/lamp", 2, "by the pattern")
	if m := hall.Expect("by the pattern"); m.QoS != 2 || m.Properties.SubscriptionIdentifier == nil || *m.Properties.SubscriptionIdentifier != subscriptionID {
		s.Errorf("the pattern gives %v", m)
	}
	hall.PublishText("office/door", 1, "its own")
	sender.Publish(&packets.Publish{Topic: "office/door", QoS: 2, Retain: true, Payload: []byte("by the name")})
	if m := hall.Expect("by the name"); m.QoS != 1 || !m.Retain {
		s.Errorf("the subscription to one topic gives %v", m)
	}
	sender.PublishText("jobs/3", 2, "by the group")
	hall.Expect("by the group")
}

// expectStoredDeliveries receives and acknowledges the messages that the session held.
func (s *fixture) expectStoredDeliveries(hall *mqttrig.Client) {
	type delivery struct {
		payload     string
		qos         byte
		packetID    uint16 // 0 unless it is a repeat
		contentType string
	}
	wantOwn := []delivery{
		{payload: "unacknowledged", qos: 1, packetID: s.packetID("unacknowledged")},
		{payload: "unconfirmed", qos: 2, packetID: s.packetID("unconfirmed")},
		{payload: "queued", qos: 1, contentType: "text/plain"},
		{payload: "unreleased", qos: 2},
	}
	wantShared := []delivery{{payload: "begun", qos: 2, packetID: s.packetID("begun")}, {payload: "waiting", qos: 1}}

	var own, shared []delivery // The two queues have no order between them.
	for range len(wantOwn) + len(wantShared) {
		m := hall.Receive()
		hall.Acknowledge(m)
		got := delivery{payload: string(m.Payload), qos: m.QoS, contentType: m.Properties.ContentType}
		if m.Duplicate {
			got.packetID = m.PacketID
		}
		if m.Topic == "home/door" {
			own = append(own, got)
		} else {
			shared = append(shared, got)
		}
	}
	if !slices.Equal(own, wantOwn) || !slices.Equal(shared, wantShared) {
		s.Errorf("the session delivers %+v and %+v, want %+v and %+v", own, shared, wantOwn, wantShared)
	}
}

// packetID returns that of an unfinished delivery.
func (r release) packetID(payload string) uint16 {
	return uint16(rig.Must(strconv.Atoi(r.sheet(sessionSheet).get(payload).text)))
}
