package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/endpoint"
	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/edge/balancer"
	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/transport/socket"
)

// wire builds the parts in the order in which they rely on each other.
func (s *Server) wire(tiers Tiers) (err error) {
	if err := s.loadKey(tiers); err != nil {
		return err
	}
	var storage gateway.Options
	if tiers&Gateway != 0 { // The store comes first, because its lock gives the clearest error when a server is started twice.
		if storage, err = s.addStorage(); err != nil {
			return err
		}
	}
	if err := s.addHTTP(tiers); err != nil {
		return err
	}
	if s.balancers, err = s.settings.BalancerAddresses(); err != nil {
		return err
	}
	if tiers&Balancer != 0 {
		cfg := balancer.Config{Settings: s.settings.Balancer, Key: s.key, Host: s.settings.HostIP(), Registerer: s.metrics, Logger: s.log}
		if s.addresses.Balancer, err = s.addBalancer(cfg); err != nil {
			return err
		}
		s.balancers = append([]string{config.LocalAddress(s.addresses.Balancer)}, s.balancers...)
	} else if len(s.balancers) == 0 {
		s.balancers = []string{s.settings.OwnBalancer()}
	}
	if tiers&Gateway != 0 {
		if err := s.addGateway(storage); err != nil {
			return err
		}
	}
	if tiers&Login != 0 {
		if err := s.addLogin(); err != nil {
			return err
		}
	}
	if tiers == All {
		return s.addLocalAccess()
	}
	return nil
}

func (s *Server) loadKey(tiers Tiers) (err error) {
	if s.settings.MakesKey(tiers) {
		path := s.settings.KeyPath()
		if _, err := config.CreateKey(path); err == nil {
			s.log.Info("made the cluster key; keep it secret, and keep a copy", "file", path)
		} else if !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("data: %w; name a folder where this user can write", err)
		}
	}
	for _, warning := range s.settings.Exposed() {
		s.log.Warn(warning)
	}
	s.key, err = s.settings.ClusterKey()
	return err
}

func (s *Server) addHTTP(tiers Tiers) error {
	address, err := s.settings.HTTPAddress(tiers)
	if err != nil {
		return err
	}
	listener, err := socket.OS{}.ListenTCP(address)
	if err != nil {
		return fmt.Errorf("http: %w; choose another http.listen or host, and if tiers on this host share the setting, leave its port out", err)
	}
	s.addresses.HTTP = boundTo(listener, address)
	s.http = endpoint.Handler(s.metrics, s.Ready)
	if tiers&Gateway == 0 || !s.settings.Console.Enabled || s.settings.Console.HTTPS != "" {
		s.http.HandleFunc("GET /{$}", endpoint.Index)
	}
	s.add(part{close: listener.Close, run: func(ctx context.Context) error { return endpoint.Serve(ctx, listener, s.http) }})
	return nil
}

func (s *Server) addBalancer(cfg balancer.Config) (netip.AddrPort, error) {
	b, err := balancer.New(cfg)
	if err != nil {
		return netip.AddrPort{}, err
	}
	s.add(part{run: b.Run, close: b.Close, ready: b.Ready, serving: b.Serving})
	return netip.AddrPortFrom(cfg.Host, b.Addr().Port()), nil
}

func (s *Server) addGateway(options gateway.Options) error {
	address := netip.AddrPortFrom(s.settings.HostIP(), uint16(s.settings.Gateway.Port))
	listener, err := socket.OS{}.ListenTCP(address)
	if err != nil {
		return fmt.Errorf("gateway: %w; choose another gateway.port or host", err)
	}
	s.add(part{close: listener.Close})
	s.addresses.Gateway = boundTo(listener, address)
	advertised := socket.Join(s.settings.Advertised(), s.addresses.Gateway.Port())
	options.Settings = s.settings.Gateway
	options.Queues = s.settings.Queues
	options.Key = s.key
	options.Listener = listener
	options.Advertised = advertised
	options.Logger = s.log
	options.Metrics = s.metrics
	g, err := gateway.New(options)
	if err != nil {
		return err
	}
	if err := s.addDevices(g); err != nil {
		return err
	}
	if err := s.addSTOMP(g); err != nil {
		return err
	}
	s.add(part{run: g.Run, ready: g.Ready})
	// The reporter stops first, so the balancers hear of a drain before it begins.
	reporter, err := s.addReporter(balancer.Gateway, advertised, s.balancers, func() (uint64, bool) {
		clients, draining := g.Load()
		return uint64(clients), draining
	})
	if err != nil {
		return err
	}
	return s.addConsole(g, reporter)
}

func (s *Server) addReporter(role balancer.Role, address string, balancers []string, load func() (uint64, bool)) (*balancer.Reporter, error) {
	r, err := balancer.NewReporter(balancer.ReporterConfig{
		Key: s.key, Balancers: balancers, Role: role, Address: address, Load: load, Logger: s.log,
	})
	if err == nil {
		s.add(part{run: r.Run, ready: r.Ready})
	}
	return r, err
}

func (s *Server) addLogin() error {
	gateways, err := s.settings.GatewayAddresses()
	if err != nil {
		return err
	}
	if len(gateways) == 0 && s.addresses.Gateway.IsValid() {
		gateways = []string{config.LocalAddress(s.addresses.Gateway)}
	}
	reports, err := newSessionReporter(s.key, s.balancers, gateways, s.settings.Gateway.TLS)
	if err != nil {
		return err
	}
	s.add(part{close: reports.close, warm: reports.reported.Load})
	l, err := login.New(login.Config{
		Settings: s.settings.Login, Key: s.key, Balancers: s.balancers, Gateway: reports, Registerer: s.metrics, Logger: s.log,
		Host: s.settings.HostIP(), Advertise: s.settings.Advertised(), AltHost: s.settings.AltHostIP(), AltAdvertise: s.settings.AltAdvertiseIP(),
	})
	if err != nil {
		return err
	}
	s.addresses.Login = netip.AddrPortFrom(s.settings.HostIP(), l.Addr().Port())
	s.addresses.LoginSecond = netip.AddrPortFrom(s.settings.HostIP(), l.SecondAddr().Port())
	s.add(part{run: l.Run, close: l.Close, ready: l.Ready})
	return nil
}

// addLocalAccess tells client commands on this machine where to connect. Behind a one-to-one NAT,
// the advertised address may not be reachable from the machine itself. So if it differs from the
// bound address, those commands get a balancer of their own, which hands out the bound one.
func (s *Server) addLocalAccess() error {
	local := config.Local{
		Balancer: config.LocalAddress(s.addresses.Balancer), Gateway: config.LocalAddress(s.addresses.Gateway),
		HTTP: config.LocalAddress(s.addresses.HTTP), NoTLS: !s.settings.Gateway.TLS, Devices: map[string]string{},
	}
	if s.addresses.Console.IsValid() {
		local.Console = s.settings.ConsoleURL(s.addresses.Console)
	}
	for i, l := range slices.Backward(s.settings.Devices) {
		local.Devices[strings.ToLower(l.Protocol)] = config.LocalAddress(s.addresses.Devices[i])
	}
	if s.settings.Advertised() != s.settings.HostIP().String() {
		cfg := balancer.Config{Settings: balancer.DefaultSettings(), Key: s.key, Host: netip.AddrFrom4([4]byte{127, 0, 0, 1})}
		cfg.Settings.Port = 0
		inner, err := s.addBalancer(cfg)
		if err != nil {
			return err
		}
		local.Balancer = inner.String()
		unloaded := func() (uint64, bool) { return 0, false } // There is no other login server to choose.
		if _, err := s.addReporter(balancer.Login, config.LocalAddress(s.addresses.Login), []string{local.Balancer}, unloaded); err != nil {
			return err
		}
	}
	withdraw, err := s.settings.WriteLocal(local)
	if err != nil {
		return fmt.Errorf("data: %w; name a folder where this user can write", err)
	}
	s.add(part{close: withdraw})
	return nil
}

// boundTo returns the address that was asked for, with the port that was given.
func boundTo(listener net.Listener, asked netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(asked.Addr(), uint16(listener.Addr().(*net.TCPAddr).Port))
}
