package nat

import (
	"net/netip"
	"testing"
)

func TestProxyIsToldFromANATByItsAddress(t *testing.T) {
	for _, c := range []struct {
		name, server, seen string
		proxied            bool
	}{
		{"a home router", "192.0.2.1", "203.0.113.1", false},
		{"a port published on a public address", "192.0.2.1", "172.17.0.1", true},
		{"a port published on loopback", "127.0.0.1", "172.18.0.1", true},
		{"a port published on a private address", "192.168.1.10", "172.17.0.1", true},
		{"IPv6 to an IPv4 container", "2001:db8::1", "172.17.0.1", true},
		{"a proxy on the server's host", "192.0.2.1", "127.0.0.1", true},
		{"a router beside the server", "10.1.0.10", "10.1.0.1", false},
		{"a router elsewhere in a private network", "10.1.0.10", "10.2.0.7", false},
		{"a bridge, and no address for the server", "0.0.0.0", "172.17.0.1", true},
		{"a router, and no address for the server", "0.0.0.0", "10.2.0.7", false},
	} {
		if got := LooksProxied(netip.MustParseAddr(c.server), netip.MustParseAddr(c.seen)); got != c.proxied {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
