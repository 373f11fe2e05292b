package login_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pion/stun/v3"
	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/simnet"
	"github.com/mooring/mooring/internal/testkit/udprig"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const serverIP, altIP, homeIP = "192.0.2.1", "192.0.2.2", "203.0.113.1"

var stranger = netip.MustParseAddrPort("203.0.113.66:666")

// A world is one login server with a gateway, and a host for terminals, in memory.
type world struct {
	*simnet.Internet
	*udprig.Cluster
	server  *udprig.Login
	gateway *gateway
	home    *simnet.Host
}

func simulate(t *testing.T, change func(*login.Config), test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Internet: simnet.New(1), gateway: newGateway(t)}
		host := w.Host(serverIP, altIP)
		w.home, w.Cluster = w.Host(homeIP), udprig.New(t, host, serverIP)
		w.server = w.Login(host, serverIP, func(cfg *login.Config) {
			cfg.Gateway = w.gateway
			if change != nil {
				change(cfg)
			}
		})
		test(t, w)
	})
}

func (w *world) crowd(host *simnet.Host, n int) (terms []*udprig.Terminal) {
	for i := range n {
		terms = append(terms, w.Terminal(host, fmt.Sprint("cam", i)))
	}
	return terms
}

func with(tok *token.Token) func(*loginclient.Config) {
	return func(cfg *loginclient.Config) { cfg.Token = tok }
}

// capture returns a channel of the packets that match, which are kept from their destination if stolen.
func (w *world) capture(steal bool, match func(simnet.Packet) bool) chan simnet.Packet {
	caught := make(chan simnet.Packet, 1000)
	w.Filter(func(p simnet.Packet) bool {
		if !match(p) {
			return true
		}
		caught <- p
		return !steal
	})
	return caught
}

func fromHome(kind wire.DatagramKind) func(simnet.Packet) bool {
	return func(p simnet.Packet) bool { return p.From.Addr().String() == homeIP && p.Data[0] == byte(kind) }
}

func toStranger(p simnet.Packet) bool { return p.To == stranger }

func TestSessionCountsOnlyAfterItsFirstSealedDatagram(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		logins := w.capture(false, fromHome(wire.DatagramLogin))
		term := w.Terminal(w.home, "cam")
		term.Classified()
		term.Stop()
		synctest.Wait()

		// A replay gets an answer, the same each time, which is of no use without the terminal's key.
		replay := <-logins
		replay.From = stranger
		answers := w.capture(false, toStranger)
		w.Inject(replay)
		w.Inject(replay)
		if a, b := <-answers, <-answers; !bytes.Equal(a.Data, b.Data) {
			t.Error("a repeated login costs a second handshake")
		}
		time.Sleep(time.Minute)
		w.server.Metrics.Want(1, "mooring_login_logins_total")
		w.server.Metrics.Want(0, "mooring_login_logouts_total", "timeout")
	})
}

func TestOnlyAFreshDatagramMovesASession(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		home := w.HostBehind(simnet.Routers[nat.FullCone], homeIP)
		seen := w.capture(false, fromHome(wire.DatagramSealed))
		public := w.Terminal(home, "cam").Classified().Public
		time.Sleep(time.Minute)
		delayed := <-w.capture(true, fromHome(wire.DatagramSealed))
		w.Filter(nil)
		time.Sleep(5 * time.Second)
		for _, p := range []simnet.Packet{<-seen, delayed} {
			w.Inject(simnet.Packet{From: stranger, To: p.To, Data: p.Data})
		}
		synctest.Wait()
		if got := w.gateway.session("cam").GetPublic(); got != public.String() {
			t.Errorf("after a replayed and a delayed datagram the session is at %s", got)
		}
		w.server.Metrics.Want(1, "mooring_login_dropped_total", "replayed")

		home.Rebind("203.0.113.2")
		time.Sleep(17 * time.Second)
		if got := w.gateway.session("cam").GetPublic(); !strings.HasPrefix(got, "203.0.113.2:") {
			t.Errorf("after the NAT rebound the session is at %s", got)
		}
		w.server.Metrics.Want(1, "mooring_login_logins_total")
		w.server.Metrics.Want(2, "mooring_login_moves_total") // the second is to the socket of the new NAT test
	})
}

func TestWildcardServerAnswersFromTheAddressAsked(t *testing.T) {
	wildcard := func(cfg *login.Config) { cfg.Host, cfg.Advertise = netip.IPv4Unspecified(), altIP }
	simulate(t, wildcard, func(t *testing.T, w *world) {
		term := w.Terminal(w.HostBehind(simnet.Routers[nat.PortRestricted], homeIP), "cam")
		if s := term.Classified(); s.State != loginstate.Heartbeating || s.LoginServer != altIP+":3478" {
			t.Errorf("status %+v", s)
		}
	})
}

func TestSilentSessionExpires(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		w.home.SetLink(simnet.Link{Delay: time.Millisecond})
		w.Terminal(w.home, "cam").Classified()
		time.Sleep(time.Second)
		<-w.capture(false, fromHome(wire.DatagramSealed))
		synctest.Wait()
		w.home.SetLink(simnet.Link{Loss: 1})
		took := rig.Eventually(t, "it has expired", func() bool { return w.gateway.session("cam") == nil })
		if took < 31*time.Second || took > 32*time.Second || w.gateway.note("cam") != "its heartbeats stopped" {
			t.Errorf("ended after %v: %s", took, w.gateway.note("cam"))
		}
		w.server.Metrics.Want(1, "mooring_login_logouts_total", "timeout")
		w.server.Metrics.Want(0, "mooring_login_sessions", "open")
		w.server.Metrics.Want(2, "mooring_login_heartbeats_total")
		w.server.Metrics.Want(2, "mooring_login_heartbeat_rtt_seconds")
	})
}

func TestNewestSessionOfANameWins(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		old := w.Terminal(w.home, "cam")
		old.Classified()
		public := w.Terminal(w.home, "cam").Classified().Public
		old.Stop()
		synctest.Wait()
		if got := w.gateway.session("cam").GetPublic(); got != public.String() || w.gateway.note("cam") != "" {
			t.Errorf("the session is at %q, want %v; it left: %q", got, public, w.gateway.note("cam"))
		}
		w.server.Metrics.Want(1, "mooring_login_logouts_total", "replaced")
		w.server.Metrics.Want(1, "mooring_login_sessions", "open")
	})
}

func TestSharedTokenHoldsManySessions(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		tok := w.Token(&wire.Claims{Name: "billing", Shared: true})
		for i := range uint64(3) {
			w.Terminal(w.home, "billing", with(tok), func(cfg *loginclient.Config) { cfg.Instance = i }).Classified()
		}
		synctest.Wait()
		if w.gateway.count() != 3 || w.gateway.session(tok.Name(2)) == nil {
			t.Errorf("%d sessions", w.gateway.count())
		}
	})
}

func TestUnprovedTokenIsRefusedButKeepsTrying(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		foreign, err := token.NewKey().Issue(&wire.Claims{Name: "foreign"}, time.Now())
		rig.Check(t, err)
		altered := w.Token(&wire.Claims{Name: "altered"})
		altered.Secret[0]++
		for tok, why := range map[*token.Token]string{foreign: "another cluster", altered: "secret does not go with"} {
			term, name := w.Terminal(w.home, "any", with(tok)), tok.Claims.Name
			time.Sleep(3 * time.Second)
			if s := term.Status(); s.State != loginstate.LoggingIn || !strings.Contains(fmt.Sprint(s.Refusal), why) || !strings.Contains(w.gateway.note(name), why) {
				t.Errorf("%s: status %+v; the gateway heard %q", name, s, w.gateway.note(name))
			}
			w.server.Metrics.Want(2, "mooring_login_refusals_total", name)
		}
	})
}

func TestSessionEndsWithItsToken(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		term := w.Terminal(w.home, "cam", with(w.Token(&wire.Claims{Name: "cam", Expires: time.Now().Add(time.Minute).UnixMilli()})))
		term.Classified()
		time.Sleep(61 * time.Second)
		if err := term.Record().Err; !errors.Is(err, loginclient.ErrRefused) || !errors.Is(err, token.ErrExpired) || w.home.Sockets() != 0 {
			t.Errorf("Run = %v, with %d sockets", err, w.home.Sockets())
		}
		w.server.Metrics.Want(1, "mooring_login_logouts_total", "token_expired")
	})
}

func TestFullServerSendsTerminalsElsewhere(t *testing.T) {
	simulate(t, func(cfg *login.Config) { cfg.Settings.MaxSessions = 1 }, func(t *testing.T, w *world) {
		w.Terminal(w.home, "first").Classified()
		second := w.Terminal(w.home, "second")
		time.Sleep(10 * time.Second)
		w.server.Metrics.Want(1, "mooring_login_refusals_total", "full")
		if spare := w.Login(w.Host("192.0.2.3"), "192.0.2.3"); second.Classified().LoginServer != spare.Advertised() {
			t.Errorf("status %+v", second.Status())
		}
	})
}

func TestBurstDoesNotPassTheSessionLimit(t *testing.T) {
	simulate(t, func(cfg *login.Config) { cfg.Settings.MaxSessions = 3 }, func(_ *testing.T, w *world) {
		w.home.SetLink(simnet.Link{Delay: 50 * time.Millisecond, Jitter: 10 * time.Millisecond})
		w.crowd(w.home, 20)
		time.Sleep(time.Second)
		w.server.Metrics.Want(3, "mooring_login_logins_total")
	})
}

func TestLoginsArePacedAndMetricsDoNotGrow(t *testing.T) {
	simulate(t, func(cfg *login.Config) { cfg.Settings.Rate = 10 }, func(t *testing.T, w *world) {
		series := w.server.Metrics.Series()
		terms := w.crowd(w.home, 30)
		synctest.Wait()
		w.server.Metrics.Want(10, "mooring_login_logins_total")
		w.server.Metrics.Want(20, "mooring_login_dropped_total", "login_rate")
		for _, term := range terms {
			term.Classified()
		}
		if got := w.server.Metrics.Series(); got != series {
			t.Errorf("%d series have become %d", series, got)
		}
	})
}

func TestAVoidTokenCannotSpendTheLoginRate(t *testing.T) {
	simulate(t, func(cfg *login.Config) { cfg.Settings.Rate = 10 }, func(_ *testing.T, w *world) {
		logins := w.capture(true, fromHome(wire.DatagramLogin))
		w.Terminal(w.home, "thief", with(w.Token(&wire.Claims{Name: "thief", Expires: 1})))
		void := <-logins
		w.Filter(nil)
		for range 100 {
			w.Inject(void)
		}
		synctest.Wait()
		w.crowd(w.home, 10)
		synctest.Wait()
		w.server.Metrics.Want(10, "mooring_login_logins_total")
		w.server.Metrics.Want(1, "mooring_login_refusals_total", "expired")
		w.server.Metrics.Want(99, "mooring_login_dropped_total", "login_rate")
	})
}

func TestAltHostIsHandedOutAsAdvertised(t *testing.T) {
	behindNAT := func(cfg *login.Config) {
		cfg.AltHost, cfg.AltAdvertise = netip.MustParseAddr(altIP), netip.MustParseAddr("198.51.100.2")
	}
	simulate(t, behindNAT, func(t *testing.T, w *world) {
		answers := w.capture(false, toStranger)
		w.Inject(simnet.Packet{From: stranger, To: w.server.Addr(), Data: stun.MustBuild(stun.TransactionID, stun.BindingRequest).Raw})
		var other stun.OtherAddress
		answer := &stun.Message{Raw: (<-answers).Data}
		if err := errors.Join(answer.Decode(), other.GetFrom(answer)); err != nil || other.String() != "198.51.100.2:3479" {
			t.Errorf("the other address is %v, %v", other, err)
		}
	})
}

func TestProxyThatHidesSourcesIsPointedOut(t *testing.T) {
	for public, want := range map[string]int{"172.17.0.1": 1, "172.17.3.44": 0, homeIP: 0} {
		var log bytes.Buffer
		simulate(t, func(cfg *login.Config) { cfg.Logger = slog.New(slog.NewTextHandler(&log, nil)) }, func(_ *testing.T, w *world) {
			w.crowd(w.HostBehind(simnet.Routers[nat.Symmetric], public), 20)
			time.Sleep(time.Second)
			w.server.Metrics.Want(20*want, "mooring_login_proxied_sessions")
		})
		if got := strings.Count(log.String(), "host networking"); got != want {
			t.Errorf("%s: %d warnings, want %d: %s", public, got, want, &log)
		}
	}
}

func TestServerSendsToAThirdPartyOnlyForTheClusterKey(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		sent := w.capture(false, toStranger)
		relay := func(key *token.Key, at time.Time) int {
			r := &serverpb.Relay{Time: at.UnixNano(), To: wire.AppendAddress(nil, stranger), Payload: []byte("x")}
			data := noise.NewSigner(key, "partner relays").Sign(wire.DatagramSigned, 0, r, 0)
			w.Inject(simnet.Packet{From: netip.MustParseAddrPort(homeIP + ":1"), To: w.server.Addr(), Data: data})
			synctest.Wait()
			return len(sent)
		}
		got := []int{relay(token.NewKey(), time.Now()), relay(w.Key, time.Now().Add(-time.Hour)), relay(w.Key, time.Now())}
		if !slices.Equal(got, []int{0, 0, 1}) {
			t.Errorf("datagrams sent after a foreign, an old and a true relay: %v", got)
		}
	})
}

func TestSTUNIsLimitedForEachSource(t *testing.T) {
	for _, rate := range []int{0, 50} {
		simulate(t, func(cfg *login.Config) { cfg.Settings.STUNRate = rate }, func(t *testing.T, w *world) {
			answers := w.capture(false, toStranger)
			for range 100 {
				for _, port := range []netip.AddrPort{w.server.Addr(), w.server.SecondAddr()} {
					w.Inject(simnet.Packet{From: stranger, To: port, Data: stun.MustBuild(stun.TransactionID, stun.BindingRequest).Raw})
				}
			}
			synctest.Wait()
			if len(answers) != rate {
				t.Errorf("%d answers, want %d", len(answers), rate)
			}
			w.server.Metrics.Want(200-rate, "mooring_login_dropped_total", "stun_rate")
		})
	}
}

func TestBadConfigSaysWhatToChange(t *testing.T) {
	for want, change := range map[string]func(*login.Config){
		"login.heartbeat is 16ns":   func(c *login.Config) { c.Settings.Heartbeat = 16 },
		"login.second-port is 3478": func(c *login.Config) { c.Settings.SecondPort = 3478 },
		"set advertise":             func(c *login.Config) { c.Host = netip.IPv4Unspecified() },
		"advertised address":        func(c *login.Config) { c.Advertise = "example.com:3478" },
		"two IP addresses of this":  udprig.AltHost(homeIP),
		"choose another login.port": func(c *login.Config) { c.Host = netip.MustParseAddr(homeIP) },
		"no balancer":               func(c *login.Config) { c.Balancers = nil },
	} {
		host := simnet.New(1).Host(serverIP)
		cfg := login.Config{Settings: login.DefaultSettings(), Key: token.NewKey(), Balancers: []string{serverIP}, Host: netip.MustParseAddr(serverIP), Network: host}
		change(&cfg)
		if _, err := login.New(cfg); !strings.Contains(fmt.Sprint(err), want) || host.Sockets() != 0 {
			t.Errorf("New = %v, with %d sockets open; want %q", err, host.Sockets(), want)
		}
	}
}
