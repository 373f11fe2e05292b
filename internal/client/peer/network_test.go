package peer_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/client/peer"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	directDelay = 10 * time.Millisecond
	relayDelay  = 25 * time.Millisecond
)

var loginServer = netip.MustParseAddrPort("198.51.100.1:3478")

// A network is a gateway and some hosts behind NATs, in memory. It needs a synctest bubble.
type network struct {
	t              *testing.T
	direct, relays chan delivery

	mu                 sync.Mutex
	hosts              map[string]*host
	random             *rand.Rand
	numbers            byte
	loss               float64
	udpDown, relayDown bool
	strays             int                 // datagrams to an address that is nobody's
	tamper             func([]byte) []byte // changes hellos and their replies
}

type delivery struct {
	at time.Time
	do func()
}

func newNetwork(t *testing.T) *network {
	n := &network{
		t: t, direct: make(chan delivery, 256), relays: make(chan delivery, 256),
		hosts: make(map[string]*host), random: rand.New(rand.NewPCG(1, 2)), numbers: 1, tamper: bytes.Clone,
	}
	var wires sync.WaitGroup
	for _, wire := range []chan delivery{n.direct, n.relays} {
		wires.Go(func() {
			for d := range wire {
				time.Sleep(time.Until(d.at))
				d.do()
			}
		})
	}
	t.Cleanup(func() {
		n.set(func() { n.udpDown, n.relayDown = true, true })
		close(n.direct)
		close(n.relays)
		wires.Wait()
	})
	return n
}

func (n *network) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

func post(wire chan delivery, delay time.Duration, do func()) {
	select {
	case wire <- delivery{time.Now().Add(delay), do}:
	default: // a full wire drops
	}
}

// A host is a peer.Carrier.
type host struct {
	*peer.Host
	net      *network
	name     string
	kind     nat.Kind
	accepted chan *peer.Conn

	// Guarded by net.mu.
	ip     netip.Addr
	sentTo map[netip.AddrPort]uint16 // from which public port
	known  []netip.AddrPort
}

func (n *network) add(name string, kind nat.Kind) *host {
	h := &host{net: n, name: name, kind: kind, accepted: make(chan *peer.Conn, peer.MaxConnsPerPeer)}
	h.Host = peer.NewHost(name, h)
	n.t.Cleanup(h.Close)
	n.set(func() { n.hosts[name] = h })
	h.rebind()
	h.Recheck()
	return h
}

// rebind moves the host to a new public address, without telling it.
func (h *host) rebind() {
	h.net.set(func() {
		h.net.numbers++
		h.ip, h.sentTo = netip.AddrFrom4([4]byte{198, 51, 100, h.net.numbers}), make(map[netip.AddrPort]uint16)
	})
}

func (h *host) source(to netip.AddrPort) netip.AddrPort {
	if h.sentTo[to] == 0 {
		h.sentTo[to] = 4000
		if h.kind == nat.Symmetric {
			h.sentTo[to] += uint16(len(h.sentTo))
		}
	}
	return netip.AddrPortFrom(h.ip, h.sentTo[to])
}

func (h *host) admits(from netip.AddrPort, port uint16) bool {
	for to, mapped := range h.sentTo {
		if mapped == port && (to == from || h.kind == nat.Open || h.kind == nat.FullCone || h.kind == nat.RestrictedCone && to.Addr() == from.Addr()) {
			return true
		}
	}
	return false
}

func (h *host) WriteTo(b []byte, to netip.AddrPort) {
	n := h.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.udpDown || h.kind == nat.UDPBlocked || n.random.Float64() < n.loss {
		return
	}
	from, b := h.source(to), bytes.Clone(b)
	for _, other := range n.hosts {
		if other.ip == to.Addr() {
			post(n.direct, directDelay, func() {
				var admitted bool
				n.set(func() { admitted = other.admits(from, to.Port()) })
				if admitted {
					other.Receive(b, from)
				}
			})
			return
		}
	}
	n.strays++
}

func (h *host) Relay(to string, content []byte) {
	h.net.set(func() {
		if other, content := h.net.hosts[to], bytes.Clone(content); !h.net.relayDown {
			post(h.net.relays, relayDelay, func() { other.Relayed(h.name, content) })
		}
	})
}

func (h *host) Signal(_ context.Context, to string, hello []byte) (string, []byte, error) {
	var callee *host
	h.net.set(func() { callee = h.net.hosts[to] })
	time.Sleep(relayDelay)
	reply, err := callee.Answer(h.name, h.net.tamper(hello), func(c *peer.Conn) { callee.accepted <- c })
	time.Sleep(relayDelay)
	return to, h.net.tamper(reply), err
}

func (h *host) Addresses() (known []netip.AddrPort) {
	h.net.set(func() { known = h.known })
	return known
}

// Recheck is a heartbeat.
func (h *host) Recheck() {
	if h.kind != nat.UDPBlocked {
		h.net.set(func() { h.known = []netip.AddrPort{h.source(loginServer)} })
		h.AddressesChanged()
	}
}

func (h *host) connect(callee *host) (near, far *peer.Conn) {
	h.net.t.Helper()
	near, err := h.Dial(h.net.t.Context(), callee.name)
	if err != nil {
		h.net.t.Fatal(err)
	}
	return near, <-callee.accepted
}

func (h *host) Vouch([]byte) *wire.Voucher { return nil }
