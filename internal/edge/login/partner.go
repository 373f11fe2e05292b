package login

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// NAT tests need a second IP address. A server that has only one uses that of another login
// server, its partner: it sends the partner a signed Relay, and the partner sends the payload on.

const (
	partnerPingInterval = time.Second
	maxMissedPings      = 3 // in a row, after which the partner is dropped
)

// A secondAddress is another IP address from which the server can have a datagram sent.
type secondAddress struct {
	first      netip.AddrPort // with its first port, as terminals see it
	secondPort uint16
	local      netip.Addr // valid if the address is this server's own

	// These are set if the address is a partner's.
	name string        // as the balancer gives it
	lag  time.Duration // the round trip to the partner
}

type relayReceipt struct {
	id         uint64
	secondPort uint16
}

// secondAddressFor returns a second address of the same IP family as path.Remote, if there is one.
func (s *Server) secondAddressFor(path socket.Path) (other secondAddress, ok bool) {
	if own := s.ports.otherHost(path.Local.Addr()); own.local.IsValid() {
		other = secondAddress{first: netip.AddrPortFrom(own.public, s.ports.first), secondPort: s.ports.second, local: own.local}
	} else if p := s.partner.Load(); p != nil {
		other = *p
	}
	return other, other.first.IsValid() && other.first.Addr().Is4() == path.Remote.Addr().Is4()
}

// sendFrom sends b from the second address, using the same port (first or second) as path.Local.
func (s *Server) sendFrom(now time.Time, other secondAddress, b []byte, path socket.Path) {
	if other.local.IsValid() {
		path.Local = netip.AddrPortFrom(other.local, path.Local.Port())
		s.send(b, path)
		return
	}
	s.relay(0, other.first, &serverpb.Relay{
		Time:           now.UnixNano(),
		To:             wire.AppendAddress(nil, path.Remote),
		Payload:        b,
		FromSecondPort: path.Local.Port() == s.ports.second,
	})
}

func (s *Server) relay(id uint64, to netip.AddrPort, r *serverpb.Relay) {
	s.send(s.relaySigner.Sign(wire.DatagramSigned, id, r, 0), socket.Path{Local: s.Addr(), Remote: to})
}

// onRelay acts as another server's partner. A Relay is the only way to make this server send to
// a third party, and it must be signed with the cluster key.
func (s *Server) onRelay(now time.Time, id uint64, b []byte, path socket.Path) dropReason {
	var relay serverpb.Relay
	switch {
	case s.relaySigner.Verify(b, &relay) != nil:
		return dropForged
	case !noise.WithinSkew(relay.Time, now):
		return dropReplayed
	case len(relay.Payload) == 0: // a ping
		s.send(s.relaySigner.Sign(wire.DatagramReceipt, id, &serverpb.RelayReceipt{SecondPort: uint32(s.ports.second)}, 0), path)
		return served
	}
	path.Remote = wire.ParseAddress(relay.To)
	if relay.FromSecondPort {
		path = s.ports.otherPort(path)
	}
	s.send(relay.Payload, path)
	return served
}

func (s *Server) onRelayReceipt(id uint64, b []byte) dropReason {
	var receipt serverpb.RelayReceipt
	if s.relaySigner.Verify(b, &receipt) != nil {
		return dropForged
	}
	select {
	case s.relayReceipts <- relayReceipt{id: id, secondPort: uint16(receipt.SecondPort)}:
		return served
	default:
		return dropReplayed
	}
}

// partnerLoop pings the partner every second or, while there is none, the next candidate.
// A server with a second address of its own needs no partner.
func (s *Server) partnerLoop(ctx context.Context) {
	if s.ports.alt.local.IsValid() {
		s.metrics.secondAddress.Set(1)
		return
	}
	missed := 0
	for turn := 0; ctx.Err() == nil; turn++ {
		round, cancel := context.WithTimeout(ctx, partnerPingInterval)
		was := s.partner.Load()
		p := was
		if p == nil {
			p = s.partnerCandidate(round, turn)
		}
		if p != nil {
			p = s.pingPartner(round, *p)
		}
		missed++
		if p != nil {
			s.partner.Store(p)
			s.metrics.secondAddress.Set(1)
			missed = 0
			if was == nil {
				s.log.Info("a partner provides the second address for NAT tests", "partner", p.name)
			}
		} else if was != nil && missed >= maxMissedPings {
			s.partner.Store(nil)
			s.metrics.secondAddress.Set(0)
			s.log.Warn("the partner for NAT tests is silent", "partner", was.name)
		}
		<-round.Done()
		cancel()
	}
}

// partnerCandidate returns a login server on another host, a different one each turn, or nil.
func (s *Server) partnerCandidate(ctx context.Context, turn int) *secondAddress {
	ownHost, _, _ := socket.Split(s.address)
	names := slices.DeleteFunc(slices.Sorted(slices.Values(s.cluster.Load().GetLogins())), func(name string) bool {
		host, _, _ := socket.Split(name)
		return host == ownHost
	})
	if len(names) == 0 {
		return nil
	}
	// A name that does not resolve gives no addresses, and so no candidate.
	name := names[turn%len(names)]
	theirs, _ := socket.Resolve(ctx, name)
	ours, _ := socket.Resolve(ctx, s.address)
	slices.SortFunc(theirs, netip.AddrPort.Compare) // IPv4 first: that is where the NATs are
	for _, addr := range theirs {
		sameFamily := func(own netip.AddrPort) bool { return own.Addr().Is4() == addr.Addr().Is4() }
		sameHost := func(own netip.AddrPort) bool { return own.Addr() == addr.Addr() }
		if slices.ContainsFunc(ours, sameFamily) && !slices.ContainsFunc(ours, sameHost) {
			return &secondAddress{name: name, first: addr}
		}
	}
	return nil
}

// pingPartner returns p with its second port and round trip filled in, or nil if p does not
// answer before ctx ends.
func (s *Server) pingPartner(ctx context.Context, p secondAddress) *secondAddress {
	id := rand.Uint64()
	sent := time.Now()
	s.relay(id, p.first, &serverpb.Relay{Time: sent.UnixNano()})
	for {
		select {
		case receipt := <-s.relayReceipts:
			if receipt.id == id {
				p.secondPort = receipt.secondPort
				p.lag = time.Since(sent)
				return &p
			}
		case <-ctx.Done():
			return nil
		}
	}
}
