package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/conformance"
	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

func TestMQTT(t *testing.T) {
	t.Parallel()
	for _, variant := range []struct {
		name    string
		version byte
		tls     bool
		dial    func(d *testbed.Deployment, address string) net.Conn
	}{
		{"3.1.1 over TCP", mqttrig.V311, false, (*testbed.Deployment).DialAddress},
		{"5 over TLS", mqttrig.V5, true, (*testbed.Deployment).DialTLS},
		{"5 over WebSocket", mqttrig.V5, true, dialMQTTWebSocket},
	} {
		t.Run(variant.name, func(t *testing.T) {
			t.Parallel()
			can := conformance.Tokens | conformance.Topics | conformance.Takeover
			if variant.version == mqttrig.V5 {
				can |= conformance.CloseReasons | conformance.Headers
			}
			conformance.Run(t, conformance.FrontEnd{
				Can:       can,
				NoReplies: variant.version == mqttrig.V311,
				Listener:  "mqtt",
				Configure: func(c *server.Settings) {
					c.MQTT.Listen = "0"
					c.MQTT.TLS = variant.tls
				},
				Connect: func(d *testbed.Deployment, login conformance.Login) (conformance.Client, error) {
					c := mqttClient{mqttrig.New(d, variant.dial(d, login.Address), variant.version)}
					return c, c.TryConnect(mqttrig.Login("id", login.Token))
				},
			})
		})
	}
}

func dialMQTTWebSocket(d *testbed.Deployment, address string) net.Conn {
	conn, err := mqttrig.TryDialWebSocket(d, "wss://"+address, d.ClientTLS(), websocket.DialOptions{Subprotocols: []string{"mqtt"}})
	d.Check(err)
	return conn
}

// An mqttClient uses QoS 1 throughout. It does not tell its subscriptions' messages apart, since no case gives it more than one.
type mqttClient struct{ *mqttrig.Client }

// mqttTopic returns the topic by which a client reaches one of Mooring's destinations.
func mqttTopic(destination string) string {
	if topic, isTopic := strings.CutPrefix(destination, "topic:"); isTopic || destination == "" {
		return topic
	}
	return "$mooring/to/" + destination
}

// mqttError returns the error for a reason code, or nil for success. The meaning of "not authorized" depends on the packet.
func mqttError(code byte, properties *packets.Properties, notAuthorized error) error {
	if code < 0x80 {
		return nil
	}
	meaning := map[byte]error{0x87: notAuthorized, 0x8e: agent.ErrReplaced}[code]
	return fmt.Errorf("%w: %s", cmp.Or(meaning, fmt.Errorf("the code 0x%02x", code)), properties.ReasonString)
}

func (c mqttClient) Close() { c.Disconnect() }

func (c mqttClient) AwaitClose() error {
	end := c.AwaitEnd()
	if end == nil {
		return errors.New("no reason")
	}
	return mqttError(end.ReasonCode, end.Properties, agent.ErrRefused)
}

func (c mqttClient) Send(to string, m *agent.Message) error {
	return c.SendAll(to, []*agent.Message{m})
}

func (c mqttClient) SendAll(to string, messages []*agent.Message) error {
	for _, m := range messages {
		properties := &packets.Properties{ResponseTopic: mqttTopic(m.ReplyTo)}
		c.Client.Send(&packets.Publish{Topic: mqttTopic(to), QoS: 1, PacketID: c.NextID(), Payload: m.Body, Properties: properties})
	}
	for range messages {
		ack := mqttrig.Await[*packets.Puback](c.Client)
		if err := mqttError(ack.ReasonCode, ack.Properties, agent.ErrForbidden); err != nil {
			return err
		}
	}
	return nil
}

func (c mqttClient) Inbox() (conformance.Source, error) {
	return c.Subscribe("topic:$mooring/inbox", conformance.SubscribeOptions{})
}

func (c mqttClient) Subscribe(to string, _ conformance.SubscribeOptions) (conformance.Source, error) {
	answer := c.SubscribeWith(nil, packets.SubOptions{Topic: mqttTopic(to), QoS: 1})
	receive := func() (conformance.Delivery, error) {
		m, err := mqttrig.TryAwait[*packets.Publish](c.Client)
		return mqttDelivery{c.Client, m}, err
	}
	return receive, mqttError(answer.Reasons[0], answer.Properties, agent.ErrForbidden)
}

type mqttDelivery struct {
	client  *mqttrig.Client
	publish *packets.Publish
}

func (d mqttDelivery) Message() *agent.Message {
	return &agent.Message{Body: d.publish.Payload, Redelivered: d.publish.Duplicate}
}

func (d mqttDelivery) Ack() error {
	d.client.Acknowledge(d.publish)
	return nil
}

func (d mqttDelivery) Reject() error { return errors.ErrUnsupported }

func (d mqttDelivery) Confirm() error {
	return d.client.TrySend(&packets.Publish{Topic: d.publish.Properties.ResponseTopic, Payload: []byte("ok")})
}
