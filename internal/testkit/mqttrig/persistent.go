package mqttrig

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

const (
	// sendWindow is how many of a Persistent's messages may be unfinished.
	sendWindow = 256
	// retryPause separates a Persistent's connections.
	retryPause = 50 * time.Millisecond
	// subscribeID is the packet id of its SUBSCRIBE. Its messages have the others.
	subscribeID = 1
)

// ErrSessionLost says that a gateway has answered a returning client without "session present".
var ErrSessionLost = errors.New("its session was not present")

// PersistentOptions describe a Persistent. The functions are called one at a time, and must not call the client.
type PersistentOptions struct {
	Version byte
	Login   *packets.Connect
	// Gateways are the addresses that it tries in turn, from the first.
	Gateways []string
	// Subscriptions are made once for each session.
	Subscriptions []packets.SubOptions
	// Patience is how long it waits for a silent gateway. It pings three times in that time.
	Patience time.Duration

	// Received gets each message, except for the repeats that QoS 2 has a client leave out.
	Received func(*packets.Publish)
	// Answered gets the reason code in a message's PUBACK or PUBREC.
	Answered func(m *packets.Publish, code byte)
	// Failed gets what no fault of a server excuses: ErrSessionLost, or a breach of the protocol. The client carries on.
	Failed func(error)
}

// A Persistent is a client that resumes its session on the next gateway whenever its connection ends. It is for
// tests that break servers. It keeps its side of each exchange exactly as the standard says, so any loss, repeat or
// change of order is the servers'. Paho's client for 3.1.1 does not, since it repeats messages with QoS 2.
type Persistent struct {
	options PersistentOptions
	ready   chan struct{}
	window  chan struct{} // has an element for each exchange

	mu          sync.Mutex
	conn        net.Conn // nil between connections
	connections int
	subscribed  bool
	lastID      uint16
	sending     []*exchange     // in the order of Publish
	unreleased  map[uint16]bool // the packet ids of the messages with QoS 2 that it has received
}

// An exchange is a message that the client has yet to finish sending.
type exchange struct {
	message  *packets.Publish
	received bool // PUBREC has come, so only PUBREL may be repeated.
}

// NewPersistent returns a client that connects once Run is called.
func NewPersistent(options PersistentOptions) *Persistent {
	return &Persistent{options: options, ready: make(chan struct{}), window: make(chan struct{}, sendWindow), unreleased: make(map[uint16]bool)}
}

// Ready is closed once the client has its session and its subscriptions.
func (p *Persistent) Ready() <-chan struct{} { return p.ready }

// Connections returns how many times the client has logged in.
func (p *Persistent) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.connections
}

// Publish takes a message with QoS 1 or 2, and sends it until it is answered. It waits while too many are unfinished.
func (p *Persistent) Publish(ctx context.Context, m *packets.Publish) error {
	select {
	case p.window <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// It takes the lowest free id that follows the last, within a small range, so that ids are soon used again.
	for taken := true; taken; taken = p.find(p.lastID) >= 0 {
		p.lastID = max((p.lastID+1)%(2*sendWindow), subscribeID+1)
	}
	m.PacketID = p.lastID
	p.sending = append(p.sending, &exchange{message: m})
	p.sendMessage(m)
	return nil
}

// Drop closes the connection without a goodbye, so that the client moves to the next gateway.
func (p *Persistent) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn != nil {
		p.conn.Close()
	}
}

// Run keeps the client connected until ctx ends.
func (p *Persistent) Run(ctx context.Context) {
	for try := 0; ctx.Err() == nil; try++ {
		p.serve(ctx, p.options.Gateways[try%len(p.options.Gateways)])
		time.Sleep(retryPause)
	}
}

// serve makes one connection, and returns when that has ended.
func (p *Persistent) serve(ctx context.Context, gateway string) {
	dialer := net.Dialer{Timeout: p.options.Patience / 3}
	conn, err := dialer.DialContext(ctx, "tcp", gateway)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var pinger sync.WaitGroup
	pinger.Go(func() { p.pingUntilDone(ctx, conn) })
	defer pinger.Wait()
	defer cancel()

	p.write(conn, p.options.Login)
	in := bufio.NewReader(conn)
	for conn.SetReadDeadline(time.Now().Add(p.options.Patience)) == nil {
		packet, err := Decode(in, p.options.Version)
		if err != nil || !p.handle(conn, packet) {
			break
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn = nil
}

// pingUntilDone closes the connection when ctx ends.
func (p *Persistent) pingUntilDone(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(p.options.Patience / 3):
			p.mu.Lock()
			p.send(new(packets.Pingreq))
			p.mu.Unlock()
		}
	}
}

// handle answers one packet, and reports whether the connection goes on.
func (p *Persistent) handle(conn net.Conn, packet packets.Packet) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch packet := packet.(type) {
	case *packets.Connack:
		if packet.ReasonCode != 0 {
			return false
		}
		p.conn = conn
		p.resume(packet.SessionPresent)
	case *packets.Suback:
		if slices.Max(packet.Reasons) > 2 {
			return false
		}
		p.markSubscribed()
	case *packets.Publish:
		p.receive(packet)
	case *packets.Pubrel:
		delete(p.unreleased, packet.PacketID)
		p.send(&packets.Pubcomp{PacketID: packet.PacketID})
	case *packets.Puback:
		p.onAnswer(packet.PacketID, 1, packet.ReasonCode)
	case *packets.Pubrec:
		p.onAnswer(packet.PacketID, 2, packet.ReasonCode)
	case *packets.Pubcomp:
		if i := p.find(packet.PacketID); i >= 0 && p.sending[i].received {
			p.finish(i)
		} else {
			p.options.Failed(fmt.Errorf("PUBCOMP %d answers no PUBREL", packet.PacketID))
		}
	case *packets.Disconnect:
		if code := packet.ReasonCode; code == packets.DisconnectMalformedPacket || code == packets.DisconnectProtocolError {
			p.options.Failed(fmt.Errorf("DISCONNECT has the code 0x%02x: %s", code, packet.Properties.ReasonString))
		}
		return false
	}
	return true
}

// resume repeats on a new connection all that is unfinished.
func (p *Persistent) resume(sessionPresent bool) {
	p.connections++
	if p.connections > 1 && !sessionPresent {
		p.options.Failed(ErrSessionLost)
		p.subscribed = false
		clear(p.unreleased)
	}
	if len(p.options.Subscriptions) == 0 {
		p.markSubscribed()
	} else if !p.subscribed {
		p.send(&packets.Subscribe{PacketID: subscribeID, Subscriptions: p.options.Subscriptions})
	}
	for _, e := range p.sending {
		if e.received {
			p.send(&packets.Pubrel{PacketID: e.message.PacketID})
		} else {
			p.sendMessage(e.message)
		}
	}
}

func (p *Persistent) markSubscribed() {
	p.subscribed = true
	select {
	case <-p.ready:
	default:
		close(p.ready)
	}
}

func (p *Persistent) receive(m *packets.Publish) {
	if m.QoS < 2 || !p.unreleased[m.PacketID] {
		p.options.Received(m)
	}
	switch m.QoS {
	case 1:
		p.send(&packets.Puback{PacketID: m.PacketID})
	case 2:
		p.unreleased[m.PacketID] = true
		p.send(&packets.Pubrec{PacketID: m.PacketID})
	}
}

// onAnswer handles the PUBACK of a message with QoS 1, or the PUBREC of one with QoS 2.
func (p *Persistent) onAnswer(packetID uint16, qos, code byte) {
	i := p.find(packetID)
	if i < 0 || p.sending[i].received || p.sending[i].message.QoS != qos {
		p.options.Failed(fmt.Errorf("no message with QoS %d awaits an answer with the packet id %d", qos, packetID))
		return
	}
	e := p.sending[i]
	p.options.Answered(e.message, code)
	if qos == 1 || code >= packets.PubrecUnspecifiedError {
		p.finish(i)
		return
	}
	e.received = true
	p.send(&packets.Pubrel{PacketID: packetID})
}

// find returns the index of an exchange, or -1.
func (p *Persistent) find(packetID uint16) int {
	return slices.IndexFunc(p.sending, func(e *exchange) bool { return e.message.PacketID == packetID })
}

func (p *Persistent) finish(i int) {
	p.sending = slices.Delete(p.sending, i, i+1)
	<-p.window
}

func (p *Persistent) sendMessage(m *packets.Publish) {
	if p.conn != nil {
		p.send(m)
		m.Duplicate = true
	}
}

// send does nothing between connections, because resume repeats what matters.
func (p *Persistent) send(packet packets.Packet) {
	if p.conn != nil {
		p.write(p.conn, packet)
	}
}

// write closes the connection if it fails, which serve then notices.
func (p *Persistent) write(conn net.Conn, packet packets.Packet) {
	var encoded bytes.Buffer
	err := errors.Join(Encode(&encoded, packet, p.options.Version), conn.SetWriteDeadline(time.Now().Add(p.options.Patience)))
	if err == nil {
		_, err = conn.Write(encoded.Bytes())
	}
	if err != nil {
		conn.Close()
	}
}
