// Package server runs Mooring's tiers from settings. It is the one place where
// they are wired together: the programs in cmd/ only add a command line.
package server

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/frontend/tracker"
	"github.com/mooring/mooring/pkg/device"
)

// Tiers is a set of the three servers.
type Tiers = config.Tiers

// The tiers, which combine with |.
const (
	Balancer = config.Balancer
	Login    = config.Login
	Gateway  = config.Gateway
	All      = config.All
)

// Addresses are what a Server has bound. Those of tiers that it lacks are zero.
type Addresses struct {
	Balancer, Login, LoginSecond, Gateway, HTTP, STOMP netip.AddrPort
	// Console is HTTP, unless the settings move the console or turn it off.
	Console netip.AddrPort
	// Devices has one for each entry of Settings.Devices.
	Devices  []netip.AddrPort
	OpenWire netip.AddrPort
	MQTT     netip.AddrPort
}

// startTimeout is how long Started waits for the tiers to find each other.
// After that they serve what they can, and /readyz says what is missing.
const startTimeout = 2 * time.Second

// A Server is one or more tiers in this process.
type Server struct {
	settings  config.Settings // New has validated them, so the addresses in them parse without error
	key       *token.Key
	log       *slog.Logger
	metrics   *prometheus.Registry
	addresses Addresses
	http      *http.ServeMux
	balancers []string           // that the tiers report their load to
	protocols []*device.Protocol // beside the built-in ones
	devices   *tracker.Host      // nil without a gateway

	clientAuthorities *x509.CertPool // nil unless clients may log in with certificates

	parts    []part // Each may rely on those before it.
	started  chan struct{}
	stopping atomic.Bool
}

// New checks the settings, opens the store and binds every port. Call Run, or
// else Close. With All tiers, it makes the key in the data folder on first use,
// and writes its addresses there for client commands. A nil logger is silent.
// Settings.Devices may name the given protocols, beside the built-in ones.
func New(settings Settings, tiers Tiers, logger *slog.Logger, protocols ...*device.Protocol) (*Server, error) {
	if tiers == 0 || tiers&^All != 0 {
		return nil, errors.New("no such tiers; give Balancer, Login, Gateway or several joined with |")
	}
	if err := settings.Validate(tiers, protocols...); err != nil {
		return nil, err
	}
	s := &Server{
		settings:  config.Settings(settings),
		protocols: protocols,
		log:       cmp.Or(logger, slog.New(slog.DiscardHandler)),
		metrics:   prometheus.NewRegistry(),
		started:   make(chan struct{}),
	}
	s.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := s.wire(tiers); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Addresses returns the bound addresses, which tell the ports that were given as 0.
func (s *Server) Addresses() Addresses { return s.addresses }

// Started is closed once Run serves.
func (s *Server) Started() <-chan struct{} { return s.started }

// Ready returns nil while every tier can take new clients, and otherwise why not.
func (s *Server) Ready() error {
	if s.stopping.Load() {
		return errors.New("the server is stopping")
	}
	var errs []error
	for _, p := range s.parts {
		if p.ready != nil {
			errs = append(errs, p.ready())
		}
	}
	return errors.Join(errs...)
}

// Run serves until ctx ends or a tier fails. It then stops the tiers, each
// before those that it relies on, and closes the Server. Call it once.
func (s *Server) Run(ctx context.Context) error {
	running, fail := context.WithCancel(ctx)
	defer fail()
	stops := make([]func() error, len(s.parts))
	for i, p := range s.parts {
		stops[i] = p.start(context.WithoutCancel(ctx), fail)
	}
	if s.awaitStart(running) {
		close(s.started)
	}
	<-running.Done()

	s.stopping.Store(true)
	s.log.Info("stopping")
	var errs []error
	for _, stop := range slices.Backward(stops) {
		errs = append(errs, stop())
	}
	return errors.Join(errs...)
}

// Close frees what New took. It does nothing more after Run or Close, so it can be
// deferred; it must not be called during Run.
func (s *Server) Close() error {
	var errs []error
	for _, p := range slices.Backward(s.parts) {
		errs = append(errs, p.release())
	}
	return errors.Join(errs...)
}

func (s *Server) awaitStart(ctx context.Context) bool {
	timeout := time.After(startTimeout)
	for slices.ContainsFunc(s.parts, part.starting) {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-ctx.Done():
			return false
		case <-timeout:
			if err := s.Ready(); err != nil {
				s.log.Warn("serving, but not ready for new clients", "cause", err)
			}
			return true
		}
	}
	return true
}
