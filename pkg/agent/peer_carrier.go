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
	helloType      = reservedPrefix + "peer"
	// Past maxRelayQueue bytes on the link, relayed packets are dropped, and QUIC slows down.
	maxRelayQueue = 1 << 20
)

// peers is an Agent's part in peer connections. It is empty until Dial or Listen,
// and holds interfaces so that a program which calls neither links little of QUIC.
type peers struct {
	host     atomic.Pointer[packetSink]
	deciding sync.WaitGroup // on callers, and on whether peers may stay
	listener callee         // guarded by Agent.mu
}

type packetSink interface {
	Receive(b []byte, from netip.AddrPort)
	Relayed(from string, content []byte)
	AddressesChanged()
	Close()
}

type callee interface{ onHello(*delivery, *Message) }

func (a *Agent) peerHost() (*peer.Host, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ctx.Err() != nil {
		return nil, context.Cause(a.ctx)
	}
	if a.peers.host.Load() == nil {
		host := peer.NewHost(a.name, carrier{a})
		a.peers.host.Store(new(packetSink(host)))
		a.peers.deciding.Go(func() { a.reviewPeers(host) })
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

// close ends all connections. The caller does not hold Agent.mu.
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

// A carrier lends the Agent's link and socket to a peer.Host.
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
	l := c.link
	c.mu.Unlock()
	if l != nil && l.out.Queued() < maxRelayQueue {
		l.sendLive(wire.KindRelay, &codec.Envelope{To: []byte(to), Content: content})
	}
}

func (c carrier) WriteTo(b []byte, to netip.AddrPort) {
	if c.uplink != nil {
		_ = c.uplink.WriteTo(b, to) // a path that cannot be sent on fails its check
	}
}

func (c carrier) Addresses() []netip.AddrPort {
	if c.uplink == nil {
		return nil
	}
	session := c.uplink.Status()
	if !session.Public.IsValid() {
		return nil
	}
	return slices.Compact([]netip.AddrPort{session.Local, session.Public})
}

func (c carrier) Recheck() {
	if c.uplink != nil {
		c.uplink.Beat()
	}
}
