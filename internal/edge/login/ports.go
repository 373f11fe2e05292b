package login

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"

	"github.com/mooring/mooring/internal/transport/socket"
)

// ports is the server's sockets: two ports, on one or two IP addresses.
type ports struct {
	first, second uint16
	main, alt     host
	// conns holds the first port's socket and then the second's. If the server binds
	// two specific addresses, the same two sockets of the alt address follow.
	conns []socket.Conn
}

// A host is one of the server's IP addresses: as this machine has it, and as terminals see it.
type host struct{ local, public netip.Addr }

// portAttempts is how often bind picks a free port before it gives up.
const portAttempts = 10

func wildcard(ip netip.Addr) bool { return !ip.IsValid() || ip.IsUnspecified() }

func bind(cfg Config) (*ports, error) {
	advertised, _ := netip.ParseAddr(cfg.Advertise)
	p := &ports{
		main: host{local: cfg.Host, public: cmp.Or(advertised, cfg.Host)},
		alt:  host{local: cfg.AltHost, public: cmp.Or(cfg.AltAdvertise, cfg.AltHost)},
	}
	if cfg.AltHost.IsValid() {
		if wildcard(cfg.Host) {
			p.main.local = advertised
		}
		// Make sure that the server can send from both its addresses.
		for _, ip := range []netip.Addr{p.main.local, p.alt.local} {
			conn, err := cfg.Network.ListenUDP(netip.AddrPortFrom(ip, 0))
			if err != nil {
				return nil, fmt.Errorf("%w; set host and alt-host to two IP addresses of this machine", err)
			}
			conn.Close()
		}
	}
	err := p.listen(cfg)
	for try := 1; err != nil && cfg.Settings.Port == 0 && try < portAttempts; try++ {
		err = p.listen(cfg) // the free port was taken on the other address
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose another login.port, login.second-port or host", err)
	}
	return p, nil
}

func (p *ports) listen(cfg Config) error {
	p.first, p.second = uint16(cfg.Settings.Port), uint16(cfg.Settings.SecondPort)
	p.conns = nil
	if p.second == 0 && p.first != 0 {
		p.second = p.first + 1
	}
	ips := []netip.Addr{cfg.Host}
	if cfg.AltHost.IsValid() && !wildcard(cfg.Host) {
		ips = append(ips, cfg.AltHost)
	}
	for _, ip := range ips {
		for _, port := range []*uint16{&p.first, &p.second} {
			conn, err := cfg.Network.ListenUDP(netip.AddrPortFrom(ip, *port))
			if err != nil {
				return errors.Join(err, p.close())
			}
			p.conns = append(p.conns, conn)
			*port = conn.Addr().Port()
		}
	}
	return nil
}

func (p *ports) close() (err error) {
	for _, conn := range p.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}

// write sends from the socket that path.Local names.
func (p *ports) write(b []byte, path socket.Path) error {
	i := 0
	if path.Local.Port() == p.second {
		i = 1
	}
	if len(p.conns) > 2 && path.Local.Addr() == p.alt.local {
		i += 2
	}
	return p.conns[i].Write(b, path)
}

// otherPort returns the same path through the server's other port.
func (p *ports) otherPort(path socket.Path) socket.Path {
	port := p.second
	if path.Local.Port() == p.second {
		port = p.first
	}
	path.Local = netip.AddrPortFrom(path.Local.Addr(), port)
	return path
}

// otherHost returns the server's address that was not the one asked, if it has two.
func (p *ports) otherHost(asked netip.Addr) host {
	if asked == p.alt.local {
		return p.main
	}
	return p.alt
}

// public returns one of the server's addresses as the world sees it.
func (p *ports) public(local netip.AddrPort) netip.AddrPort {
	ip := local.Addr()
	switch {
	case ip == p.alt.local:
		ip = p.alt.public
	case !wildcard(p.main.public) && (ip == p.main.local || ip.IsPrivate()):
		ip = p.main.public
	}
	return netip.AddrPortFrom(ip, local.Port())
}
