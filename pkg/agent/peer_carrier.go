package agent

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mooring/mooring/internal/client/peer"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// Requests whose type has reservedPrefix are for the Agent itself, never for a handler.
	reservedPrefix = "mooring."
	helloType      = wire.PeerCallType
	// With more than maxRelayQueue bytes waiting for the Sender, relayed packets are dropped, and QUIC slows down.
	maxRelayQueue = 1 << 20
)

// peers holds an Agent's state for peer connections. It is empty until Dial or Listen is called.
// Its fields are interfaces, so that the linker can leave most of QUIC out of a program that
// calls neither.
type peers struct {
	host       atomic.Pointer[packetSink]
	goroutines sync.WaitGroup // revocationLoop, and those that decide whether to accept a caller
	listener   helloHandler   // guarded by Agent.mu
}

// packetSink is the part of *peer.Host that every Agent links.
type packetSink interface {
	Receive(b []byte, from netip.AddrPort)
	Relayed(from string, content []byte)
	AddressesChanged()
	Close()
}

// helloHandler is the part of *Listener that every Agent links.
type helloHandler interface{ onHello(*delivery, *Message) }

// peerHost returns the Agent's peer.Host, which it creates on first use.
func (a *Agent) peerHost() (*peer.Host, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ctx.Err() != nil {
		return nil, context.Cause(a.ctx)
	}
	if a.peers.host.Load() == nil {
		host := peer.NewHost(a.name, carrier{a})
		a.peers.host.Store(new(packetSink(host)))
		a.peers.goroutines.Go(func() { a.revocationLoop(host) })
	}
	return (*a.peers.host.Load()).(*peer.Host), nil
}

func (p *peers) onDatagram(b []byte, from netip.AddrPort) {
	if host := p.host.Load(); host != nil {
		(*host).Receive(b, from)
	}
}

func (p *peers) onRelay(payload []byte) error {
	var m codec.Envelope
	err := m.Parse(payload)
	if host := p.host.Load(); host != nil && err == nil {
		(*host).Relayed(string(m.From), m.Content)
	}
	return err
}

func (p *peers) onSessionChange() {
	if host := p.host.Load(); host != nil {
		(*host).AddressesChanged()
	}
}

// close ends all peer connections. The caller must not hold Agent.mu.
func (p *peers) close() {
	if host := p.host.Load(); host != nil {
		(*host).Close()
	}
}

// onReserved answers a request of a reserved type. The caller holds a.mu.
func (a *Agent) onReserved(d *delivery, m *Message) {
	switch {
	case m.Type != helloType:
		d.answer(nil, wire.Fail(wire.Code_CODE_HANDLER, "types that start with %q are reserved; choose another", reservedPrefix))
	case a.peers.listener == nil:
		_ = d.reply(&Message{Body: peer.Decline("%s takes no peer connections; run `mooring serve` there, or call Listen", a.name)})
	default:
		a.peers.listener.onHello(d, m)
	}
}

// A carrier implements peer.Carrier with the Agent's gateway connection and its login session's UDP socket.
type carrier struct{ *Agent }

func (c carrier) Signal(ctx context.Context, to string, hello []byte) (string, []byte, error) {
	reply, err := c.Request(ctx, to, &Message{Type: helloType, Body: hello})
	if err != nil {
		return "", nil, err
	}
	return reply.From, reply.Body, nil
}

func (c carrier) Relay(to string, content []byte) {
	c.mu.Lock()
	conn := c.conn
	c.mu.Unlock()
	if conn != nil && conn.out.Queued() < maxRelayQueue {
		conn.sendEnvelope(wire.KindRelay, &codec.Envelope{To: []byte(to), Content: content})
	}
}

func (c carrier) WriteTo(b []byte, to netip.AddrPort) {
	if c.login != nil {
		_ = c.login.WriteTo(b, to) // a path that cannot be sent on fails its check
	}
}

func (c carrier) Addresses() []netip.AddrPort {
	if c.login == nil {
		return nil
	}
	session := c.login.Status()
	if !session.Public.IsValid() {
		return nil
	}
	return slices.Compact([]netip.AddrPort{session.Local, session.Public})
}

func (c carrier) Recheck() {
	if c.login != nil {
		c.login.HeartbeatNow()
	}
}

func (c carrier) Vouch(fingerprint []byte) *wire.Voucher { return c.token.Load().Vouch(fingerprint) }
