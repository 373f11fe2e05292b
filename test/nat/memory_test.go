package nat

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/simnet"
	"github.com/mooring/mooring/internal/testkit/udprig"
)

const (
	homeIP = "203.0.113.1"
	delay  = 20 * time.Millisecond
)

// A world is an internet in memory, on a fake clock, with a cluster on it.
type world struct {
	*simnet.Internet
	*udprig.Cluster
	login *udprig.Login
}

func (w world) home(r simnet.Router) *simnet.Host {
	host := w.HostBehind(r, homeIP)
	host.SetLink(simnet.Link{Delay: delay})
	return host
}

func oneAddress(t *testing.T) world {
	in := simnet.New(1)
	server := in.Host(serverIP)
	c := udprig.New(t, server, serverIP)
	return world{in, c, c.Login(server, serverIP)}
}

// twoAddresses has its balancer on the second, where speaking to it could spoil the filtering test.
func twoAddresses(t *testing.T) world {
	in := simnet.New(1)
	server := in.Host(serverIP, altIP)
	c := udprig.New(t, server, altIP)
	return world{in, c, c.Login(server, serverIP, udprig.AltHost(altIP))}
}

func twoAddressesOnAWildcard(t *testing.T) world {
	in := simnet.New(1)
	server := in.Host(altIP, serverIP)
	c := udprig.New(t, server, serverIP)
	return world{in, c, c.Login(server, "0.0.0.0", udprig.AltHost(altIP), func(cfg *login.Config) { cfg.Advertise = serverIP })}
}

// partners are far apart, so that what one sends for the other comes well after the controls.
func partners(t *testing.T) (w world, partner *udprig.Login) {
	w = oneAddress(t)
	far := w.Host(altIP)
	far.SetLink(simnet.Link{Delay: 250 * time.Millisecond})
	partner = w.Login(far, altIP, func(cfg *login.Config) { cfg.Settings.Port = 5000 })
	rig.Eventually(t, "they are partners", func() bool {
		return w.login.Metrics.Get("mooring_login_second_address")+partner.Metrics.Get("mooring_login_second_address") == 2
	})
	return w, partner
}

func simulate(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestEveryKindIsNamed(t *testing.T) {
	for _, want := range withUDP {
		for name, build := range map[string]func(*testing.T) world{"alt-host": twoAddresses, "wildcard": twoAddressesOnAWildcard} {
			simulate(t, want.Kind.String()+"/"+name, func(t *testing.T) {
				w := build(t)
				term := w.Terminal(w.home(simnet.Routers[want.Kind]), "cam")
				wantVerdict(t, term, want)
				if took := term.Record().Classified; took > time.Second {
					t.Errorf("took %v at a round trip of %v", took, 2*delay)
				}
				time.Sleep(time.Second)
				w.login.Metrics.Want(1, "mooring_login_sessions", want.Kind.String())
				w.login.Metrics.Want(0, "mooring_login_sessions", "unknown")
				w.login.Metrics.Want(0, "mooring_terminal_retries_total", "detecting-firewall")
			})
		}
		simulate(t, want.Kind.String()+"/partner", func(t *testing.T) {
			w, _ := partners(t)
			wantVerdict(t, w.Terminal(w.home(simnet.Routers[want.Kind]), "cam"), want)
		})
	}
}

func TestEveryMappingWithEveryFiltering(t *testing.T) {
	behaviors := []nat.Behavior{independent, byAddress, byBoth}
	for _, mapping := range behaviors {
		for _, filtering := range behaviors {
			simulate(t, mapping.String()+"/"+filtering.String(), func(t *testing.T) {
				w := twoAddresses(t)
				got := w.Terminal(w.home(simnet.Router{Mapping: mapping, Filtering: filtering}), "cam").Classified().NAT
				if got.Mapping != mapping || got.Filtering != filtering || (got.Kind == nat.Symmetric) != (mapping != independent) {
					t.Errorf("verdict %+v", got)
				}
			})
		}
	}
}

func TestOneAddressLeavesUnknownWhatItCannotTell(t *testing.T) {
	for kind, want := range map[nat.Kind]nat.Verdict{
		nat.Open:           {Kind: nat.Open, NAT: nat.No, Firewall: nat.No, Mapping: independent},
		nat.Firewall:       {Kind: nat.Firewall, NAT: nat.No, Firewall: nat.Yes, Mapping: independent, Filtering: byBoth},
		nat.FullCone:       {NAT: nat.Yes, Firewall: nat.No},
		nat.RestrictedCone: {NAT: nat.Yes, Firewall: nat.No},
		nat.PortRestricted: {NAT: nat.Yes, Firewall: nat.Yes, Filtering: byBoth},
		nat.Symmetric:      {Kind: nat.Symmetric, NAT: nat.Yes, Firewall: nat.Yes, Mapping: byBoth, Filtering: byBoth},
	} {
		simulate(t, kind.String(), func(t *testing.T) {
			w := oneAddress(t)
			wantVerdict(t, w.Terminal(w.home(simnet.Routers[kind]), "cam"), want)
		})
	}
}

func TestDeadPartnerIsNotMistakenForAFilter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, partner := partners(t)
		partner.Stop()
		time.Sleep(time.Second)
		term := w.Terminal(w.home(simnet.Routers[nat.FullCone]), "cam")
		wantVerdict(t, term, nat.Verdict{NAT: nat.Yes, Firewall: nat.No})
		w.login.Metrics.Want(0, "mooring_login_second_address")
	})
}

func TestIPv6FirewallIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := simnet.New(1)
		server := in.Host("2001:db8::10", "2001:db8::11")
		c := udprig.New(t, server, "2001:db8::10")
		c.Login(server, "2001:db8::10", udprig.AltHost("2001:db8::11"))
		wantVerdict(t, c.Terminal(in.HostBehind(simnet.Routers[nat.Firewall], "2001:db8:1::1"), "cam"), verdicts[1])
	})
}

func TestBlockedUDPCostsNoGateways(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := twoAddresses(t)
		w.Filter(func(p simnet.Packet) bool { return p.From.Addr().String() != homeIP })
		term := w.Terminal(w.home(simnet.Router{}), "cam")
		wantVerdict(t, term, nat.Verdict{Kind: nat.UDPBlocked})
		if r := term.Record(); r.Learned != time.Second || !slices.Equal(r.Gateways, []string{udprig.Gateway}) || r.Classified > 3*time.Second {
			t.Errorf("record %+v, want the gateway after 1s and the verdict within 3s", r)
		}
		time.Sleep(time.Minute)
		w.Metrics.Want(1, "mooring_balancer_requests_total", "tcp")

		w.Filter(nil)
		term.Await("open", func(s loginstate.Status) bool { return s.NAT.Kind == nat.Open })
	})
}

func TestLossIsNotMistakenForAFirewall(t *testing.T) {
	for _, want := range withUDP {
		simulate(t, want.Kind.String(), func(t *testing.T) {
			w := twoAddresses(t)
			host := w.home(simnet.Routers[want.Kind])
			host.SetLink(simnet.Link{Delay: delay, Jitter: delay, Loss: 0.1})
			wantMostlyRight(t, crowd(w.Cluster, host, "cam", 500), want)
		})
	}
}

func TestVerdictIsRenewedAtANewAddress(t *testing.T) {
	for _, want := range verdicts[2:6] {
		simulate(t, want.Kind.String(), func(t *testing.T) {
			w := twoAddresses(t)
			host := w.home(simnet.Routers[want.Kind])
			term := w.Terminal(host, "cam")
			term.Classified()
			time.Sleep(time.Second)
			host.Rebind("203.0.113.2")
			after := term.Await("moved", func(s loginstate.Status) bool { return s.Public.Addr().String() == "203.0.113.2" && s.Classified() })
			if after.NAT != want {
				t.Errorf("status %+v, want %+v", after, want)
			}
			if got := term.Record().States; !slices.Equal(got[5:], []loginstate.State{loginstate.DetectingFirewall, loginstate.DetectingNAT, loginstate.Heartbeating}) {
				t.Errorf("states %v, want one more detection and no new login", got)
			}
		})
	}
}

// wantReachable calls a terminal from its login server's address each second, as only an open mapping allows.
func (w world) wantReachable(t *testing.T, callee *callee, seconds int32) {
	t.Helper()
	callee.calls.Store(0)
	for range seconds {
		w.Inject(simnet.Packet{From: netip.MustParseAddrPort(w.login.Advertised()), To: callee.Status().Public, Data: []byte{15}})
		time.Sleep(time.Second)
	}
	if got := callee.calls.Load(); got != seconds {
		t.Errorf("%d of %d calls got through; status %+v", got, seconds, callee.Status())
	}
}

func TestHeartbeatQuickensWhereTheNATForgets(t *testing.T) {
	for _, v := range withUDP[1:] {
		simulate(t, v.Kind.String(), func(t *testing.T) {
			w, router := twoAddresses(t), simnet.Routers[v.Kind]
			router.Timeout = 5 * time.Second
			callee := newCallee(w.Cluster, w.home(router), "cam", loginstate.Schedule{})
			time.Sleep(20 * time.Second)
			w.wantReachable(t, callee, 700) // through the search and two rechecks
			if s := callee.Status(); s.Heartbeat < 3*time.Second || s.Heartbeat >= router.Timeout || s.NAT != v {
				t.Errorf("status %+v, want a heartbeat of 3s to 5s and %+v", s, v)
			}
			w.login.Metrics.Want(1, "mooring_login_logins_total")
		})
	}
}

func TestHeartbeatStaysUnlessAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := twoAddresses(t)
		host := w.home(simnet.Routers[nat.PortRestricted])
		host.SetLink(simnet.Link{Delay: delay, Loss: 0.05})
		term := w.Terminal(host, "cam")
		term.Classified()
		for range 3600 {
			if got := term.Status().Heartbeat; got != 0 && got != 16*time.Second {
				t.Fatalf("heartbeat %v, want 16s", got)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestHeartbeatSlowsOnRequestAndStaysReachable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, router := twoAddresses(t), simnet.Routers[nat.Symmetric]
		router.Timeout = 2 * time.Minute
		callee := newCallee(w.Cluster, w.home(router), "cam", loginstate.Schedule{MaxHeartbeat: time.Hour})
		callee.Classified()
		w.wantReachable(t, callee, 3600)
		if got := callee.Status().Heartbeat; got < 80*time.Second || got >= router.Timeout {
			t.Errorf("heartbeat %v, want 80s to 2m", got)
		}
		w.login.Metrics.Want(1, "mooring_login_logins_total")
		w.login.Metrics.Want(0, "mooring_login_moves_total")
	})
}

func TestHeartbeatSlowsNoFurtherThanTheServerAllows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := twoAddresses(t)
		callee := newCallee(w.Cluster, w.home(simnet.Routers[nat.FullCone]), "cam", loginstate.Schedule{MaxHeartbeat: time.Hour})
		time.Sleep(2 * time.Hour)
		if got := callee.Status().Heartbeat; got != 10*time.Minute {
			t.Errorf("heartbeat %v, want 10m", got)
		}
		w.login.Metrics.Want(1, "mooring_login_logins_total")
	})
}
