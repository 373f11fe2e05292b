// Package login is the second tier. It logs terminals in, answers their probes
// and heartbeats, speaks STUN, and tells a gateway who is there.
//
//	readers     one for each socket: everything cheap is answered on the spot
//	admitters   handshakes, behind a queue, so that a storm of them delays no heartbeat
//	sweeper     ends silent sessions
//	herald      reports sessions to the gateway, and learns of revocations
//	partnering  keeps a second address on another host
package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/edge/balancer"
	"github.com/mooring/mooring/internal/edge/stun"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// Config is what a Server is made from. Settings, Key and Balancers are required.
type Config struct {
	Settings  Settings
	Key       *token.Key
	Balancers []string // HOST[:PORT]

	Host         netip.Addr // to bind; the zero or unspecified address for all
	Advertise    string     // the name or IP address that terminals are given; by default Host
	AltHost      netip.Addr // for NAT tests: an address of this machine beside Host, or else Advertise, and of its family
	AltAdvertise netip.Addr // that one as terminals see it; by default AltHost

	Gateway    Gateway // nil to report sessions to nobody
	Registerer prometheus.Registerer
	Logger     *slog.Logger
	Network    socket.Network // nil for the operating system's
}

// A Server is a login server.
type Server struct {
	settings Settings
	key      *token.Key
	address  string // advertised
	run      uint64 // tells this run from earlier ones at the same address
	gateway  Gateway
	log      *slog.Logger
	metrics  *metrics

	ports    *ports
	sessions *sessions
	reporter *balancer.Reporter
	cluster  atomic.Pointer[serverpb.LoadReceipt] // the servers that a balancer last named
	stopping atomic.Bool

	following following // the herald's own

	applicants chan applicant
	pace       *rate.Limiter
	voidPace   *rate.Limiter // of refusals to expired and revoked tokens, which take a key exchange too
	turn       atomic.Uint64 // of the list of gateways
	paceLog    rate.Sometimes
	refusalLog rate.Sometimes
	stunLimit  *stun.Limiter // nil if STUN is off

	relays   noise.Signer
	partner  atomic.Pointer[partner]
	receipts chan relayReceipt
}

// New binds the server's ports. Call Run, or else Close.
func New(cfg Config) (*Server, error) {
	if err := cfg.Settings.Validate(); err != nil {
		return nil, err
	}
	if cfg.Advertise == "" && wildcard(cfg.Host) {
		return nil, errors.New("login server: it binds every address, so it cannot tell which one terminals should use; set advertise")
	}
	cfg.Network = socket.OrOS(cfg.Network)
	ports, err := bind(cfg)
	if err != nil {
		return nil, fmt.Errorf("login server: %w", err)
	}
	s := &Server{
		settings:   cfg.Settings,
		key:        cfg.Key,
		address:    socket.Join(cmp.Or(cfg.Advertise, cfg.Host.String()), ports.first),
		run:        rand.Uint64(),
		gateway:    cfg.Gateway,
		log:        cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		ports:      ports,
		applicants: make(chan applicant, maxApplicants),
		pace:       perSecond(cfg.Settings.Rate),
		voidPace:   perSecond(max(cfg.Settings.Rate/10, 1)),
		paceLog:    rate.Sometimes{Interval: time.Minute},
		refusalLog: rate.Sometimes{Interval: 10 * time.Second},
		relays:     noise.NewSigner(cfg.Key, "partner relays"),
		receipts:   make(chan relayReceipt, 1),
	}
	s.reporter, err = balancer.NewReporter(balancer.ReporterConfig{
		Key: cfg.Key, Balancers: cfg.Balancers, Role: balancer.Login, Address: s.address,
		Load: s.load, OnReceipt: s.cluster.Store, Logger: s.log, Network: cfg.Network,
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("login server: %w", err), s.Close())
	}
	if cfg.Settings.STUNRate > 0 {
		s.stunLimit = stun.NewLimiter(time.Now(), cfg.Settings.STUNRate)
	}
	s.metrics = newMetrics(cfg.Registerer)
	s.sessions = newSessions(s.metrics, s.log)
	return s, nil
}

func perSecond(n int) *rate.Limiter { return rate.NewLimiter(rate.Limit(n), n) }

// Addr returns the bound address of the first port.
func (s *Server) Addr() netip.AddrPort { return s.ports.conns[0].Addr() }

// SecondAddr returns the bound address of the second port.
func (s *Server) SecondAddr() netip.AddrPort { return s.ports.conns[1].Addr() }

// Advertised returns the "host:port" that terminals are given.
func (s *Server) Advertised() string { return s.address }

// Ready returns nil from when a balancer hands this server out until it stops.
func (s *Server) Ready() error {
	if s.stopping.Load() {
		return errors.New("the login server is stopping")
	}
	return s.reporter.Ready()
}

// Close frees the ports of a Server that will not be run.
func (s *Server) Close() error { return s.ports.close() }

func (s *Server) load() (load uint64, draining bool) {
	n := s.sessions.count()
	return uint64(n), n >= s.settings.MaxSessions
}

// Run serves until ctx ends. It then sends its terminals to other servers and returns nil.
func (s *Server) Run(ctx context.Context) error {
	readers, running := errgroup.WithContext(ctx)
	for _, conn := range s.ports.conns {
		readers.Go(func() error { return s.read(conn) })
	}
	var workers errgroup.Group
	start := func(work func(context.Context)) { workers.Go(func() error { work(running); return nil }) }
	for range max(runtime.GOMAXPROCS(0)-1, 1) {
		start(s.admit)
	}
	start(s.sweep)
	start(s.keepPartner)
	if s.gateway != nil {
		start(s.herald)
	}
	workers.Go(func() error { return s.reporter.Run(running) })

	<-running.Done()
	s.stopping.Store(true)
	err := workers.Wait() // the balancers now know, and no login is under way
	s.dismissAll()
	s.Close()
	if readErr := readers.Wait(); ctx.Err() == nil {
		return fmt.Errorf("login server: %w", readErr)
	}
	if s.gateway != nil {
		s.reportEnd(ctx)
	}
	return err
}

func (s *Server) read(conn socket.Conn) error {
	batcher, sc := socket.NewBatcher(conn), new(scratch)
	for {
		batch, err := batcher.ReadBatch()
		if err != nil {
			return err
		}
		s.serve(time.Now(), batch, batcher, sc)
	}
}

// serve handles what a socket has received, and then sends the Echoes that go back the same way.
func (s *Server) serve(now time.Time, batch []socket.Datagram, back socket.Batcher, sc *scratch) {
	sc.controls = sc.controls[:0]
	for _, d := range batch {
		if why := s.handle(now, d.Data, d.Path, sc); why != served {
			s.metrics.dropped[why].Inc()
		}
	}
	if failed := back.WriteBatch(sc.controls); failed > 0 {
		s.metrics.dropped[dropUnsent].Add(float64(failed))
	}
}

// handle answers one datagram, and may write over it. In Mooring's own
// protocol the answers together are never larger than the request.
func (s *Server) handle(now time.Time, b []byte, path socket.Path, scratch *scratch) drop {
	if len(b) > 0 && b[0] < byte(wire.DatagramLocate) {
		return s.onSTUN(now, b, path)
	}
	d, err := wire.ParseDatagram(b)
	switch {
	case errors.Is(err, wire.ErrNotDatagram):
		return dropMalformed
	case d.Kind == wire.DatagramLogin && len(b) < wire.MinRequestSize, d.Kind == wire.DatagramReflect && len(b) < wire.EchoSize:
		return dropUnpadded
	case err != nil:
		if d.Kind == wire.DatagramLogin {
			s.send(serverpb.NewRefusal(d.ID, wire.RefusalReason_REFUSAL_REASON_VERSION), path)
		}
		return dropVersion
	}
	switch d.Kind {
	case wire.DatagramSealed:
		return s.onPulse(now, d.ID, b, path, scratch)
	case wire.DatagramLogin:
		return s.onLogin(d, path)
	case wire.DatagramReflect:
		s.send(serverpb.NewReflection(d.ID, path.Remote), path)
		return served
	case wire.DatagramSigned:
		return s.onRelay(now, d.ID, b, path)
	case wire.DatagramReceipt:
		return s.onRelayReceipt(d.ID, b)
	}
	return dropMalformed
}

func (s *Server) send(b []byte, path socket.Path) {
	if s.ports.write(b, path) != nil {
		s.metrics.dropped[dropUnsent].Inc()
	}
}
