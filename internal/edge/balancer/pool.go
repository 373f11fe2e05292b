package balancer

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/codec/serverpb"
)

// A Role is a kind of server that reports its load.
type Role string

// The roles.
const (
	Login   Role = "login"
	Gateway Role = "gateway"
)

// maxServers bounds the servers of one role.
const maxServers = 1024

var (
	errStale = errors.New("a later report has come already")
	errFull  = errors.New("too many servers")
)

// A pool holds the servers of one role. Server.mu guards it.
type pool struct {
	maxSilence time.Duration // a server that has not reported for longer is not handed out
	servers    []*poolServer
}

// A poolServer is what the balancer knows of one login server or gateway.
type poolServer struct {
	address   string
	ip        netip.Addr // not valid if address has a host name
	load      uint64     // as reported, plus the terminals sent there since
	draining  bool       // the server is full or stopping, and wants no new terminals
	stamp     int64      // the time in the latest report, by the server's clock
	lastHeard time.Time  // when that report arrived
}

// report records a server's load, and forgets the servers that have been silent for forgetAfter.
// Joined is true if the server has just become available, for the first time or again.
func (p *pool) report(now time.Time, r *serverpb.LoadReport, forgetAfter time.Duration) (joined bool, err error) {
	p.servers = slices.DeleteFunc(p.servers, func(m *poolServer) bool { return now.Sub(m.lastHeard) > forgetAfter })
	i := slices.IndexFunc(p.servers, func(m *poolServer) bool { return m.address == r.Address })
	if i < 0 {
		i = len(p.servers)
		if i == maxServers {
			return false, errFull
		}
		literal, _ := netip.ParseAddrPort(r.Address)
		p.servers = append(p.servers, &poolServer{address: r.Address, ip: literal.Addr()})
	}
	m := p.servers[i]
	// Reject a replay. If the stored stamp is itself far off, the clocks have been set back.
	if r.Time <= m.stamp && noise.WithinSkew(m.stamp, now) {
		return false, errStale
	}
	joined = !p.available(now, m) && !r.Draining
	m.load = r.Load
	m.draining = r.Draining
	m.stamp = r.Time
	m.lastHeard = now
	return joined, nil
}

// available reports whether new terminals may be sent to a server.
func (p *pool) available(now time.Time, m *poolServer) bool {
	return !m.draining && now.Sub(m.lastHeard) <= p.maxSilence
}

// rank returns the available servers, the best first for a terminal at the given address. Servers
// of the terminal's IP family come before the others. Within each group the server that has just
// failed the terminal comes last, and the rest are ordered by load.
func (p *pool) rank(now time.Time, terminal netip.Addr, failed string) []*poolServer {
	penalty := func(m *poolServer) (n int) {
		if m.ip.IsValid() && terminal.IsValid() && m.ip.Is4() != terminal.Is4() {
			n += 2
		}
		if m.address == failed {
			n++
		}
		return n
	}
	ranked := slices.DeleteFunc(slices.Clone(p.servers), func(m *poolServer) bool { return !p.available(now, m) })
	slices.SortStableFunc(ranked, func(a, b *poolServer) int {
		return cmp.Or(cmp.Compare(penalty(a), penalty(b)), cmp.Compare(a.load, b.load))
	})
	return ranked
}

// assign ranks the servers for a terminal that is about to use the first. It adds the terminal to
// that server's load at once, so that a burst of terminals between two reports is spread out.
func (p *pool) assign(now time.Time, terminal netip.Addr, failed string) []*poolServer {
	ranked := p.rank(now, terminal, failed)
	if len(ranked) > 0 {
		ranked[0].load++
	}
	return ranked
}

func addresses(members []*poolServer) []string {
	list := make([]string, len(members))
	for i, m := range members {
		list[i] = m.address
	}
	return list
}
