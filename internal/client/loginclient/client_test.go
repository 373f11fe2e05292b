package loginclient_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/simnet"
	"github.com/mooring/mooring/internal/testkit/udprig"
	"github.com/mooring/mooring/internal/transport/socket"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const serverIP, otherIP, homeIP = "192.0.2.1", "192.0.2.2", "203.0.113.1"

func TestTerminalPassesThroughEveryStateOnRealSockets(t *testing.T) {
	for _, ip := range []string{"127.0.0.1", "::1"} {
		t.Run(ip, func(t *testing.T) {
			probe, err := net.ListenPacket("udp", socket.Join(ip, 0))
			if err != nil {
				t.Skipf("this machine lacks the address: %v", err)
			}
			probe.Close()
			c := udprig.New(t, nil, ip)
			server := c.Login(nil, ip, udprig.FreePorts)
			term := c.Terminal(nil, "cam")
			s := term.Classified()
			if s.NAT.Kind != nat.Open || s.Public != s.Local || s.Public.Addr().String() != ip || s.LoginServer != server.Advertised() {
				t.Errorf("status %+v", s)
			}
			term.Stop()
			want := []loginstate.State{loginstate.Locating, loginstate.LoggingIn, loginstate.DetectingFirewall, loginstate.DetectingNAT, loginstate.Heartbeating, loginstate.Offline}
			if r := term.Record(); !slices.Equal(r.States, want) || !slices.Equal(r.Gateways, []string{udprig.Gateway}) || r.Err != nil {
				t.Errorf("record %+v", r)
			}
			rig.Eventually(t, "it has logged out", func() bool { return server.Metrics.Get("mooring_login_logouts_total", "logout") == 1 })

			if got, err := loginclient.Gateways(t.Context(), c.Address); err != nil || !slices.Equal(got, []string{udprig.Gateway}) {
				t.Errorf("Gateways = %q, %v", got, err)
			}
			c.Stop()
			if _, err := loginclient.Gateways(t.Context(), c.Address); !strings.Contains(fmt.Sprint(err), "balancer at "+c.Address) {
				t.Errorf("with the balancer gone: %v", err)
			}
		})
	}
}

func TestServersMayBeKnownByName(t *testing.T) {
	c := udprig.New(t, nil, "127.0.0.1")
	c.Address = strings.Replace(c.Address, "127.0.0.1", "localhost", 1)
	c.Login(nil, "127.0.0.1", udprig.FreePorts, func(cfg *login.Config) { cfg.Advertise = "localhost" })
	if s := c.Terminal(nil, "cam").Classified(); s.State != loginstate.Heartbeating || !strings.HasPrefix(s.LoginServer, "localhost:") {
		t.Errorf("status %+v", s)
	}
}

func simulated(t *testing.T) (*simnet.Internet, *udprig.Cluster, *udprig.Login) {
	in := simnet.New(1)
	server := in.Host(serverIP)
	c := udprig.New(t, server, serverIP)
	return in, c, c.Login(server, serverIP)
}

func TestStartWaitsForNoRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, c, _ := simulated(t)
		term := c.Terminal(in.Host(homeIP), "cam")
		term.Classified()
		if term.Record().Classified > time.Millisecond {
			t.Errorf("record %+v", term.Record())
		}
	})
}

func TestOfflineHoldsNoSocketAndOnlineComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, c, server := simulated(t)
		home := in.HostBehind(simnet.Routers[nat.PortRestricted], homeIP)
		term := c.Terminal(home, "cam")
		term.Classified()
		term.SetOnline(false)
		time.Sleep(time.Minute)
		if err := term.WriteTo([]byte{15}, server.Addr()); home.Sockets() != 0 || !errors.Is(err, loginclient.ErrNoSocket) || term.Status().State != loginstate.Offline {
			t.Errorf("%d sockets, WriteTo = %v, status %+v", home.Sockets(), err, term.Status())
		}
		server.Metrics.Want(1, "mooring_login_logouts_total", "logout")
		term.SetOnline(true)
		term.Classified()
		time.Sleep(time.Minute)
		if home.Sockets() != 1 {
			t.Errorf("%d sockets once the heartbeat has been tried", home.Sockets())
		}
	})
}

func TestPeersShareTheSocket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, c, _ := simulated(t)
		heard := make(chan string, 256)
		caller := c.Terminal(in.Host(homeIP), "caller")
		callee := c.Terminal(in.Host(otherIP), "callee", func(cfg *loginclient.Config) {
			cfg.OnPeerDatagram = func(b []byte, from netip.AddrPort) { heard <- fmt.Sprintf("%x from %v", b, from) }
		})
		from, to := caller.Classified().Public, callee.Classified().Public
		for _, b := range [][]byte{{}, {0}, {9}, {14}, {15}, {16}, {63}, {64}, {255}} {
			rig.Check(t, caller.WriteTo(b, to))
		}
		for _, first := range []byte{15, 64, 255} {
			if got, want := <-heard, fmt.Sprintf("%02x from %v", first, from); got != want {
				t.Errorf("heard %s, want %s", got, want)
			}
		}
	})
}

func TestUnreachableBalancerIsNamedAndFoundLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, c, _ := simulated(t)
		c.Stop()
		term := c.Terminal(in.Host(homeIP), "cam")
		time.Sleep(time.Minute)
		if s := term.Status(); !strings.Contains(fmt.Sprint(s.Unreachable), c.Address) || s.Classified() {
			t.Errorf("status %+v", s)
		}
		c.StartBalancer()
		if s := term.Classified(); s.State != loginstate.Heartbeating || s.Unreachable != nil {
			t.Errorf("status %+v", s)
		}
	})
}

func TestSwallowedPortIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, c, _ := simulated(t)
		term := c.Terminal(in.Host(homeIP), "cam")
		swallowed := term.Classified().Public
		in.Filter(func(p simnet.Packet) bool { return p.From != swallowed })
		time.Sleep(28 * time.Second)
		if s := term.Status(); s.State != loginstate.Heartbeating || s.Public == swallowed {
			t.Errorf("status %+v", s)
		}
	})
}

func TestThousandTerminalsLogInOverALossyNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, c, server := simulated(t)
		home := in.Host(homeIP)
		home.SetLink(simnet.Link{Delay: 10 * time.Millisecond, Jitter: 300 * time.Millisecond, Loss: 0.3, Double: 0.3})
		var terms []*udprig.Terminal
		for i := range 1000 {
			terms = append(terms, c.Terminal(home, fmt.Sprint("cam", i)))
		}
		for _, term := range terms {
			term.Await("logged in", func(loginstate.Status) bool {
				return slices.Contains(term.Record().States, loginstate.DetectingFirewall)
			})
		}
		home.SetLink(simnet.Link{})
		time.Sleep(time.Minute)
		sessions := 0
		for kind := range nat.Kinds {
			sessions += server.Metrics.Get("mooring_login_sessions", kind.String())
		}
		if sessions != len(terms) {
			t.Errorf("%d sessions", sessions)
		}
		for _, series := range [][]string{
			{"mooring_terminal_retries_total", "locating"}, {"mooring_terminal_retries_total", "logging-in"},
			{"mooring_login_retried_requests_total", "logging-in"}, {"mooring_login_dropped_total", "replayed"},
			{"mooring_login_missed_heartbeats_total"}, {"mooring_terminal_ignored_answers_total"},
		} {
			if n := server.Metrics.Get(series[0], series[1:]...); n < 100 {
				t.Errorf("%v = %d", series, n)
			}
		}
	})
}

func TestTerminalsMoveWhenTheirLoginServerGoes(t *testing.T) {
	for name, within := range map[string]time.Duration{"stops": 100 * time.Millisecond, "dies": 28 * time.Second} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in, c, survivor := simulated(t)
				doomed, home := c.Login(in.Host(otherIP), otherIP), in.Host(homeIP)
				var terms []*udprig.Terminal
				for i := range 40 {
					terms = append(terms, c.Terminal(home, fmt.Sprint("cam", i)))
				}
				time.Sleep(5 * time.Second)
				doomed.Metrics.Want(20, "mooring_login_logins_total")
				c.Metrics.Want(2, "mooring_balancer_servers", "login")
				if name == "dies" {
					in.Filter(func(p simnet.Packet) bool { return p.From.Addr().String() != otherIP })
				}
				doomed.Stop()
				time.Sleep(within)
				for _, term := range terms {
					if s := term.Status(); !s.State.LoggedIn() || s.LoginServer != survivor.Advertised() {
						t.Fatalf("after %v: %+v", within, s)
					}
				}
				c.Metrics.Want(1, "mooring_balancer_servers", "login")
			})
		})
	}
}

func TestHeartbeatNowFindsANewAddressAtOnceButCannotFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, c, server := simulated(t)
		home := in.HostBehind(simnet.Routers[nat.FullCone], homeIP)
		term := c.Terminal(home, "cam")
		term.Classified()
		for range 350 {
			term.HeartbeatNow()
			time.Sleep(10 * time.Millisecond)
		}
		server.Metrics.Want(4, "mooring_login_heartbeats_total")
		time.Sleep(time.Second)
		home.Rebind(otherIP)
		term.HeartbeatNow()
		time.Sleep(time.Second)
		if term.Status().Public.Addr().String() != otherIP {
			t.Errorf("status %+v", term.Status())
		}
	})
}
