// Package balancer is the first tier, and the only address that a terminal must know. It answers
// a terminal's Locate request with the least loaded login server and a ranked list of gateways.
// It takes no part in the login or in heartbeats, and stores nothing.
//
// Login servers and gateways make themselves known with a [Reporter], which sends their load to
// every balancer each second. A server that stops reporting is no longer handed out.
package balancer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/transport/socket"
)

const (
	connectionTimeout = 3 * time.Second       // for the one request of a TCP connection
	acceptPause       = 50 * time.Millisecond // after Accept has failed
	portAttempts      = 100                   // at finding a free port; closed connections can hold most TCP ports for a minute
)

// Config is what a Server is made from. Settings and Key are required.
type Config struct {
	Settings   Settings
	Key        *token.Key
	Host       netip.Addr // to bind; the zero or unspecified address for all
	Registerer prometheus.Registerer
	Logger     *slog.Logger
	Network    socket.Network // nil for the operating system's
}

// A Server is a balancer.
type Server struct {
	settings      Settings
	log           *slog.Logger
	signer        noise.Signer
	metrics       metrics
	udp           socket.Conn
	tcp           net.Listener
	serving       atomic.Bool
	hasHadServers atomic.Bool // some server has reported that it takes new terminals
	warnings      rate.Sometimes

	mu    sync.Mutex
	pools map[Role]*pool
}

// New binds the balancer's port. Call Run, or else Close.
func New(cfg Config) (*Server, error) {
	if err := cfg.Settings.Validate(); err != nil {
		return nil, err
	}
	maxSilence := cfg.Settings.Silence
	s := &Server{
		settings: cfg.Settings,
		log:      cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		signer:   newSigner(cfg.Key),
		warnings: rate.Sometimes{Interval: time.Minute},
		pools:    map[Role]*pool{Login: {maxSilence: maxSilence}, Gateway: {maxSilence: maxSilence}},
	}
	network := socket.OrOS(cfg.Network)
	addr := netip.AddrPortFrom(cfg.Host, uint16(cfg.Settings.Port))
	err := s.bind(network, addr)
	for try := 1; err != nil && addr.Port() == 0 && try < portAttempts; try++ {
		err = s.bind(network, addr) // the free UDP port was taken for TCP
	}
	if err != nil {
		return nil, fmt.Errorf("balancer: %w; choose another balancer.port or host", err)
	}
	s.metrics = newMetrics(cfg.Registerer, s)
	return s, nil
}

// bind listens on the same port for UDP and TCP.
func (s *Server) bind(network socket.Network, addr netip.AddrPort) (err error) {
	if s.udp, err = network.ListenUDP(addr); err != nil {
		return err
	}
	if s.tcp, err = network.ListenTCP(netip.AddrPortFrom(addr.Addr(), s.udp.Addr().Port())); err != nil {
		s.udp.Close()
	}
	return err
}

// Addr returns the bound address, which is the same for UDP and TCP.
func (s *Server) Addr() netip.AddrPort { return s.udp.Addr() }

// Serving returns nil while Run serves. The balancer then takes reports, whether it is ready or not.
func (s *Server) Serving() error {
	if !s.serving.Load() {
		return errors.New("the balancer is not running")
	}
	return nil
}

// Ready returns nil while Run serves, once a login server or a gateway has reported. Until then
// terminals are better sent to another balancer.
//
// It stays ready when its servers leave. The other balancers have then lost them too, and taking
// all of them out of service would hide the terminals' retries from the metrics.
func (s *Server) Ready() error {
	if err := s.Serving(); err != nil {
		return err
	}
	if !s.hasHadServers.Load() {
		return errors.New("no login server or gateway has reported to this balancer yet; " +
			"start one with the same key, and with this balancer in its setting balancers")
	}
	return nil
}

// Close frees the port of a Server that will not be run.
func (s *Server) Close() error { return errors.Join(s.udp.Close(), s.tcp.Close()) }

// Run serves until ctx ends, and then returns nil.
func (s *Server) Run(ctx context.Context) error {
	group, running := errgroup.WithContext(ctx)
	group.Go(s.serveUDP)
	group.Go(func() error { return s.serveTCP(running) })
	s.serving.Store(true)
	<-running.Done()
	s.serving.Store(false)
	s.Close()
	err := group.Wait()
	if ctx.Err() == nil {
		return fmt.Errorf("balancer: %w", err)
	}
	return nil
}

func (s *Server) serveUDP() error {
	buf := make([]byte, socket.BufferSize)
	for {
		n, path, err := s.udp.Read(buf)
		if err != nil {
			return err
		}
		if answer := s.answer(time.Now(), buf[:n], path.Remote, false); answer != nil {
			_ = s.udp.Write(answer, path) // a failure is like packet loss: the terminal asks again
		}
	}
}

// serveTCP answers clients that need only gateways, or whose UDP is blocked.
func (s *Server) serveTCP(ctx context.Context) error {
	var conns errgroup.Group
	conns.SetLimit(s.settings.MaxConnections)
	for {
		conn, err := s.tcp.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return errors.Join(err, conns.Wait())
		case err != nil: // out of descriptors, most likely
			s.warnings.Do(func() { s.log.Warn("balancer cannot accept connections", "err", err) })
			time.Sleep(acceptPause)
		case socket.UsesReserve(conn, socket.StoreReserve) || !s.tryServe(ctx, &conns, conn):
			s.metrics.busy.Inc()
			conn.Close()
		}
	}
}

// tryServe serves conn in the background, unless conns is at its limit.
func (s *Server) tryServe(ctx context.Context, conns *errgroup.Group, conn net.Conn) bool {
	return conns.TryGo(func() error {
		s.serveConn(ctx, conn)
		return nil
	})
}

// serveConn answers one request. Any failure just closes the connection.
func (s *Server) serveConn(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithTimeout(ctx, connectionTimeout)
	defer cancel()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	request, err := socket.ReadDatagram(conn)
	if err != nil {
		s.metrics.malformed.Inc()
		return
	}
	from, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
	if answer := s.answer(time.Now(), request, from, true); answer != nil {
		_ = socket.WriteDatagram(conn, answer)
	}
}
