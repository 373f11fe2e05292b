package socket

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
)

// maxHost is the longest name that DNS allows.
const maxHost = 253

// Split checks a "host:port" and returns its parts.
func Split(address string) (host string, port uint16, err error) {
	host, portText, err := net.SplitHostPort(address)
	n, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || n == 0 || !isHost(host) {
		return "", 0, fmt.Errorf("%.80q is not an address: want a host name or IP address and a port from 1 to 65535, "+
			"as in example.com:7400 or [::1]:7400", address)
	}
	return host, uint16(n), nil
}

// isHost reports whether host is an IP address, or could be a host name.
func isHost(host string) bool {
	forbidden := func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII || r == '/' }
	if host == "" || len(host) > maxHost || strings.ContainsFunc(host, forbidden) {
		return false
	}
	_, err := netip.ParseAddr(host)
	return err == nil || !strings.ContainsAny(host, ":[]")
}

// Join returns "host:port".
func Join(host string, port uint16) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

// WithPort checks a HOST[:PORT] and returns it as "host:port".
func WithPort(address string, defaultPort uint16) (string, error) {
	address = strings.TrimSpace(address)
	// Try HOST:PORT first, because ParseAddr below would read a port as part of an IPv6 zone.
	if _, _, err := Split(address); err == nil {
		return address, nil
	}
	bare := strings.TrimSuffix(strings.TrimPrefix(address, "["), "]")
	if _, err := netip.ParseAddr(bare); err == nil || !strings.Contains(address, ":") {
		address = Join(bare, defaultPort)
	}
	_, _, err := Split(address)
	return address, err
}

// ParseIP reads an IP address, with or without brackets, or localhost. For anything else it returns the zero Addr.
func ParseIP(s string) netip.Addr {
	if strings.EqualFold(s, "localhost") {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	ip, _ := netip.ParseAddr(strings.Trim(s, "[]"))
	return ip.Unmap()
}

// ParseBind reads an IP:PORT to listen on. An empty IP address means all addresses.
func ParseBind(address string) (_ netip.AddrPort, ok bool) {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	ip := ParseIP(cmp.Or(host, "::"))
	if err != nil || portErr != nil || !ip.IsValid() {
		return netip.AddrPort{}, false
	}
	return netip.AddrPortFrom(ip, uint16(port)), true
}

// Resolve returns all the addresses of a "host:port". If the error is nil, there is at least one.
func Resolve(ctx context.Context, address string) ([]netip.AddrPort, error) {
	if literal, err := netip.ParseAddrPort(address); err == nil {
		return []netip.AddrPort{unmap(literal)}, nil
	}
	host, port, err := Split(address)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip.Unmap(), port)
	}
	return addrs, err
}

// SourceFor returns the address from which this host would send to remote. It sends nothing.
func SourceFor(remote netip.AddrPort) (netip.Addr, error) {
	c, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(remote))
	if err != nil {
		return netip.Addr{}, err
	}
	defer c.Close()
	return c.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}
