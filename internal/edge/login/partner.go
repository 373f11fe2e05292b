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

// NAT tests need a second IP address. A server that has none borrows that of
// another login server, its partner, by asking it to send datagrams.

const (
	greetEvery   = time.Second
	missedGreets = 3 // in a row, after which a partner is given up
)

// A secondAddress is one from which the server can have a datagram sent.
type secondAddress struct {
	first      netip.AddrPort // as the world sees it
	secondPort uint16
	local      netip.Addr    // valid if it is the server's own
	lag        time.Duration // the round trip to a partner
}

type partner struct {
	secondAddress
	name string // as the balancer gives it
}

type relayReceipt struct {
	id         uint64
	secondPort uint16
}

// other returns a second address that can reach the far end of path.
func (s *Server) other(path socket.Path) (other secondAddress, ok bool) {
	if own := s.ports.otherHost(path.Local.Addr()); own.local.IsValid() {
		other = secondAddress{first: netip.AddrPortFrom(own.public, s.ports.first), secondPort: s.ports.second, local: own.local}
	} else if p := s.partner.Load(); p != nil {
		other = p.secondAddress
	}
	return other, other.first.IsValid() && other.first.Addr().Is4() == path.Remote.Addr().Is4()
}

// sendFrom is send from the second address, with the port that path names.
func (s *Server) sendFrom(now time.Time, other secondAddress, b []byte, path socket.Path) {
	if other.local.IsValid() {
		path.Local = netip.AddrPortFrom(other.local, path.Local.Port())
		s.send(b, path)
		return
	}
	s.relay(0, other.first, &serverpb.Relay{
		Time: now.UnixNano(), To: wire.AppendAddress(nil, path.Remote), Payload: b, FromSecondPort: path.Local.Port() == s.ports.second,
	})
}

func (s *Server) relay(id uint64, to netip.AddrPort, r *serverpb.Relay) {
	s.send(s.relays.Sign(wire.DatagramSigned, id, r, 0), socket.Path{Local: s.Addr(), Remote: to})
}

// onRelay is the only way to make the server send to a third party, and it takes the cluster key.
func (s *Server) onRelay(now time.Time, id uint64, b []byte, path socket.Path) drop {
	var relay serverpb.Relay
	switch {
	case s.relays.Verify(b, &relay) != nil:
		return dropForged
	case !noise.Timely(relay.Time, now):
		return dropReplayed
	case len(relay.Payload) == 0:
		s.send(s.relays.Sign(wire.DatagramReceipt, id, &serverpb.RelayReceipt{SecondPort: uint32(s.ports.second)}, 0), path)
		return served
	}
	path.Remote = wire.ParseAddress(relay.To)
	if relay.FromSecondPort {
		path = s.ports.otherPort(path)
	}
	s.send(relay.Payload, path)
	return served
}

func (s *Server) onRelayReceipt(id uint64, b []byte) drop {
	var receipt serverpb.RelayReceipt
	if s.relays.Verify(b, &receipt) != nil {
		return dropForged
	}
	select {
	case s.receipts <- relayReceipt{id, uint16(receipt.SecondPort)}:
		return served
	default:
		return dropReplayed
	}
}

// keepPartner greets its partner every second, or another candidate while it has none.
func (s *Server) keepPartner(ctx context.Context) {
	if s.ports.alt.local.IsValid() {
		s.metrics.secondAddress.Set(1)
		return
	}
	for turn, missed := 0, 0; ctx.Err() == nil; turn++ {
		round, cancel := context.WithTimeout(ctx, greetEvery)
		was := s.partner.Load()
		p := was
		if p == nil {
			p = s.candidate(round, turn)
		}
		if p != nil {
			p = s.greet(round, *p)
		}
		if p != nil {
			s.partner.Store(p)
			s.metrics.secondAddress.Set(1)
			missed = 0
			if was == nil {
				s.log.Info("a partner lends its address for NAT tests", "partner", p.name)
			}
		} else if missed++; was != nil && missed >= missedGreets {
			s.partner.Store(nil)
			s.metrics.secondAddress.Set(0)
			s.log.Warn("the partner for NAT tests is silent", "partner", was.name)
		}
		<-round.Done()
		cancel()
	}
}

// candidate returns a login server on another host, a different one each turn, or nil.
func (s *Server) candidate(ctx context.Context, turn int) *partner {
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
			return &partner{name: name, secondAddress: secondAddress{first: addr}}
		}
	}
	return nil
}

// greet returns p with what its answer tells, or nil if none comes before ctx ends.
func (s *Server) greet(ctx context.Context, p partner) *partner {
	id, sent := rand.Uint64(), time.Now()
	s.relay(id, p.first, &serverpb.Relay{Time: sent.UnixNano()})
	for {
		select {
		case receipt := <-s.receipts:
			if receipt.id == id {
				p.secondPort, p.lag = receipt.secondPort, time.Since(sent)
				return &p
			}
		case <-ctx.Done():
			return nil
		}
	}
}
