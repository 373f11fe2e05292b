package path

import (
	"net/netip"
	"slices"
	"testing"
)

// A peer has the key, and may say anything. No path counts that has not answered a challenge.
func FuzzProbe(f *testing.F) {
	probe := invitation(public.String(), private.String(), "[::1]:1", "224.0.0.1:9")
	f.Add(true, probe[headerSize:len(probe)-macSize])
	f.Fuzz(func(t *testing.T, relayed bool, body []byte) {
		finder, from := newFinder(), public
		if relayed {
			from = Relay
		}
		signed := slices.Concat(probe[:headerSize], body)
		sent := slices.Concat(direct(finder, from, body), direct(finder, from, append(signed, mac(peerKey, signed)...)))
		probes := make(map[netip.AddrPort]bool)
		for _, p := range sent {
			probes[p.To] = true
			if p.To.Addr().IsMulticast() || p.To.Addr().IsUnspecified() || p.To.Port() == 0 {
				t.Errorf("it sends to %v", p.To)
			}
		}
		if len(probes) > maxAddresses || finder.Current() != Relay {
			t.Errorf("it sends to %d addresses, and uses %v", len(probes), finder.Current())
		}
	})
}
