package nat

import (
	"fmt"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/natlab"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/udprig"
	"github.com/mooring/mooring/internal/transport/socket"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	serverIP, altIP = natlab.ServerIP, natlab.AltIP

	independent, byAddress, byBoth = nat.EndpointIndependent, nat.AddressDependent, nat.AddressAndPortDependent
)

// verdicts holds the whole truth about each kind, with udp-blocked last.
var verdicts = []nat.Verdict{
	{Kind: nat.Open, NAT: nat.No, Firewall: nat.No, Mapping: independent, Filtering: independent},
	{Kind: nat.Firewall, NAT: nat.No, Firewall: nat.Yes, Mapping: independent, Filtering: byBoth},
	{Kind: nat.FullCone, NAT: nat.Yes, Firewall: nat.No, Mapping: independent, Filtering: independent},
	{Kind: nat.RestrictedCone, NAT: nat.Yes, Firewall: nat.Yes, Mapping: independent, Filtering: byAddress},
	{Kind: nat.PortRestricted, NAT: nat.Yes, Firewall: nat.Yes, Mapping: independent, Filtering: byBoth},
	{Kind: nat.Symmetric, NAT: nat.Yes, Firewall: nat.Yes, Mapping: byBoth, Filtering: byBoth},
	{Kind: nat.UDPBlocked},
}

var withUDP = verdicts[:len(verdicts)-1]

func wantVerdict(t *testing.T, term *udprig.Terminal, want nat.Verdict) {
	t.Helper()
	if got := term.Classified().NAT; got != want {
		t.Errorf("verdict %+v, want %+v", got, want)
	}
}

func crowd(c *udprig.Cluster, host socket.Network, name string, n int) []*udprig.Terminal {
	terms := make([]*udprig.Terminal, n)
	for i := range terms {
		// Trials of the heartbeat would only add sockets to a test of first verdicts.
		terms[i] = c.Terminal(host, fmt.Sprint(name, i), func(cfg *loginclient.Config) { cfg.Schedule.MinHeartbeat = time.Minute })
	}
	return terms
}

// wantMostlyRight allows one terminal in a hundred to miss, and then stops them all.
func wantMostlyRight(t *testing.T, terms []*udprig.Terminal, want nat.Verdict) {
	t.Helper()
	var misses []nat.Verdict
	for _, term := range terms {
		if got := term.Classified().NAT; got != want {
			misses = append(misses, got)
		}
	}
	for _, term := range terms {
		term.Stop()
	}
	t.Logf("%v: %d of %d right; misses: %v", want.Kind, len(terms)-len(misses), len(terms), misses)
	if len(misses)*100 > len(terms) {
		t.Errorf("%v: more than one in a hundred is wrong", want.Kind)
	}
}

// A callee is a terminal that counts the calls that reach it.
type callee struct {
	*udprig.Terminal
	calls atomic.Int32
}

func newCallee(c *udprig.Cluster, host socket.Network, name string, schedule loginstate.Schedule) *callee {
	callee := new(callee)
	callee.Terminal = c.Terminal(host, name, func(cfg *loginclient.Config) {
		cfg.Schedule = schedule
		cfg.OnPeerDatagram = func([]byte, netip.AddrPort) { callee.calls.Add(1) }
	})
	return callee
}
