// Package peer connects two Agents with QUIC, whatever lies between them.
//
// The two exchange certificate fingerprints in a request, whose senders the
// gateway vouches for, and shake hands through the gateway's relay. QUIC sees one
// unchanging pipe. Beneath it a path.Finder punches holes and moves the packets
// between the relay and the direct path, so no stream notices.
//
// Errors are a *wire.Failure, net.ErrClosed, or what a context or the Carrier gave.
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

// A Carrier is a Host's way to others. Only Signal may block; the others drop
// what they cannot send, and do not keep the bytes.
type Carrier interface {
	// Signal takes a hello to the named Host's Answer, and returns its reply and its full name.
	Signal(ctx context.Context, to string, hello []byte) (from string, reply []byte, err error)
	// Relay sends to the named Host's Relayed.
	Relay(to string, content []byte)
	// WriteTo sends a datagram, for a Host's Receive.
	WriteTo(b []byte, to netip.AddrPort)
	// Addresses returns where datagrams might reach this Host.
	Addresses() []netip.AddrPort
	// Recheck hints that those addresses may be out of date.
	Recheck()
	// Vouch ties this Host's certificate to its token.
	Vouch(fingerprint []byte) *wire.Voucher
}

// A Host holds the peer connections of one Agent. Without any it runs no goroutine.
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

// Dial returns once the connection works through the relay.
func (h *Host) Dial(ctx context.Context, name string) (*Conn, error) {
	id, hello, err := h.hello()
	if err != nil {
		return nil, err
	}
	name, reply, err := h.carrier.Signal(ctx, name, hello)
	if err != nil {
		return nil, err
	}
	c, security, err := h.admit(id, name, reply)
	if err != nil {
		return nil, err
	}
	ready := make(chan struct{})
	go c.run(true, func() (*quic.Conn, error) {
		return c.transport.Dial(c.ctx, Addr(name), security, quicConfig)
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
	c, security, err := h.admit(id, from, hello)
	if err != nil {
		return nil, err
	}
	c.transport.ConnContext = onlyOne()
	go c.run(false, func() (*quic.Conn, error) {
		listener, err := c.transport.Listen(security, quicConfig)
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

// onlyOne refuses every handshake after the first. QUIC sets no bound on them,
// and each holds memory from its first packet on.
func onlyOne() func(context.Context, *quic.ClientInfo) (context.Context, error) {
	var taken atomic.Bool
	return func(ctx context.Context, _ *quic.ClientInfo) (context.Context, error) {
		if taken.Swap(true) {
			return nil, errors.New("a hello is good for one handshake")
		}
		return ctx, nil
	}
}

// Decline returns the reply that turns a caller away.
func Decline(format string, args ...any) []byte {
	reply, _ := proto.Marshal(&peerpb.PeerHello{Refusal: wire.Fail(0, format, args...).Text}) // Fail makes only what encodes
	return reply
}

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

// admit makes room for a connection, which the caller must run.
func (h *Host) admit(id path.ID, name string, theirs []byte) (*Conn, *tls.Config, error) {
	var hello peerpb.PeerHello
	if proto.Unmarshal(theirs, &hello) == nil && hello.Refusal != "" {
		return nil, nil, wire.Fail(wire.Code_CODE_FORBIDDEN, "%s", hello.Refusal)
	}
	if len(hello.Id) != len(id) || len(hello.Fingerprint) != sha256.Size {
		return nil, nil, wire.Fail(wire.Code_CODE_INVALID, "%s does not speak this version's peer protocol; check that it is an Agent, and up to date", name)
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
			"an Agent holds at most %d peer connections, and %d with one peer; close some, or open more streams on one", MaxConns, MaxConnsPerPeer)
	}
	c := newConn(h, name, id, path.ID(hello.Id))
	c.standing = &wire.Standing{Name: name}
	if proto.Size(hello.Voucher) <= maxVoucher { // one that spoilt the question would shield all who are in it
		c.standing.Voucher, c.standing.Fingerprint = hello.Voucher, hello.Fingerprint
	}
	h.conns[id] = c
	h.running.Add(1)
	return c, pinned(identity, hello.Fingerprint), nil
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

// Receive takes a datagram from the socket. It does not block or keep b.
func (h *Host) Receive(b []byte, from netip.AddrPort) {
	if len(b) > 1+idSize && from.IsValid() {
		if c := h.find(b[1:]); c != nil {
			c.receive(b, from)
		}
	}
}

// Relayed takes what the gateway has relayed. It does not block or keep content.
func (h *Host) Relayed(from string, content []byte) {
	if len(content) < 2*idSize {
		return
	}
	ours, theirs, packet := path.ID(content), path.ID(content[idSize:]), content[2*idSize:]
	c := h.find(ours[:])
	switch known := c != nil && c.name == from; {
	case known && len(packet) > 0:
		c.receive(packet, path.Relay)
	case known:
		c.end(left(from))
	case len(packet) > 0: // this Agent has restarted, or its farewell was lost: spare the other the timeout
		h.carrier.Relay(from, appendRelayed(nil, theirs, ours, nil))
	}
}

// AddressesChanged has every connection ask the Carrier for them again.
func (h *Host) AddressesChanged() {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, c := range h.conns {
		c.moved.Notify()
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
