package nat

import (
	"context"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/natlab"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/udprig"
	"github.com/mooring/mooring/internal/transport/socket"
)

func newLab(t *testing.T) (*natlab.Lab, *udprig.Cluster) {
	l := natlab.New(t)
	t.Parallel()
	return l, udprig.New(t, l.Server, serverIP)
}

// fastest returns the least of a few times, since a busy machine can only add to them.
func fastest(t *testing.T, c *udprig.Cluster, host *natlab.Host, want nat.Verdict, limit time.Duration, of func(udprig.Record) time.Duration) {
	t.Helper()
	var times []time.Duration
	for range 3 {
		term := c.Terminal(host, want.Kind.String())
		wantVerdict(t, term, want)
		if got := term.Status().Public.Addr(); want.Kind != nat.UDPBlocked && got != host.Public {
			t.Errorf("%v: public address %v, want %v", want.Kind, got, host.Public)
		}
		term.Stop()
		times = append(times, of(term.Record()))
		if slices.Min(times) <= limit {
			t.Logf("%v: %v", want.Kind, times)
			return
		}
	}
	t.Errorf("%v: took %v, want %v at most", want.Kind, times, limit)
}

func TestKernelKindsAreNamed(t *testing.T) {
	l, c := newLab(t)
	c.Login(l.Server, serverIP, udprig.AltHost(altIP))
	for _, want := range withUDP {
		fastest(t, c, l.Add(want.Kind.String(), want.Kind), want, time.Second, func(r udprig.Record) time.Duration { return r.Classified })
	}
}

func TestKernelBlockedUDPCostsNoGateways(t *testing.T) {
	l, c := newLab(t)
	c.Login(l.Server, serverIP)
	fastest(t, c, l.Add("blocked", nat.UDPBlocked), nat.Verdict{Kind: nat.UDPBlocked}, 2*time.Second, func(r udprig.Record) time.Duration {
		if r.Learned == 0 {
			return rig.Timeout
		}
		return r.Learned
	})
}

func TestKernelKindsAreNamedWithAPartner(t *testing.T) {
	rig.Long(t)
	l, c := newLab(t)
	a, b := c.Login(l.Server, serverIP), c.Login(l.Server, altIP)
	rig.Eventually(t, "they are partners", func() bool {
		return a.Metrics.Get("mooring_login_second_address")+b.Metrics.Get("mooring_login_second_address") == 2
	})
	for _, want := range withUDP {
		wantVerdict(t, c.Terminal(l.Add(want.Kind.String(), want.Kind), want.Kind.String()), want)
	}
}

func TestKernelKindsAreNamedDespiteLoss(t *testing.T) {
	rig.Long(t)
	l, c := newLab(t)
	c.Login(l.Server, serverIP, udprig.AltHost(altIP))
	crowds := make([][]*udprig.Terminal, len(verdicts))
	for i, want := range verdicts {
		host := l.Add(want.Kind.String(), want.Kind)
		host.SetLoss(10)
		crowds[i] = crowd(c, host, want.Kind.String(), 400)
	}
	for i, want := range verdicts {
		wantMostlyRight(t, crowds[i], want)
	}
}

func TestKernelRebindMovesTheSession(t *testing.T) {
	l, c := newLab(t)
	server := c.Login(l.Server, "0.0.0.0", udprig.AltHost(altIP), func(cfg *login.Config) {
		cfg.Advertise, cfg.Settings.Heartbeat = serverIP, 200*time.Millisecond
	})
	for _, want := range []nat.Verdict{verdicts[1], verdicts[3]} {
		host := l.Add(want.Kind.String(), want.Kind)
		term := c.Terminal(host, want.Kind.String())
		wantVerdict(t, term, want)
		host.Rebind()
		term.Await("moved", func(s loginstate.Status) bool { return s.Public.Addr() == host.Public && s.Classified() })
		wantVerdict(t, term, want)
	}
	server.Metrics.Want(2, "mooring_login_logins_total")
}

func TestKernelHeartbeatFitsAShortTimeout(t *testing.T) {
	rig.Long(t)
	l, c := newLab(t)
	// The server's socket is recorded, to call the terminals as only an open mapping allows.
	server := &socketRecorder{Network: l.Server, addr: netip.MustParseAddrPort(serverIP + ":3478")}
	c.Login(server, serverIP, udprig.AltHost(altIP))
	callees := make(map[nat.Kind]*callee)
	for _, v := range withUDP[1:] {
		host := l.Add(v.Kind.String(), v.Kind)
		host.SetUDPTimeout(5)
		callees[v.Kind] = newCallee(c, host, v.Kind.String(), loginstate.Schedule{})
	}
	for kind, callee := range callees {
		s := callee.Await("settled", func(s loginstate.Status) bool { return s.Heartbeat > 2*time.Second && s.Heartbeat < 5*time.Second })
		t.Logf("%v: heartbeat %v", kind, s.Heartbeat)
	}
	// A call refreshes a kernel's mapping too, so calls are further apart than the timeout.
	const calls = 3
	for range calls {
		time.Sleep(6 * time.Second)
		for _, callee := range callees {
			rig.Check(t, server.conn.Write([]byte{15}, socket.Path{Remote: callee.Status().Public}))
		}
	}
	for kind, callee := range callees {
		rig.Eventually(t, "all calls reached "+kind.String(), func() bool { return callee.calls.Load() == calls })
	}
}

// A socketRecorder is a Network that remembers the socket with a given address.
type socketRecorder struct {
	socket.Network
	addr netip.AddrPort
	conn socket.Conn
}

func (k *socketRecorder) ListenUDP(addr netip.AddrPort) (socket.Conn, error) {
	conn, err := k.Network.ListenUDP(addr)
	if addr == k.addr {
		k.conn = conn
	}
	return conn, err
}

var verdictLine = regexp.MustCompile(`(?m)^(NAT with|No NAT).*!`)

// discover returns the verdicts of turnutils_natdiscovery on each host.
func discover(t *testing.T, hosts []*natlab.Host, port string) [][]string {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	found := make([][]string, len(hosts))
	var wg sync.WaitGroup
	for i, host := range hosts {
		wg.Go(func() {
			out, err := host.Command(ctx, "turnutils_natdiscovery", "-m", "-f", "-p", port, serverIP).CombinedOutput()
			found[i] = verdictLine.FindAllString(string(out), -1)
			if err != nil {
				t.Errorf("turnutils_natdiscovery: %v: %s", err, out)
			}
		})
	}
	wg.Wait()
	return found
}

func TestKernelNatdiscoveryAgreesWithCoturn(t *testing.T) {
	rig.Long(t)
	rig.Need(t, "turnutils_natdiscovery", "turnutils_stunclient", "turnserver")
	l, c := newLab(t)
	dir := t.TempDir()
	coturn := l.Server.Command(t.Context(), "turnserver", "-n", "--stun-only", "--no-cli", "--no-tcp", "--no-tls", "--no-dtls",
		"-L", serverIP, "-L", altIP, "-p", "4478", "--alt-listening-port", "4479",
		"--log-file", "stdout", "--pidfile", filepath.Join(dir, "pid"), "--db", filepath.Join(dir, "db"))
	rig.Check(t, coturn.Start())
	t.Cleanup(func() { _ = coturn.Wait() }) // killed when the test's context ends
	var hosts []*natlab.Host
	for _, v := range withUDP {
		hosts = append(hosts, l.Add(v.Kind.String(), v.Kind))
	}
	rig.Eventually(t, "coturn answers", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return hosts[0].Command(ctx, "turnutils_stunclient", "-p", "4478", serverIP).Run() == nil
	})
	want := discover(t, hosts, "4478")

	compare := func(setup string) {
		for i, got := range discover(t, hosts, "3478") {
			t.Logf("%s, %v: %q", setup, withUDP[i].Kind, got)
			if len(want[i]) < 2 || !slices.Equal(got, want[i]) {
				t.Errorf("%s, %v: against coturn it says %q", setup, withUDP[i].Kind, want[i])
			}
		}
	}
	alone := c.Login(l.Server, serverIP, udprig.AltHost(altIP))
	compare("alt-host")
	alone.Stop()
	a, b := c.Login(l.Server, serverIP), c.Login(l.Server, altIP)
	rig.Eventually(t, "they are partners", func() bool {
		return a.Metrics.Get("mooring_login_second_address")+b.Metrics.Get("mooring_login_second_address") == 2
	})
	compare("partner")
}
