package balancer

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/simnet"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	key      = token.NewKey()
	epoch    = time.Unix(1_700_000_000, 0)
	terminal = netip.MustParseAddrPort("203.0.113.7:40000")
)

func value(c prometheus.Counter) float64 {
	var m dto.Metric
	return rig.Must(&m, c.Write(&m)).Counter.GetValue()
}

func newServer(host socket.Network) *Server {
	if host == nil {
		host = simnet.New(1).Host("192.0.2.1")
	}
	return rig.Must(New(Config{Settings: DefaultSettings(), Key: key, Network: host}))
}

func run(t *testing.T, f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { rig.Must(0, f(ctx)) })
	t.Cleanup(wg.Wait)
	return func() { cancel(); wg.Wait() }
}

func signed(key *token.Key, at time.Time, role Role, address string, load uint64, draining bool) []byte {
	report := &serverpb.LoadReport{Time: at.UnixNano(), Role: string(role), Address: address, Load: load, Draining: draining}
	return newSigner(key).Sign(wire.DatagramSigned, 1, report, 0)
}

func (s *Server) hear(at time.Time, role Role, address string, load uint64) {
	s.answer(at, signed(key, at, role, address, load, false), terminal, false)
}

func (s *Server) ask(at time.Time, from netip.AddrPort, request *wire.Locate) *wire.Located {
	answer := s.answer(at, wire.NewDatagram(wire.DatagramLocate, 7, request, wire.MinRequestSize), from, false)
	located := new(wire.Located)
	return rig.Must(located, wire.UnmarshalPadded(rig.Must(wire.ParseDatagram(answer)).Body, located))
}

func TestBurstBetweenReportsLevelsTheLoad(t *testing.T) {
	s := newServer(nil)
	loads := map[string]uint64{"a:1": 100, "b:1": 0, "c:1": 50, "g:1": 30, "h:1": 120}
	for address, load := range loads {
		s.hear(epoch, map[bool]Role{true: Login, false: Gateway}[address < "g"], address, load)
	}
	for i := range 1050 {
		located := s.ask(epoch, terminal, nil)
		if i == 0 && (located.Login != "b:1" || !slices.Equal(located.Gateways, []string{"g:1", "h:1"})) {
			t.Errorf("the first gets %v, want the least loaded", located)
		}
		loads[located.Login]++
		loads[located.Gateways[0]]++
	}
	if got := fmt.Sprint(loads); got != "map[a:1:400 b:1:400 c:1:400 g:1:600 h:1:600]" {
		t.Errorf("loads %s", got)
	}
}

func TestFailedServerIsTheLastResort(t *testing.T) {
	s := newServer(nil)
	s.hear(epoch, Login, "a:1", 0)
	alone := s.ask(epoch, terminal, &wire.Locate{Failed: "a:1"}).Login
	s.hear(epoch, Login, "b:1", 1000)
	if got := s.ask(epoch, terminal, &wire.Locate{Failed: "a:1"}).Login; alone != "a:1" || got != "b:1" {
		t.Errorf("got %s while it was alone, then %s", alone, got)
	}
}

func TestTerminalGetsAServerOfItsFamily(t *testing.T) {
	s := newServer(nil)
	s.hear(epoch, Login, "[2001:db8::1]:1", 5)
	s.hear(epoch, Login, "192.0.2.1:1", 5)
	for range 3 {
		four, six := s.ask(epoch, terminal, nil).Login, s.ask(epoch, netip.MustParseAddrPort("[2001:db8::7]:1"), nil).Login
		if four != "192.0.2.1:1" || six != "[2001:db8::1]:1" {
			t.Errorf("IPv4 gets %s, IPv6 %s", four, six)
		}
	}
}

func TestSilentServerGetsNoNewTerminalsAndRetriesShow(t *testing.T) {
	s := newServer(nil)
	s.hear(epoch, Login, "a:1", 0)
	end := epoch.Add(s.settings.Silence)
	if before, after := s.ask(end, terminal, &wire.Locate{Try: 1}).Login, s.ask(end.Add(1), terminal, &wire.Locate{Try: 2}).Login; before == "" || after != "" {
		t.Errorf("got %q, then %q", before, after)
	}
	if retries, unserved := value(s.metrics.retries), value(s.metrics.unserved); retries != 1 || unserved != 1 {
		t.Errorf("%v retries, %v unserved", retries, unserved)
	}
}

func TestOnlyFreshSignedReportsCount(t *testing.T) {
	s := newServer(nil)
	s.answer(epoch, signed(key, epoch.Add(1), Login, "drained:1", 0, true), terminal, false)
	for name, report := range map[string][]byte{
		"foreign":    signed(token.NewKey(), epoch, Login, "a:1", 0, false),
		"old":        signed(key, epoch.Add(-time.Hour), Login, "a:1", 0, false),
		"future":     signed(key, epoch.Add(time.Hour), Login, "a:1", 0, false),
		"replayed":   signed(key, epoch, Login, "drained:1", 0, false),
		"no address": signed(key, epoch, Login, "a", 0, false),
		"no role":    signed(key, epoch, "cook", "a:1", 0, false),
	} {
		if at := epoch.Add(30 * time.Second); s.answer(at, report, terminal, false) != nil || s.ask(at, terminal, nil).Login != "" {
			t.Errorf("a report that is %s counts", name)
		}
	}
}

func FuzzAnswerIsNeverLargerThanTheRequest(f *testing.F) {
	for _, size := range []int{0, wire.EchoSize, wire.MinRequestSize} {
		f.Add(wire.NewDatagram(wire.DatagramLocate, 1, nil, size))
		f.Add(wire.NewDatagram(wire.DatagramReflect, 1, nil, size))
		f.Add(append([]byte{byte(wire.DatagramLocate), 99, 9: 0}, make([]byte, size)...))
	}
	f.Add(signed(key, epoch.Add(1), Login, "a:1", 0, false))
	s := newServer(nil)
	for i := range 40 {
		s.hear(epoch, Gateway, fmt.Sprintf("gateway%d.example.com:7402", i), 0)
		s.hear(epoch, Login, fmt.Sprintf("%s%d:3478", strings.Repeat("x", 250), i), 0)
	}
	f.Fuzz(func(t *testing.T, request []byte) {
		if answer := s.answer(epoch, request, netip.MustParseAddrPort("[2001:db8::7]:1"), false); len(answer) > len(request) {
			t.Errorf("%d bytes get %d", len(request), len(answer))
		}
	})
}

func TestReporterIsKnownBrisklyAndLeavesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := simnet.New(1)
		r := rig.Must(NewReporter(ReporterConfig{
			Key: key, Balancers: []string{"192.0.2.1", "192.0.2.2:7400"}, Role: Login, Address: "a:1",
			Load: func() (uint64, bool) { return 0, false }, Network: in.Host("192.0.2.9"),
		}))
		stop := run(t, r.Run)
		time.Sleep(100 * time.Millisecond)
		if err := r.Ready(); err == nil || !strings.Contains(err.Error(), "192.0.2.1:7400") {
			t.Errorf("with no balancer, Ready = %v", err)
		}
		servers := []*Server{newServer(in.Host("192.0.2.1")), newServer(in.Host("192.0.2.2"))}
		for _, s := range servers {
			run(t, s.Run)
		}
		want := func(after time.Duration, login string) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			for _, s := range servers {
				if got := s.ask(time.Now(), terminal, nil).Login; got != login || r.Ready() != nil || s.Ready() != nil {
					t.Errorf("after %v more: handed %q, want %q; %v, %v", after, got, login, r.Ready(), s.Ready())
				}
			}
		}
		want(100*time.Millisecond, "a:1")
		want(time.Minute, "a:1")
		stop()
		want(0, "")
	})
}

func TestIdleConnectionsAreBoundedAndClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := simnet.New(1).Host("192.0.2.1")
		s := newServer(host)
		s.settings.MaxConnections = 1
		run(t, s.Run)
		idle, extra := rig.Must(host.DialTCP(t.Context(), "192.0.2.1:7400")), rig.Must(host.DialTCP(t.Context(), "192.0.2.1:7400"))
		start := time.Now()
		if _, err := socket.ReadDatagram(extra); err == nil || time.Since(start) != 0 || value(s.metrics.busy) != 1 {
			t.Errorf("the extra one: %v after %v", err, time.Since(start))
		}
		if _, err := socket.ReadDatagram(idle); err == nil || time.Since(start) != connectionTimeout {
			t.Errorf("the idle one: %v after %v", err, time.Since(start))
		}
	})
}

func TestBadSettingsNameTheirKeys(t *testing.T) {
	err := Settings{Port: 70000}.Validate()
	for _, key := range []string{"balancer.port", "balancer.silence", "balancer.max-connections"} {
		if !strings.Contains(fmt.Sprint(err), key) {
			t.Errorf("%s is not named in: %v", key, err)
		}
	}
}
