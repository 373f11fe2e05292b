//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/wire"
)

const mqttTopic = "news"

// An mqttBroker is Mooring or mosquitto, used through the same MQTT 3.1.1 client. With QoS 1, all sessions are persistent.
type mqttBroker struct {
	running  processes
	address  string
	qos      byte
	password func(name string) (string, error) // nil for anonymous clients
}

// startMooringForMQTT runs `mooring up` with MQTT. mosquitto has no TLS by default, so Mooring's is turned off.
func (r *round) startMooringForMQTT(s setup) (*mqttBroker, error) {
	m, err := r.startMooring(s, "--mqtt.listen=127.0.0.1:0", "--mqtt.tls=false")
	return &mqttBroker{running: m.running, address: m.MQTT, qos: s.qos, password: func(name string) (string, error) {
		t, err := m.key.Issue(&wire.Claims{Name: name}, time.Now())
		if err != nil {
			return "", err
		}
		return t.Text(), nil
	}}, err
}

func (b *mqttBroker) servers() processes                    { return b.running }
func (b *mqttBroker) stored(context.Context) (int64, error) { return 0, errors.ErrUnsupported }

func (b *mqttBroker) connect(ctx context.Context, config clientConfig) (client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", b.address)
	if err != nil {
		return nil, err
	}
	if err := b.logIn(conn, config); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	c := &mqttClient{conn: conn, qos: b.qos, out: bufio.NewWriterSize(conn, 64<<10), pending: make(chan struct{}, 1)}
	c.running.Go(func() { c.read(config.receive) })
	c.running.Go(c.flushWhenPending)
	return c, nil
}

// logIn connects a client, and subscribes it if it is a receiver.
func (b *mqttBroker) logIn(conn net.Conn, config clientConfig) error {
	login := packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
	login.ProtocolName = "MQTT"
	login.ProtocolVersion = byte(packet.V311)
	login.ClientIdentifier = config.name
	login.CleanSession = b.qos == 0
	login.Keepalive = 600
	if b.password != nil {
		password, err := b.password(config.name)
		if err != nil {
			return err
		}
		login.UsernameFlag = true
		login.PasswordFlag = true
		login.Password = []byte(password)
	}
	answer, err := exchange(conn, login)
	if connack, ok := answer.(*packets.ConnackPacket); !ok || connack.ReturnCode != 0 {
		return errors.Join(err, fmt.Errorf("CONNECT is answered by %v", answer))
	}
	if config.receive == nil {
		return nil
	}
	subscribe := packets.NewControlPacket(packets.Subscribe).(*packets.SubscribePacket)
	subscribe.MessageID = 1
	subscribe.Topics = []string{config.name}
	subscribe.Qoss = []byte{b.qos}
	if config.topic {
		subscribe.Topics = []string{mqttTopic}
	}
	answer, err = exchange(conn, subscribe)
	if suback, ok := answer.(*packets.SubackPacket); !ok || suback.ReturnCodes[0] != b.qos {
		return errors.Join(err, fmt.Errorf("SUBSCRIBE is answered by %v", answer))
	}
	return nil
}

func exchange(conn net.Conn, p packets.ControlPacket) (answer packets.ControlPacket, _ error) {
	if err := errors.Join(conn.SetDeadline(time.Now().Add(waitTimeout)), p.Write(conn)); err != nil {
		return nil, err
	}
	answer, err := packets.ReadPacket(conn)
	return answer, errors.Join(err, conn.SetDeadline(time.Time{}))
}

// An mqttClient batches its writes, as nats.go does: it appends packets to a buffer, which another goroutine flushes.
// A client that writes each packet by itself, as Paho does, would be the limit on both sides.
type mqttClient struct {
	client  // Only notify and publish are measured.
	conn    net.Conn
	qos     byte
	pending chan struct{} // holds a token while out may have bytes; closed by read
	running sync.WaitGroup

	mu     sync.Mutex
	out    *bufio.Writer
	lastID uint16
	closed bool
}

func (c *mqttClient) notify(_ context.Context, to string, body []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := packet.Publish{Topic: []byte(to), Payload: body, QoS: c.qos}
	c.lastID = max(c.lastID+1, 1) // A flow's window keeps far fewer in flight.
	m.PacketID = c.lastID
	return c.write(m.Append(c.out.AvailableBuffer(), packet.V311))
}

func (c *mqttClient) publish(ctx context.Context, body []byte) error {
	return c.notify(ctx, mqttTopic, body)
}

// write queues packets. The caller holds c.mu.
func (c *mqttClient) write(encoded []byte) error {
	if c.closed {
		return errors.New("the MQTT connection has ended")
	}
	if c.out.Buffered() == 0 || len(encoded) > c.out.Available() {
		select {
		case c.pending <- struct{}{}:
		default:
		}
	}
	_, err := c.out.Write(encoded)
	return err
}

func (c *mqttClient) flushWhenPending() {
	for range c.pending {
		c.mu.Lock()
		_ = c.out.Flush() // The next write reports the error.
		c.mu.Unlock()
	}
}

// read passes the messages to receive and acknowledges them, until the connection ends. The trial notices any that are missing.
func (c *mqttClient) read(receive func(body []byte)) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.closed = true
		close(c.pending)
	}()
	parser := packet.Parser{MaxSize: 1 << 20}
	buffer := make([]byte, 512) // It grows once the client is busy, so that thousands of idle ones fit into memory.
	var acks []byte
	for {
		n, err := c.conn.Read(buffer)
		parser.Feed(buffer[:n])
		acks = acks[:0]
		for p, whole, _ := parser.Next(); whole; p, whole, _ = parser.Next() {
			var m packet.Publish
			if p.Type != packet.TypePublish || m.Parse(p, packet.V311) != nil {
				continue
			}
			receive(m.Payload)
			if m.QoS > 0 {
				acks = packet.Ack{Type: packet.TypePuback, PacketID: m.PacketID}.Append(acks, packet.V311)
			}
		}
		parser.Keep()
		if len(acks) > 0 && err == nil {
			_, err = c.conn.Write(acks) // A receiver writes nothing else.
		}
		if err != nil {
			return
		}
		if n == len(buffer) && n < 64<<10 {
			buffer = make([]byte, 64<<10)
		}
	}
}

func (c *mqttClient) close() {
	c.conn.Close()
	c.running.Wait()
}
