// Package login is the login server: the second tier, which a terminal reaches after the
// balancer. It logs terminals in over UDP, answers their heartbeats and NAT probes, answers STUN,
// and reports to a gateway which terminals are online. Package loginstate is the terminal's
// side, and docs/protocol-udp.md describes the datagrams.
//
// [Server.Run] starts these goroutines, beside a balancer.Reporter:
//
//	readLoop       one for each socket; answers everything but logins at once
//	handshakeLoop  performs logins from a queue, so that a storm of them delays no heartbeat
//	expiryLoop     ends the sessions whose heartbeats have stopped, or whose tokens have expired
//	reportLoop     reports sessions to a gateway, and learns of revoked tokens from it
//	partnerLoop    finds another login server to act as the second address in NAT tests
//
// A heartbeat is a wire.Pulse. It takes the path readLoop → serveBatch → handle → onPulse, which
// decrypts it, extends its session's deadline and answers with a wire.Echo. The gateway hears
// nothing of a heartbeat, unless it changes what is known about the terminal.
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
	AltHost      netip.Addr // a second address of this machine for NAT tests, of the family of Host, or else of Advertise
	AltAdvertise netip.Addr // AltHost as terminals see it; by default AltHost

	Gateway    Gateway // nil to report sessions to nobody
	Registerer prometheus.Registerer
	Logger     *slog.Logger
	Network    socket.Network // nil for the operating system's
}

// A Server is a login server.
type Server struct {
	settings Settings
	key      *token.Key
	address  string // the advertised "host:port"
	run      uint64 // random, to tell this run of the server from earlier ones at the same address
	gateway  Gateway
	log      *slog.Logger
	metrics  *metrics

	ports    *ports
	sessions *sessions
	reporter *balancer.Reporter
	cluster  atomic.Pointer[serverpb.LoadReceipt] // the gateways and login servers that a balancer last named
	stopping atomic.Bool

	// How far the server has read the gateway's list of revoked tokens. Only reportLoop uses these.
	revocationCursor *wire.RevocationCursor
	unapplied        bool // some revocations have not yet been checked against the sessions

	loginQueue   chan loginRequest
	loginRate    *rate.Limiter
	refusalRate  *rate.Limiter // limits refusals of expired and revoked tokens, which cost a key exchange too
	turn         atomic.Uint64 // rotates the list of gateways from one login to the next
	loginRateLog rate.Sometimes
	refusalLog   rate.Sometimes
	stunLimit    *stun.Limiter // nil if STUN is off

	relaySigner   noise.Signer
	partner       atomic.Pointer[secondAddress] // nil while there is none
	relayReceipts chan relayReceipt             // from readLoop to partnerLoop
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
		settings:      cfg.Settings,
		key:           cfg.Key,
		address:       socket.Join(cmp.Or(cfg.Advertise, cfg.Host.String()), ports.first),
		run:           rand.Uint64(),
		gateway:       cfg.Gateway,
		log:           cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		ports:         ports,
		loginQueue:    make(chan loginRequest, maxQueuedLogins),
		loginRate:     perSecond(cfg.Settings.Rate),
		refusalRate:   perSecond(max(cfg.Settings.Rate/10, 1)),
		loginRateLog:  rate.Sometimes{Interval: time.Minute},
		refusalLog:    rate.Sometimes{Interval: 10 * time.Second},
		relaySigner:   noise.NewSigner(cfg.Key, "partner relays"),
		relayReceipts: make(chan relayReceipt, 1),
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

// Ready returns nil once a balancer is sending terminals to this server, and until it stops.
func (s *Server) Ready() error {
	if s.stopping.Load() {
		return errors.New("the login server is stopping")
	}
	return s.reporter.Ready()
}

// Close frees the ports of a Server that will not be run.
func (s *Server) Close() error { return s.ports.close() }

// load is what the server reports to the balancers. A full server asks for no more terminals.
func (s *Server) load() (load uint64, draining bool) {
	n := s.sessions.count()
	return uint64(n), n >= s.settings.MaxSessions
}

// Run serves until ctx ends. It then sends its terminals to other servers and returns nil.
func (s *Server) Run(ctx context.Context) error {
	readers, running := errgroup.WithContext(ctx)
	for _, conn := range s.ports.conns {
		readers.Go(func() error { return s.readLoop(conn) })
	}
	var workers errgroup.Group
	start := func(loop func(context.Context)) {
		workers.Go(func() error {
			loop(running)
			return nil
		})
	}
	for range max(runtime.GOMAXPROCS(0)-1, 1) {
		start(s.handshakeLoop)
	}
	start(s.expiryLoop)
	start(s.partnerLoop)
	if s.gateway != nil {
		start(s.reportLoop)
	}
	workers.Go(func() error { return s.reporter.Run(running) })

	<-running.Done()
	s.stopping.Store(true)
	err := workers.Wait() // now the balancers know that the server is leaving, and no login is under way
	s.sendFarewellToAll()
	s.Close()
	readErr := readers.Wait()
	if ctx.Err() == nil {
		return fmt.Errorf("login server: %w", readErr)
	}
	if s.gateway != nil {
		s.reportEnd(ctx)
	}
	return err
}

// readLoop serves one socket until that is closed or fails.
func (s *Server) readLoop(conn socket.Conn) error {
	batcher := socket.NewBatcher(conn)
	sc := new(scratch)
	for {
		batch, err := batcher.ReadBatch()
		if err != nil {
			return err
		}
		s.serveBatch(time.Now(), batch, batcher, sc)
	}
}

// serveBatch handles a batch of datagrams from one socket, and then sends all their control
// Echoes back through that socket in one batch.
func (s *Server) serveBatch(now time.Time, batch []socket.Datagram, back socket.Batcher, sc *scratch) {
	sc.controls = sc.controls[:0]
	for _, d := range batch {
		if reason := s.handle(now, d.Data, d.Path, sc); reason != served {
			s.metrics.dropped[reason].Inc()
		}
	}
	if failed := back.WriteBatch(sc.controls); failed > 0 {
		s.metrics.dropped[dropUnsent].Add(float64(failed))
	}
}

// handle answers one datagram, or says why it was dropped. It may overwrite b. Except in STUN, the
// answers together are never larger than the request, so the server cannot amplify an attack.
func (s *Server) handle(now time.Time, b []byte, path socket.Path, scratch *scratch) dropReason {
	if len(b) > 0 && b[0] < byte(wire.DatagramLocate) { // the lowest values of the first byte are STUN's
		return s.onSTUN(now, b, path)
	}
	d, err := wire.ParseDatagram(b)
	switch {
	case errors.Is(err, wire.ErrNotDatagram):
		return dropMalformed
	case d.Kind == wire.DatagramLogin && len(b) < wire.MinRequestSize,
		d.Kind == wire.DatagramReflect && len(b) < wire.EchoSize:
		return dropUnpadded
	case err != nil: // another version of the protocol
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
