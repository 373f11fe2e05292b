// Package mqttrig is a bare MQTT client for tests. It sends exactly the packets that it is told to, and answers nothing by itself.
//
// Eclipse Paho's two codecs encode and decode its packets, so none of Mooring's own is involved. A test
// writes both versions with the types of MQTT 5. For 3.1.1, what only version 5 has is left out.
package mqttrig

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// The protocol levels.
const (
	V311 byte = 4
	V5   byte = 5
)

// A Client is one connection. One goroutine at a time may use it. Its methods fail
// the test instead of returning an error, unless their name starts with Try.
type Client struct {
	Conn    net.Conn
	Version byte
	// Connack is the answer to Connect.
	Connack *packets.Connack

	t      testing.TB
	in     *bufio.Reader
	lastID uint16
	early  []packets.Packet // read while another kind was awaited
}

// New returns a client that has sent nothing. The connection should have a deadline, as those of package testbed do.
func New(t testing.TB, conn net.Conn, version byte) *Client {
	return &Client{Conn: conn, Version: version, t: t, in: bufio.NewReader(conn)}
}

// Login returns a CONNECT packet for a session that ends with its connection.
func Login(clientID, token string) *packets.Connect {
	return &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: V5, ClientID: clientID, CleanStart: true, Properties: new(packets.Properties),
		UsernameFlag: true, Username: "test", PasswordFlag: true, Password: []byte(token),
	}
}

// Resume returns a CONNECT packet that resumes a session, or starts one that lasts for an hour. In 3.1.1 it lasts as the server chooses.
func Resume(clientID, token string) *packets.Connect {
	connect := Login(clientID, token)
	connect.CleanStart = false
	connect.Properties.SessionExpiryInterval = new(uint32(3600))
	return connect
}

// TryConnect sends CONNECT, and sets Connack. A refusal is an error.
func (c *Client) TryConnect(connect *packets.Connect) (err error) {
	if err := c.TrySend(connect); err != nil {
		return err
	}
	c.Connack, err = TryAwait[*packets.Connack](c)
	if err == nil && c.Connack.ReasonCode != 0 {
		return fmt.Errorf("CONNACK has the code 0x%02x: %s", c.Connack.ReasonCode, c.Connack.Properties.ReasonString)
	}
	return err
}

// Connect logs the client in, and returns it.
func (c *Client) Connect(connect *packets.Connect) *Client {
	c.t.Helper()
	rig.Check(c.t, c.TryConnect(connect))
	return c
}

// TrySend sends packets in one write.
func (c *Client) TrySend(all ...packets.Packet) error {
	var encoded bytes.Buffer
	for _, p := range all {
		if err := Encode(&encoded, p, c.Version); err != nil {
			return err
		}
	}
	_, err := c.Conn.Write(encoded.Bytes())
	return err
}

// Send sends packets in one write.
func (c *Client) Send(all ...packets.Packet) {
	c.t.Helper()
	rig.Check(c.t, c.TrySend(all...))
}

// TryRead returns the next packet that no call has taken.
func (c *Client) TryRead() (packets.Packet, error) {
	if len(c.early) == 0 {
		return Decode(c.in, c.Version)
	}
	p := c.early[0]
	c.early = c.early[1:]
	return p, nil
}

// TryAwait returns the next packet of one kind. Those of other kinds stay for later calls, except that DISCONNECT is an error.
func TryAwait[P packets.Packet](c *Client) (awaited P, _ error) {
	var others []packets.Packet
	defer func() { c.early = append(others, c.early...) }()
	for {
		p, err := c.TryRead()
		if awaited, ok := p.(P); ok || err != nil {
			return awaited, err
		}
		others = append(others, p)
		if d, ends := p.(*packets.Disconnect); ends {
			return awaited, fmt.Errorf("DISCONNECT has the code 0x%02x: %s", d.ReasonCode, d.Properties.ReasonString)
		}
	}
}

// Await is TryAwait that fails the test.
func Await[P packets.Packet](c *Client) P {
	c.t.Helper()
	p, err := TryAwait[P](c)
	if err != nil {
		c.t.Fatalf("waiting for a %T: %v", p, err)
	}
	return p
}

// NextID returns a packet identifier that the connection has not used lately.
func (c *Client) NextID() uint16 {
	c.lastID = max(c.lastID+1, 1)
	return c.lastID
}

// SubscribeWith subscribes, and returns the answer whatever it is.
func (c *Client) SubscribeWith(properties *packets.Properties, subscriptions ...packets.SubOptions) *packets.Suback {
	c.t.Helper()
	c.Send(&packets.Subscribe{PacketID: c.NextID(), Properties: properties, Subscriptions: subscriptions})
	return Await[*packets.Suback](c)
}

// Subscribe subscribes to one filter, and expects to be granted the QoS.
func (c *Client) Subscribe(filter string, qos byte) {
	c.t.Helper()
	answer := c.SubscribeWith(nil, packets.SubOptions{Topic: filter, QoS: qos})
	if !bytes.Equal(answer.Reasons, []byte{qos}) {
		c.t.Fatalf("subscribing to %q with QoS %d gives the codes %x: %s", filter, qos, answer.Reasons, answer.Properties.ReasonString)
	}
}

// Unsubscribe unsubscribes, and returns the answer whatever it is.
func (c *Client) Unsubscribe(filters ...string) *packets.Unsuback {
	c.t.Helper()
	c.Send(&packets.Unsubscribe{PacketID: c.NextID(), Topics: filters})
	return Await[*packets.Unsuback](c)
}

// TryPublish sends a message, and completes the exchange that its QoS calls for. It returns the reason code in PUBACK or PUBREC.
func (c *Client) TryPublish(m *packets.Publish) (code byte, err error) {
	if m.QoS > 0 {
		m.PacketID = cmp.Or(m.PacketID, c.NextID())
	}
	if err := c.TrySend(m); err != nil || m.QoS == 0 {
		return 0, err
	}
	if m.QoS == 1 {
		ack, err := TryAwait[*packets.Puback](c)
		if err != nil {
			return 0, err
		}
		return ack.ReasonCode, nil
	}
	receipt, err := TryAwait[*packets.Pubrec](c)
	if err != nil {
		return 0, err
	}
	if receipt.ReasonCode != 0 {
		return receipt.ReasonCode, nil
	}
	if err := c.TrySend(&packets.Pubrel{PacketID: m.PacketID}); err != nil {
		return 0, err
	}
	_, err = TryAwait[*packets.Pubcomp](c)
	return 0, err
}

// Publish is TryPublish for a message that must be accepted.
func (c *Client) Publish(m *packets.Publish) {
	c.t.Helper()
	if code, err := c.TryPublish(m); code != 0 || err != nil {
		c.t.Fatalf("publishing to %q gives the code 0x%02x and the error %v", m.Topic, code, err)
	}
}

// PublishText publishes each payload in turn.
func (c *Client) PublishText(topic string, qos byte, payloads ...string) {
	c.t.Helper()
	for _, payload := range payloads {
		c.Publish(&packets.Publish{Topic: topic, QoS: qos, Payload: []byte(payload)})
	}
}

// Receive returns the next message, and does not acknowledge it.
func (c *Client) Receive() *packets.Publish {
	c.t.Helper()
	return Await[*packets.Publish](c)
}

// Acknowledge completes the exchange that a message's QoS calls for.
func (c *Client) Acknowledge(m *packets.Publish) {
	c.t.Helper()
	switch m.QoS {
	case 1:
		c.Send(&packets.Puback{PacketID: m.PacketID})
	case 2:
		c.Send(&packets.Pubrec{PacketID: m.PacketID})
		if release := Await[*packets.Pubrel](c); release.PacketID != m.PacketID {
			c.t.Fatalf("PUBREC %d is answered by PUBREL %d", m.PacketID, release.PacketID)
		}
		c.Send(&packets.Pubcomp{PacketID: m.PacketID})
	}
}

// Expect receives and acknowledges a message with each payload in turn, and returns the last.
func (c *Client) Expect(payloads ...string) (last *packets.Publish) {
	c.t.Helper()
	for _, payload := range payloads {
		last = c.Receive()
		if string(last.Payload) != payload {
			c.t.Fatalf("it was sent %.80q on %q, want %.80q", last.Payload, last.Topic, payload)
		}
		c.Acknowledge(last)
	}
	return last
}

// Ping returns once the gateway has read all that the client has sent.
func (c *Client) Ping() {
	c.t.Helper()
	c.Send(new(packets.Pingreq))
	Await[*packets.Pingresp](c)
}

// AwaitEnd reads until the gateway closes the connection. It returns the DISCONNECT packet, or nil if there is none.
func (c *Client) AwaitEnd() (disconnect *packets.Disconnect) {
	c.t.Helper()
	defer c.Conn.Close()
	for {
		p, err := c.TryRead()
		var network *net.OpError
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			c.t.Fatal("the connection has stayed open")
		case errors.Is(err, io.EOF) || errors.As(err, &network):
			return disconnect
		}
		rig.Check(c.t, err)
		if d, ends := p.(*packets.Disconnect); ends {
			disconnect = d
		}
	}
}

// Disconnect says goodbye, and waits for the gateway to close the connection.
func (c *Client) Disconnect() {
	c.t.Helper()
	c.Send(new(packets.Disconnect))
	c.AwaitEnd()
}
