package mqtt

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// A paho5Conn is a clientConn on the module paho.golang.
type paho5Conn struct {
	ctx    context.Context
	client *paho.Client
}

func dialPaho5(t *testing.T, login clientLogin, events clientEvents) (clientConn, clientAnswer) {
	receive := func(received paho.PublishReceived) (bool, error) {
		events.messages <- messageFromPaho5(received.Packet)
		return true, nil
	}
	c := &paho5Conn{ctx: rig.Context(t)}
	c.client = paho.NewClient(paho.ClientConfig{
		Conn:                       packets.NewThreadSafeConn(openSocketForPaho5(t, login)),
		PacketTimeout:              rig.Timeout,
		EnableManualAcknowledgment: login.HoldAcks,
		OnPublishReceived:          []func(paho.PublishReceived) (bool, error){receive},
		OnServerDisconnect: func(d *paho.Disconnect) {
			events.end(clientAnswer{Code: d.ReasonCode, Text: d.Properties.ReasonString})
		},
	})
	connack, err := c.client.Connect(c.ctx, connectForPaho5(login))
	if connack == nil {
		t.Fatal(err)
	}
	return c, clientAnswer{
		Code: connack.ReasonCode, Text: connack.Properties.ReasonString,
		SessionPresent: connack.SessionPresent, AssignedID: connack.Properties.AssignedClientID,
	}
}

// openSocketForPaho5 does what the library leaves to its caller.
func openSocketForPaho5(t *testing.T, login clientLogin) net.Conn {
	if !login.WebSocket {
		conn, err := tls.Dial("tcp", login.Address, login.TLS)
		rig.Check(t, err)
		return conn
	}
	options := &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: login.TLS}}, Subprotocols: []string{"mqtt"},
	}
	ws, _, err := websocket.Dial(rig.Context(t), "wss://"+login.Address+"/mqtt", options) //nolint:bodyclose // Dial does that.
	rig.Check(t, err)
	return websocket.NetConn(context.Background(), ws, websocket.MessageBinary)
}

func connectForPaho5(login clientLogin) *paho.Connect {
	connect := &paho.Connect{
		ClientID: login.ClientID, PasswordFlag: true, Password: []byte(login.Token), CleanStart: !login.Persistent, KeepAlive: 600,
		Properties: &paho.ConnectProperties{
			RequestProblemInfo: true,
			AuthMethod:         login.AuthenticationMethod,
			ReceiveMaximum:     paho5Optional(login.ReceiveMaximum),
			TopicAliasMaximum:  paho5Optional(login.TopicAliasMaximum),
			MaximumPacketSize:  paho5Optional(login.MaximumPacketSize),
		},
	}
	if login.Persistent {
		connect.Properties.SessionExpiryInterval = new(uint32(3600))
	}
	if will := login.Will; will != nil {
		connect.WillMessage = &paho.WillMessage{Topic: will.Topic, Payload: []byte(will.Payload), QoS: will.QoS, Retain: will.Retain}
		connect.WillProperties = &paho.WillProperties{WillDelayInterval: paho5Optional(login.WillDelay)}
	}
	return connect
}

// paho5Optional returns nil for a zero value, which leaves the property out.
func paho5Optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// paho5Value is the inverse of paho5Optional.
func paho5Value[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}

func messageFromPaho5(p *paho.Publish) clientMessage {
	m := clientMessage{
		Topic: p.Topic, Payload: string(p.Payload), QoS: p.QoS, Retain: p.Retain,
		PayloadFormat: paho5Value(p.Properties.PayloadFormat), Expiry: paho5Value(p.Properties.MessageExpiry),
		Alias: paho5Value(p.Properties.TopicAlias), Identifier: paho5Value(p.Properties.SubscriptionIdentifier),
		ContentType: p.Properties.ContentType, ResponseTopic: p.Properties.ResponseTopic, Correlation: p.Properties.CorrelationData,
	}
	for _, property := range p.Properties.User {
		m.User = append(m.User, [2]string{property.Key, property.Value})
	}
	return m
}

func (c *paho5Conn) trySubscribe(s clientSubscription) clientAnswer {
	suback, _ := c.client.Subscribe(c.ctx, &paho.Subscribe{ // With an answer, the error only repeats it.
		Properties: &paho.SubscribeProperties{SubscriptionIdentifier: paho5Optional(s.Identifier)},
		Subscriptions: []paho.SubscribeOptions{
			{Topic: s.Filter, QoS: s.QoS, NoLocal: s.NoLocal, RetainAsPublished: s.RetainAsPublished, RetainHandling: s.RetainHandling},
		},
	})
	if suback == nil {
		return clientAnswer{Lost: true}
	}
	return clientAnswer{Code: suback.Reasons[0], Text: suback.Properties.ReasonString}
}

func (c *paho5Conn) tryUnsubscribe(filter string) clientAnswer {
	unsuback, _ := c.client.Unsubscribe(c.ctx, &paho.Unsubscribe{Topics: []string{filter}})
	if unsuback == nil {
		return clientAnswer{Lost: true}
	}
	return clientAnswer{Code: unsuback.Reasons[0], Text: unsuback.Properties.ReasonString}
}

func (c *paho5Conn) tryPublish(m clientMessage) clientAnswer {
	properties := &paho.PublishProperties{
		PayloadFormat: paho5Optional(m.PayloadFormat), MessageExpiry: paho5Optional(m.Expiry), TopicAlias: paho5Optional(m.Alias),
		ContentType: m.ContentType, ResponseTopic: m.ResponseTopic, CorrelationData: m.Correlation,
	}
	for _, property := range m.User {
		properties.User.Add(property[0], property[1])
	}
	answer, _ := c.client.Publish(c.ctx, &paho.Publish{Topic: m.Topic, Payload: []byte(m.Payload), QoS: m.QoS, Retain: m.Retain, Properties: properties})
	if answer == nil {
		return clientAnswer{Lost: true}
	}
	return clientAnswer{Code: answer.ReasonCode, Text: paho5Value(answer.Properties).ReasonString}
}

func (c *paho5Conn) disconnect() {
	_ = c.client.Disconnect(new(paho.Disconnect)) // The connection may have ended already.
}
