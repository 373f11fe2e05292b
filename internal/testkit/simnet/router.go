package simnet

import (
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/edge/nat"
)

// A Router is a NAT or a firewall, in the terms of RFC 4787.
type Router struct {
	Mapping   nat.Behavior // the zero value translates nothing
	Filtering nat.Behavior // the zero value filters nothing
	BlocksUDP bool
	// Timeout, unless zero, is how long a mapping or an opening in the filter outlives its last outbound datagram.
	Timeout time.Duration
	// KeepsPort gives a mapping the host's own port, so that a forgotten one comes back the same.
	KeepsPort bool
}

// Routers holds a typical router of each kind.
var Routers = map[nat.Kind]Router{
	nat.Open:           {},
	nat.Firewall:       {Filtering: nat.AddressAndPortDependent},
	nat.FullCone:       {Mapping: nat.EndpointIndependent, Filtering: nat.EndpointIndependent, KeepsPort: true},
	nat.RestrictedCone: {Mapping: nat.EndpointIndependent, Filtering: nat.AddressDependent, KeepsPort: true},
	nat.PortRestricted: {Mapping: nat.EndpointIndependent, Filtering: nat.AddressAndPortDependent, KeepsPort: true},
	nat.Symmetric:      {Mapping: nat.AddressAndPortDependent, Filtering: nat.AddressAndPortDependent},
	nat.UDPBlocked:     {BlocksUDP: true},
}

// Translates reports whether the router is a NAT.
func (r Router) Translates() bool { return r.Mapping != nat.UnknownBehavior }

// A router is a Router with its table of mappings.
type router struct {
	Router
	public netip.Addr
	port   uint16 // the last public port that was given out
	byFlow map[flow]*mapping
	byPort map[uint16]*mapping
}

type flow struct{ inside, remote netip.AddrPort }

type mapping struct {
	inside, outside netip.AddrPort
	sent            map[netip.AddrPort]time.Time // when it last sent, by the part of the remote address that the filter looks at
	used            time.Time
}

// relevantPart returns the part of a remote address on which a behavior depends.
func relevantPart(b nat.Behavior, remote netip.AddrPort) netip.AddrPort {
	switch b {
	case nat.AddressAndPortDependent:
		return remote
	case nat.AddressDependent:
		return netip.AddrPortFrom(remote.Addr(), 0)
	}
	return netip.AddrPort{}
}

func (r *router) forget() {
	r.byFlow = make(map[flow]*mapping)
	r.byPort = make(map[uint16]*mapping)
}

func (r *router) remembers(t time.Time) bool {
	return !t.IsZero() && (r.Timeout == 0 || time.Since(t) < r.Timeout)
}

func (r *router) outbound(p Packet) (Packet, bool) {
	key := flow{p.From, relevantPart(r.Mapping, p.To)}
	m := r.byFlow[key]
	if m == nil || !r.remembers(m.used) {
		port := p.From.Port()
		if r.Translates() && !r.KeepsPort {
			r.port++
			port = r.port
		}
		m = &mapping{inside: p.From, outside: netip.AddrPortFrom(r.public, port), sent: make(map[netip.AddrPort]time.Time)}
		r.byFlow[key] = m
		r.byPort[port] = m
	}
	m.used = time.Now()
	m.sent[relevantPart(r.Filtering, p.To)] = m.used
	p.From = m.outside
	return p, !r.BlocksUDP
}

func (r *router) inbound(p Packet) (Packet, bool) {
	if isOpen := r.Router == (Router{Timeout: r.Timeout}); isOpen {
		return p, true
	}
	m := r.byPort[p.To.Port()]
	if r.BlocksUDP || m == nil || m.outside != p.To || !r.remembers(m.sent[relevantPart(r.Filtering, p.From)]) {
		return p, false
	}
	p.To = m.inside
	return p, true
}
