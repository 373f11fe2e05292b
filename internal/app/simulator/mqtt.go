package simulator

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
)

// answerTimeout limits the wait for a CONNACK or a SUBACK.
const answerTimeout = 30 * time.Second

var errRefused = errors.New("the gateway has refused it")

// An mqttClient is as much of an MQTT client as a simulated device needs. It knows QoS 0 and 1, and resends nothing.
// One goroutine at a time may use it.
type mqttClient struct {
	conn    net.Conn
	version packet.Version
	parser  packet.Parser
	buffer  [4 << 10]byte
	lastID  uint16
}

// newMQTTClient returns a client that has sent nothing. Without TLS, secure is nil.
func newMQTTClient(conn net.Conn, secure *tls.Config, version packet.Version) *mqttClient {
	if secure != nil {
		conn = tls.Client(conn, secure)
	}
	return &mqttClient{conn: conn, version: version, parser: packet.Parser{MaxSize: math.MaxInt32}} // The gateway limits the size.
}

// connect logs in with the client's version.
func (c *mqttClient) connect(connect *packet.Connect) error {
	connect.Version = c.version
	p, err := c.call(connect.Append(nil), packet.TypeConnack)
	if err != nil {
		return err
	}
	code, malformed := packet.ParseConnackCode(p)
	switch {
	case malformed != nil:
		return malformed
	case code != 0:
		return fmt.Errorf("%w: CONNACK has the code 0x%02x, and the gateway's log has the cause", errRefused, code)
	}
	return nil
}

// subscribe makes the connection's first subscription, with QoS 1.
func (c *mqttClient) subscribe(filter string) error {
	subscribe := packet.Subscribe{PacketID: c.nextID(), Filters: []packet.Filter{{Text: filter, QoS: 1}}}
	p, err := c.call(subscribe.Append(nil, c.version), packet.TypeSuback)
	if err != nil {
		return err
	}
	answer, malformed := packet.ParseSuback(p, c.version)
	switch {
	case malformed != nil:
		return malformed
	case slices.ContainsFunc(answer.Reasons, packet.Reason.IsFailure):
		return fmt.Errorf("%w: SUBACK has the code 0x%02x, and `mooring who NAME` has the cause", errRefused, answer.Reasons)
	}
	return nil
}

// publish sends a message, and does not wait for its PUBACK.
func (c *mqttClient) publish(m *packet.Publish) error {
	if m.QoS > 0 {
		m.PacketID = c.nextID()
	}
	return c.write(m.Append(nil, c.version))
}

// answer publishes a reply if a message has a response topic, and acknowledges the message if its QoS asks for that.
func (c *mqttClient) answer(m *packet.Publish, text string) error {
	var encoded []byte
	if topic, asked := m.Properties.Find(packet.ResponseTopic); asked {
		reply := packet.Publish{Topic: topic.Bytes, Payload: []byte(text)}
		if correlation, given := m.Properties.Find(packet.CorrelationData); given {
			reply.Properties = reply.Properties.Add(packet.CorrelationData, string(correlation.Bytes))
		}
		encoded = reply.Append(encoded, c.version)
	}
	if m.QoS > 0 {
		encoded = packet.Ack{Type: packet.TypePuback, PacketID: m.PacketID}.Append(encoded, c.version)
	}
	return c.write(encoded)
}

// call sends a packet and returns the next one that arrives, which must be of the given kind.
func (c *mqttClient) call(encoded []byte, want packet.Type) (packet.Packet, error) {
	if err := c.write(encoded); err != nil {
		return packet.Packet{}, err
	}
	p, err := c.read(time.Now().Add(answerTimeout))
	if err == nil && p.Type != want {
		err = fmt.Errorf("%v has come instead of %v", p.Type, want)
	}
	return p, err
}

// read returns the next packet, which is valid until the next call. After a timeout, it may be called again.
func (c *mqttClient) read(deadline time.Time) (packet.Packet, error) {
	if err := c.conn.SetReadDeadline(deadline); err != nil {
		return packet.Packet{}, err
	}
	for {
		p, whole, malformed := c.parser.Next()
		if malformed != nil {
			return p, malformed
		}
		if whole {
			return p, nil
		}
		c.parser.Keep()
		n, err := c.conn.Read(c.buffer[:])
		if n == 0 && err != nil {
			return p, err
		}
		c.parser.Feed(c.buffer[:n])
	}
}

func (c *mqttClient) write(encoded []byte) error {
	_, err := c.conn.Write(encoded)
	return err
}

func (c *mqttClient) nextID() uint16 {
	c.lastID = max(c.lastID+1, 1)
	return c.lastID
}
