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

// A pool is the servers of one role.
type pool struct {
	silence time.Duration
	servers []*member
}

type member struct {
	address  string
	ip       netip.Addr // not valid for a host name
	load     uint64     // as reported, plus the terminals sent there since
	draining bool
	stamp    int64 // of the latest report
	heard    time.Time
}

// report takes a server's news, and reports whether the server is new or back.
func (p *pool) report(now time.Time, r *serverpb.LoadReport, forgetAfter time.Duration) (joined bool, err error) {
	p.servers = slices.DeleteFunc(p.servers, func(m *member) bool { return now.Sub(m.heard) > forgetAfter })
	i := slices.IndexFunc(p.servers, func(m *member) bool { return m.address == r.Address })
	if i < 0 {
		i = len(p.servers)
		if i == maxServers {
			return false, errFull
		}
		literal, _ := netip.ParseAddrPort(r.Address)
		p.servers = append(p.servers, &member{address: r.Address, ip: literal.Addr()})
	}
	m := p.servers[i]
	if r.Time <= m.stamp && noise.Timely(m.stamp, now) { // or else the clocks have been set back
		return false, errStale
	}
	joined = !p.live(now, m) && !r.Draining
	m.load, m.draining, m.stamp, m.heard = r.Load, r.Draining, r.Time, now
	return joined, nil
}

func (p *pool) live(now time.Time, m *member) bool {
	return !m.draining && now.Sub(m.heard) <= p.silence
}

// rank returns the live servers, the best first for a terminal at the given
// address: those of its own family, then those that have not failed it, by load.
func (p *pool) rank(now time.Time, terminal netip.Addr, failed string) []*member {
	penalty := func(m *member) (n int) {
		if m.ip.IsValid() && terminal.IsValid() && m.ip.Is4() != terminal.Is4() {
			n += 2
		}
		if m.address == failed {
			n++
		}
		return n
	}
	ranked := slices.DeleteFunc(slices.Clone(p.servers), func(m *member) bool { return !p.live(now, m) })
	slices.SortStableFunc(ranked, func(a, b *member) int {
		return cmp.Or(cmp.Compare(penalty(a), penalty(b)), cmp.Compare(a.load, b.load))
	})
	return ranked
}

// assign is rank for a newcomer. It counts the newcomer against the first
// server at once, so that a burst between two reports is spread.
func (p *pool) assign(now time.Time, terminal netip.Addr, failed string) []*member {
	ranked := p.rank(now, terminal, failed)
	if len(ranked) > 0 {
		ranked[0].load++
	}
	return ranked
}

func addresses(members []*member) []string {
	list := make([]string, len(members))
	for i, m := range members {
		list[i] = m.address
	}
	return list
}
