package mqtt

import (
	"cmp"
	"crypto/tls"
	"testing"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

// A clientLibrary is a real client, in one version of the protocol, behind the interface that the scenarios use.
type clientLibrary struct {
	name    string
	version byte
	start   func(*testing.T) clientDialer
	// hidesPublishCodes means that the library does not give a program the reason code in PUBACK.
	hidesPublishCodes bool
	// holdsAcks means that it supports clientLogin.HoldAcks.
	holdsAcks bool
}

var clientLibraries = []clientLibrary{
	{name: "paho.mqtt.golang", version: mqttrig.V311, start: func(*testing.T) clientDialer { return dialPaho311 }},
	{name: "paho.golang", version: mqttrig.V5, start: func(*testing.T) clientDialer { return dialPaho5 }, holdsAcks: true},
	{name: "python-3.1.1", version: mqttrig.V311, start: startPythonClients},
	{name: "python-5", version: mqttrig.V5, start: startPythonClients, hidesPublishCodes: true},
}

// A clientDialer connects a client, which reports to events from then on. It returns the content of CONNACK.
type clientDialer func(t *testing.T, login clientLogin, events clientEvents) (clientConn, clientAnswer)

// A clientConn is one connection of a library. Each method returns once the gateway has answered, if it has to.
type clientConn interface {
	trySubscribe(clientSubscription) clientAnswer
	tryUnsubscribe(filter string) clientAnswer
	tryPublish(clientMessage) clientAnswer
	disconnect() // It may be called again, and after the connection has ended.
}

type clientEvents struct {
	messages chan clientMessage
	ended    chan clientAnswer // DISCONNECT, or a lost connection
}

// end reports the first cause only, because a library may give several.
func (e clientEvents) end(cause clientAnswer) {
	select {
	case e.ended <- cause:
	default:
	}
}

// The following types go to paho_client.py as JSON. A zero value means that the packet lacks the field.

type clientLogin struct {
	Address, CAFile string
	TLS             *tls.Config `json:"-"`
	WebSocket       bool
	Version         byte
	ClientID, Token string
	Persistent      bool // In MQTT 5, the session lasts for an hour.
	Will            *clientMessage

	WillDelay, MaximumPacketSize      uint32
	ReceiveMaximum, TopicAliasMaximum uint16
	AuthenticationMethod              string
	HoldAcks                          bool // The client acknowledges no message.
}

type clientSubscription struct {
	Filter                     string
	QoS, RetainHandling        byte
	NoLocal, RetainAsPublished bool
	Identifier                 int
}

type clientMessage struct {
	Topic, Payload string
	QoS            byte
	Retain         bool

	PayloadFormat              byte
	Expiry                     uint32
	Alias                      uint16
	Identifier                 int
	ContentType, ResponseTopic string
	Correlation                []byte
	User                       [][2]string
}

type clientAnswer struct {
	Code           byte
	Text           string
	SessionPresent bool
	AssignedID     string
	Lost           bool // The connection has ended without a word.
}

// A libraryClient is a connection with the checks that scenarios make.
type libraryClient struct {
	clientConn
	clientEvents
	stage   *clientStage
	connack clientAnswer
}

// tryConnect fills in what login leaves out. The client disconnects when the scenario ends.
func (s *clientStage) tryConnect(d *testbed.Deployment, login clientLogin) *libraryClient {
	s.Helper()
	login.Address = cmp.Or(login.Address, d.Addr["mqtt"])
	login.Token = cmp.Or(login.Token, s.token)
	login.CAFile = s.caFile
	login.TLS = d.ClientTLS()
	login.Version = s.library.version
	c := &libraryClient{stage: s, clientEvents: clientEvents{messages: make(chan clientMessage, 100), ended: make(chan clientAnswer, 1)}}
	c.clientConn, c.connack = s.dial(s.T, login, c.clientEvents)
	s.Cleanup(c.disconnect)
	return c
}

func (s *clientStage) connectWith(d *testbed.Deployment, login clientLogin) *libraryClient {
	s.Helper()
	c := s.tryConnect(d, login)
	s.expectAnswer(c.connack, 0, "")
	return c
}

func (s *clientStage) connect(d *testbed.Deployment, clientID string) *libraryClient {
	s.Helper()
	return s.connectWith(d, clientLogin{ClientID: clientID})
}

// resume connects with a persistent session, and checks whether that was present.
func (s *clientStage) resume(d *testbed.Deployment, clientID string, present bool) *libraryClient {
	s.Helper()
	c := s.connectWith(d, clientLogin{ClientID: clientID, Persistent: true})
	s.expectEqual("session present", c.connack.SessionPresent, present)
	return c
}

func (c *libraryClient) subscribeWith(subscription clientSubscription) *libraryClient {
	c.stage.Helper()
	c.stage.expectAnswer(c.trySubscribe(subscription), subscription.QoS, "")
	return c
}

func (c *libraryClient) subscribe(filter string, qos byte) *libraryClient {
	c.stage.Helper()
	return c.subscribeWith(clientSubscription{Filter: filter, QoS: qos})
}

func (c *libraryClient) publish(messages ...clientMessage) {
	c.stage.Helper()
	for _, m := range messages {
		c.stage.expectAnswer(c.tryPublish(m), 0, "")
	}
}

// publishText publishes each payload with QoS 1.
func (c *libraryClient) publishText(topic string, payloads ...string) {
	c.stage.Helper()
	for _, payload := range payloads {
		c.publish(clientMessage{Topic: topic, Payload: payload, QoS: 1})
	}
}

func (c *libraryClient) receive() clientMessage {
	c.stage.Helper()
	return rig.Next(c.stage, c.messages)
}

// expect checks every field of the next messages.
func (c *libraryClient) expect(messages ...clientMessage) {
	c.stage.Helper()
	for _, want := range messages {
		c.stage.expectEqual("the next message", c.receive(), want)
	}
}

func (c *libraryClient) expectText(payloads ...string) {
	c.stage.Helper()
	for _, want := range payloads {
		c.stage.expectEqual("the next payload", c.receive().Payload, want)
	}
}

// expectEnd checks that the gateway ends the connection. In MQTT 5, it must give the code and the part of a text.
func (c *libraryClient) expectEnd(code byte, text string) {
	c.stage.Helper()
	if cause := rig.Next(c.stage, c.ended); c.stage.isV5() {
		c.stage.expectAnswer(cause, code, text)
	}
}
