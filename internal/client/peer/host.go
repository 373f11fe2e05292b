// Package peer connects two Agents with QUIC, whatever NATs lie between them.
//
// The caller sends a hello in an ordinary request, and the callee replies with its own. Each hello
// holds the fingerprint of its sender's certificate, and the gateway authenticates each sender.
// The QUIC handshake then runs through the gateway's relay. QUIC sees a single packet connection
// that never changes, the pipe. Below the pipe, a path.Finder punches holes in the NATs and moves
// the packets between the relay and the direct path, so streams do not notice a change of path.
//
// An error from this package is a *wire.Failure, net.ErrClosed, or one from a context or the Carrier.
package peer

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/quic-go/quic-go"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/client/peer/path"
	"github.com/mooring/mooring/internal/codec/peerpb"
	"github.com/mooring/mooring/pkg/wire"
)

// Limits on a Host's connections, those still in their handshake included.
const (
	MaxConns        = 1024
	MaxConnsPerPeer = 32
)

// A Carrier is how a Host reaches other Hosts; pkg/agent implements it. Only Signal may block.
// Relay and WriteTo drop what they cannot send, and do not keep the bytes.
type Carrier interface {
	// Signal delivers a hello to the named Host's Answer. It returns that Host's full name and its reply.
	Signal(ctx context.Context, to string, hello []byte) (from string, reply []byte, err error)
	// Relay sends content through the gateway, to the named Host's Relayed.
	Relay(to string, content []byte)
	// WriteTo sends a UDP datagram, to the Receive of the Host at that address.
	WriteTo(b []byte, to netip.AddrPort)
	// Addresses returns the addresses at which datagrams might reach this Host.
	Addresses() []netip.AddrPort
	// Recheck hints that those addresses may be out of date.
	Recheck()
	// Vouch returns a proof that ties this Host's certificate to its token. With it, the peer can
	// ask a gateway whether that token has been revoked.
	Vouch(fingerprint []byte) *wire.Voucher
}

// A Host holds the peer connections of one Agent. It runs no goroutine while it has none.
type Host struct {
	name     string
	carrier  Carrier
	identity func() (tls.Certificate, error)
	running  sync.WaitGroup

	mu     sync.RWMutex
	conns  map[path.ID]*Conn
	closed bool
}

// NewHost returns the Host of the named Agent. It must be closed.
func NewHost(name string, carrier Carrier) *Host {
	return &Host{name: name, carrier: carrier, identity: sync.OnceValues(newIdentity), conns: make(map[path.ID]*Conn)}
}

// Dial connects to the named Host, and returns once the connection works through the relay.
func (h *Host) Dial(ctx context.Context, name string) (*Conn, error) {
	id, hello, err := h.hello()
	if err != nil {
		return nil, err
	}
	name, reply, err := h.carrier.Signal(ctx, name, hello)
	if err != nil {
		return nil, err
	}
	c, tlsConfig, err := h.register(id, name, reply)
	if err != nil {
		return nil, err
	}
	ready := make(chan struct{})
	go c.run(true, func() (*quic.Conn, error) {
		return c.transport.Dial(c.ctx, Addr(name), tlsConfig, quicConfig)
	}, func() { close(ready) })
	select {
	case <-ready:
		return c, nil
	case <-c.Done():
		return nil, c.Err()
	case <-ctx.Done():
		c.Close()
		return nil, ctx.Err()
	}
}

// Answer accepts a caller's hello and returns the reply. If the handshake then
// succeeds it calls established, which must not block.
func (h *Host) Answer(from string, hello []byte, established func(*Conn)) ([]byte, error) {
	id, reply, err := h.hello()
	if err != nil {
		return nil, err
	}
	c, tlsConfig, err := h.register(id, from, hello)
	if err != nil {
		return nil, err
	}
	c.transport.ConnContext = allowOneHandshake()
	go c.run(false, func() (*quic.Conn, error) {
		listener, err := c.transport.Listen(tlsConfig, quicConfig)
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ctx, cancel := context.WithTimeout(c.ctx, 2*handshakeTimeout)
		defer cancel()
		return listener.Accept(ctx)
	}, func() { established(c) })
	return reply, nil
}

// allowOneHandshake returns a hook that refuses every handshake after the first. QUIC sets no limit
// on handshakes, and each holds memory from its first packet on.
func allowOneHandshake() func(context.Context, *quic.ClientInfo) (context.Context, error) {
	var taken atomic.Bool
	return func(ctx context.Context, _ *quic.ClientInfo) (context.Context, error) {
		if taken.Swap(true) {
			return nil, errors.New("a hello is good for one handshake")
		}
		return ctx, nil
	}
}

// Decline returns a reply to a hello that refuses the connection, for the given reason.
func Decline(format string, args ...any) []byte {
	refusal := wire.Fail(0, format, args...).Text
	reply, _ := proto.Marshal(&peerpb.PeerHello{Refusal: refusal}) // the text of wire.Fail always encodes
	return reply
}

// hello returns a new connection id, and the encoded hello that announces it.
func (h *Host) hello() (id path.ID, hello []byte, err error) {
	identity, err := h.identity()
	if err != nil {
		return id, nil, err
	}
	rand.Read(id[:])
	fingerprint := sha256.Sum256(identity.Certificate[0])
	hello, err = proto.Marshal(&peerpb.PeerHello{Id: id[:], Fingerprint: fingerprint[:], Voucher: h.carrier.Vouch(fingerprint[:])})
	return id, hello, err
}

// register checks the peer's hello and the Host's limits, and adds a connection. The caller must
// start that connection's run.
func (h *Host) register(id path.ID, name string, peerHello []byte) (*Conn, *tls.Config, error) {
	var hello peerpb.PeerHello
	if proto.Unmarshal(peerHello, &hello) == nil && hello.Refusal != "" {
		return nil, nil, wire.Fail(wire.Code_CODE_FORBIDDEN, "%s", hello.Refusal)
	}
	if len(hello.Id) != len(id) || len(hello.Fingerprint) != sha256.Size {
		return nil, nil, wire.Fail(wire.Code_CODE_INVALID,
			"%s does not speak this version's peer protocol; check that it is an Agent, and up to date", name)
	}
	identity, err := h.identity()
	if err != nil {
		return nil, nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	same := 0
	for _, c := range h.conns {
		if c.name == name {
			same++
		}
	}
	switch {
	case h.closed:
		return nil, nil, net.ErrClosed
	case len(h.conns) >= MaxConns || same >= MaxConnsPerPeer:
		return nil, nil, wire.Fail(wire.Code_CODE_BUSY,
			"an Agent holds at most %d peer connections, and %d with one peer; close some, or open more streams on one",
			MaxConns, MaxConnsPerPeer)
	}
	c := newConn(h, name, id, path.ID(hello.Id))
	c.standing = &wire.Standing{Name: name}
	// An oversized voucher is dropped. It would make the whole revocation query fail, and so
	// protect every other peer in that query.
	if proto.Size(hello.Voucher) <= maxVoucher {
		c.standing.Voucher, c.standing.Fingerprint = hello.Voucher, hello.Fingerprint
	}
	h.conns[id] = c
	h.running.Add(1)
	return c, pinnedTLS(identity, hello.Fingerprint), nil
}

func (h *Host) release(c *Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.conns, c.pipe.local)
	h.running.Done()
}

func (h *Host) find(id []byte) *Conn {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.conns[path.ID(id)]
}

// Receive handles a datagram from the UDP socket. It does not block or keep b.
func (h *Host) Receive(b []byte, from netip.AddrPort) {
	if len(b) > 1+idSize && from.IsValid() {
		if c := h.find(b[1:]); c != nil { // in both a QUIC short header and a probe, the id follows the first byte
			c.receive(b, from)
		}
	}
}

// Relayed handles content that the gateway has relayed: the receiver's id, the sender's id and a
// packet. It does not block or keep content.
func (h *Host) Relayed(from string, content []byte) {
	if len(content) < 2*idSize {
		return
	}
	localID := path.ID(content)
	remoteID := path.ID(content[idSize:])
	packet := content[2*idSize:]
	c := h.find(localID[:])
	switch known := c != nil && c.name == from; {
	case known && len(packet) > 0:
		c.receive(packet, path.Relay)
	case known: // without a packet, the sender says that it has no such connection
		c.end(closedByPeer(from))
	case len(packet) > 0: // this Agent has restarted, or its close was lost; say so, to spare the sender its timeout
		h.carrier.Relay(from, appendRelayed(nil, remoteID, localID, nil))
	}
}

// AddressesChanged makes every connection ask the Carrier for its addresses again.
func (h *Host) AddressesChanged() {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, c := range h.conns {
		c.addressesChanged.Notify()
	}
}

// Close ends all connections and waits for them.
func (h *Host) Close() {
	h.mu.Lock()
	h.closed = true
	for _, c := range h.conns {
		c.Abort()
	}
	h.mu.Unlock()
	h.running.Wait()
}
