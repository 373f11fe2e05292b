package path

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/codec/peerpb"
)

var (
	epoch           = time.Unix(1e9, 0)
	ourKey, peerKey = []byte("ours"), []byte("theirs")
	public          = netip.MustParseAddrPort("198.51.100.7:4000")
	private         = netip.MustParseAddrPort("192.168.1.7:4000")
)

func newFinder() *Finder {
	f := NewFinder(epoch, Config{SendKey: ourKey, OpenKey: peerKey})
	f.SetAddresses(epoch, []netip.AddrPort{netip.MustParseAddrPort("198.51.100.2:4000")})
	f.Tick(epoch, 0)
	return f
}

// direct gives the Finder a probe, and returns what it then sends other than through the relay.
func direct(f *Finder, from netip.AddrPort, probe []byte) []Packet {
	f.Receive(epoch, from, probe)
	return slices.DeleteFunc(f.Tick(epoch, 0).Send, func(p Packet) bool { return p.To == Relay })
}

func invitation(addresses ...string) []byte {
	return seal(peerKey, ID{}, &peerpb.PeerProbe{Number: 1, Addresses: addresses})
}

func answer(request Packet) []byte {
	p, _ := open(ourKey, request.Data)
	return seal(peerKey, ID{}, &peerpb.PeerProbe{Challenge: p.Challenge})
}

func TestOnlyAFreshProbeWithTheKeyIsAnswered(t *testing.T) {
	f := newFinder()
	request := &peerpb.PeerProbe{Challenge: 9, Number: 1}
	good := seal(peerKey, ID{}, request)
	bad := [][]byte{seal(ourKey, ID{}, request), seal([]byte("other"), ID{}, request)}
	for i := range good {
		flipped := bytes.Clone(good)
		flipped[i] ^= 1
		bad = append(bad, flipped, good[:i])
	}
	for _, probe := range bad {
		if sent := direct(f, public, probe); len(sent) > 0 {
			t.Fatalf("answered %x", probe)
		}
	}
	if sent := direct(f, public, good); len(sent) == 0 || sent[0].To != public || len(sent[0].Data) > len(good) {
		t.Fatalf("sent %v, want an answer no longer than the question", sent)
	}
	if sent := direct(f, private, good); len(sent) > 0 {
		t.Fatalf("a replay from another address drew %v", sent)
	}
}

func TestAnAddressIsProvedOnlyByItsChallenge(t *testing.T) {
	f := newFinder()
	questions := direct(f, Relay, invitation(public.String()))
	direct(f, public, seal(peerKey, ID{}, &peerpb.PeerProbe{Challenge: 1}))
	if f.Current() != Relay {
		t.Fatal("a guess proved the address")
	}
	direct(f, public, answer(questions[0]))
	if f.Current() != public {
		t.Fatal("the answer did not prove the address")
	}
}

func TestTheLocalNetworkWinsInEitherOrder(t *testing.T) {
	for first := range 2 {
		f := newFinder()
		questions := direct(f, Relay, invitation(public.String(), private.String()))
		for _, q := range []Packet{questions[first], questions[1-first]} {
			direct(f, q.To, answer(q))
		}
		if f.Current() != private {
			t.Errorf("chose %v when %v answered first", f.Current(), questions[first].To)
		}
	}
}

func TestImplausibleAddressesAreNotProbed(t *testing.T) {
	for _, address := range []string{
		"", "camera:4000", "0.0.0.0:4000", "198.51.100.7:0", "127.0.0.1:4000", "[::ffff:127.0.0.1]:4000",
		"224.0.0.1:4000", "255.255.255.255:4000", "169.254.1.1:4000", "[fe80::1%eth0]:4000",
	} {
		if sent := direct(newFinder(), Relay, invitation(address)); len(sent) > 0 {
			t.Errorf("probed %q", address)
		}
	}
}

func TestASilentPathIsLeftOnTime(t *testing.T) {
	for _, c := range []struct {
		busy      bool
		rtt, want time.Duration
	}{{true, ms, 2100 * ms}, {false, ms, 5600 * ms}, {true, time.Second, 6900 * ms}} {
		f := newFinder()
		direct(f, public, answer(direct(f, Relay, invitation(public.String()))[0]))
		if c.busy {
			f.Used()
		}
		now := f.Next()
		for !f.Tick(now, c.rtt).Lost {
			now = f.Next()
		}
		if took := now.Sub(epoch); took != c.want || f.Current() != Relay {
			t.Errorf("%+v: moved to %v after %v", c, f.Current(), took)
		}
	}
}
