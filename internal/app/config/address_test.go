package config

import (
	"net/netip"
	"testing"
)

func TestTiersThatShareAnHTTPAddressKeepTheirOwnPorts(t *testing.T) {
	for listen, ip := range map[string]string{"127.0.0.1": "127.0.0.1", "localhost": "127.0.0.1", "::1": "::1", "[::1]": "::1"} {
		s := Default()
		s.Host, s.HTTP.Listen = "0.0.0.0", listen
		for tiers, port := range map[Tiers]uint16{All: 7480, Gateway: 7480, Balancer: 7481, Login: 7482} {
			got, err := s.HTTPAddress(tiers)
			if want := netip.AddrPortFrom(netip.MustParseAddr(ip), port); err != nil || got != want {
				t.Errorf("http.listen %q for tiers %d: %v, %v; want %v", listen, tiers, got, err, want)
			}
		}
	}
}
