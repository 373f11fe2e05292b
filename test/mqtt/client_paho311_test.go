package mqtt

import (
	"testing"

	paho311 "github.com/eclipse/paho.mqtt.golang"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// A paho311Conn is a clientConn on the module paho.mqtt.golang.
type paho311Conn struct {
	t      *testing.T
	client paho311.Client
	lost   chan struct{}
}

func dialPaho311(t *testing.T, login clientLogin, events clientEvents) (clientConn, clientAnswer) {
	c := &paho311Conn{t: t, lost: make(chan struct{})}
	url := "ssl://" + login.Address
	if login.WebSocket {
		url = "wss://" + login.Address + "/mqtt"
	}
	options := paho311.NewClientOptions().AddBroker(url).SetTLSConfig(login.TLS).SetProtocolVersion(uint(login.Version)).
		SetClientID(login.ClientID).SetUsername("any").SetPassword(login.Token).SetCleanSession(!login.Persistent).
		SetAutoReconnect(false).SetConnectTimeout(rig.Timeout)
	options.SetDefaultPublishHandler(func(_ paho311.Client, m paho311.Message) {
		events.messages <- clientMessage{Topic: m.Topic(), Payload: string(m.Payload()), QoS: m.Qos(), Retain: m.Retained()}
	})
	options.SetConnectionLostHandler(func(paho311.Client, error) {
		close(c.lost)
		events.end(clientAnswer{Lost: true})
	})
	if will := login.Will; will != nil {
		options.SetWill(will.Topic, will.Payload, will.QoS, will.Retain)
	}
	c.client = paho311.NewClient(options)
	token := c.client.Connect().(*paho311.ConnectToken)
	rig.Next(t, token.Done())
	return c, clientAnswer{Code: token.ReturnCode(), SessionPresent: token.SessionPresent()}
}

// await also ends with the connection, because the library keeps an unanswered message for its next one.
func (c *paho311Conn) await(token paho311.Token) clientAnswer {
	select {
	case <-token.Done():
		return clientAnswer{Lost: token.Error() != nil}
	case <-c.lost:
	case <-rig.Context(c.t).Done():
		c.t.Fatal("the gateway has not answered")
	}
	return clientAnswer{Lost: true}
}

func (c *paho311Conn) trySubscribe(s clientSubscription) clientAnswer {
	token := c.client.Subscribe(s.Filter, s.QoS, nil).(*paho311.SubscribeToken)
	answer := c.await(token)
	for _, code := range token.Result() { // There is one. Its key lacks the prefix of a shared subscription.
		answer = clientAnswer{Code: code}
	}
	return answer
}

func (c *paho311Conn) tryUnsubscribe(filter string) clientAnswer {
	return c.await(c.client.Unsubscribe(filter))
}

func (c *paho311Conn) tryPublish(m clientMessage) clientAnswer {
	return c.await(c.client.Publish(m.Topic, m.QoS, m.Retain, m.Payload))
}

func (c *paho311Conn) disconnect() { c.client.Disconnect(uint(rig.Timeout.Milliseconds())) }
