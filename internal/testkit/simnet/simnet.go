// Package simnet is an internet in memory, with NATs, firewalls and bad links.
// It needs no privileges, and under testing/synctest it takes no time.
package simnet

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"
)

// A Packet is a datagram on the public internet.
type Packet struct {
	From, To netip.AddrPort
	Data     []byte
}

// A Link describes a host's connection, in each direction.
type Link struct {
	Delay, Jitter time.Duration // each datagram takes Delay and a random part of Jitter
	Loss, Double  float64       // the shares of datagrams that are lost, and that arrive twice
}

// An Internet connects hosts. One lock covers it and everything on it.
type Internet struct {
	mu     sync.Mutex
	random *rand.Rand
	hosts  map[netip.Addr]*Host // by public address
	filter func(Packet) bool
}

// New returns an empty Internet whose losses and delays are random, from the given seed.
func New(seed uint64) *Internet {
	return &Internet{random: rand.New(rand.NewPCG(seed, 0)), hosts: make(map[netip.Addr]*Host)}
}

// Filter calls pass with every later packet, one at a time, and drops the packet if pass
// returns false. It runs under the lock, so pass must not call into the Internet.
func (in *Internet) Filter(pass func(Packet) bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.filter = pass
}

// Inject delivers a packet, whatever its source claims to be.
func (in *Internet) Inject(p Packet) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.route(p)
}

// Host adds a host with the given public addresses.
func (in *Internet) Host(ips ...string) *Host {
	in.mu.Lock()
	defer in.mu.Unlock()
	h := &Host{in: in, udp: make(map[netip.AddrPort]*conn), tcp: make(map[uint16]*listener), port: firstEphemeralPort}
	for _, text := range ips {
		ip := netip.MustParseAddr(text)
		h.ips = append(h.ips, ip)
		in.hosts[ip] = h
	}
	return h
}

// HostBehind adds a host whose traffic passes a router with the given public address.
func (in *Internet) HostBehind(r Router, public string) *Host {
	h := in.Host(public)
	h.router = &router{Router: r, public: h.ips[0], port: 10000}
	h.router.forget()
	if r.Translates() {
		h.ips = []netip.Addr{netip.MustParseAddr("192.168.0.2")}
	}
	return h
}

func (in *Internet) route(p Packet) {
	if h := in.hosts[p.To.Addr()]; h != nil {
		p.Data = bytes.Clone(p.Data)
		in.cross(h.link, func() { h.receive(p) })
	}
}

// cross calls arrive, under the lock, once for each copy of a datagram that survives the link.
func (in *Internet) cross(l Link, arrive func()) {
	copies := 1
	if in.random.Float64() < l.Loss {
		copies = 0
	} else if in.random.Float64() < l.Double {
		copies = 2
	}
	for range copies {
		delay := l.Delay + time.Duration(in.random.Float64()*float64(l.Jitter))
		if delay == 0 {
			arrive()
			continue
		}
		time.AfterFunc(delay, func() {
			in.mu.Lock()
			defer in.mu.Unlock()
			arrive()
		})
	}
}
