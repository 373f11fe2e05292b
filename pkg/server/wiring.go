package server

import (
	"context"
	"crypto/tls"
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
	"github.com/mooring/mooring/internal/auth"
	"github.com/mooring/mooring/internal/edge/balancer"
	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/transport/certificate"
	"github.com/mooring/mooring/internal/transport/socket"
)

// wire builds the parts in the order in which they rely on each other.
func (s *Server) wire(tiers Tiers) (err error) {
	if err := s.loadKey(tiers); err != nil {
		return err
	}
	var storage gateway.Options
	if tiers&Gateway != 0 { // The store comes first, because its lock gives the clearest error when a server is started twice.
		if err := s.addStorage(&storage); err != nil {
			return err
		}
	}
	if err := s.addHTTP(tiers); err != nil {
		return err
	}
	s.balancers, _ = s.settings.BalancerAddresses()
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
	if s.addresses.Console != s.addresses.HTTP {
		s.http.HandleFunc("GET /{$}", endpoint.Index)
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
	address, _ := s.settings.HTTPAddress(tiers)
	listener, err := s.listen(address, &s.addresses.HTTP)
	if err != nil {
		return fmt.Errorf("http: %w; choose another http.listen or host, and if tiers on this host share the setting, leave its port out", err)
	}
	s.http = endpoint.Handler(s.metrics, s.Ready)
	s.add(part{run: func(ctx context.Context) error { return endpoint.Serve(ctx, listener, nil, s.http) }})
	return nil
}

func (s *Server) addBalancer(cfg balancer.Config) (netip.AddrPort, error) {
	b, err := balancer.New(cfg)
	if err != nil {
		return netip.AddrPort{}, err
	}
	s.add(part{run: b.Run, close: b.Close, ready: b.Ready, warm: func() bool { return b.Serving() == nil }})
	return netip.AddrPortFrom(cfg.Host, b.Addr().Port()), nil
}

func (s *Server) addGateway(options gateway.Options) error {
	address := netip.AddrPortFrom(s.settings.HostIP(), uint16(s.settings.Gateway.Port))
	listener, err := s.listen(address, &s.addresses.Gateway)
	if err != nil {
		return fmt.Errorf("gateway: %w; choose another gateway.port or host", err)
	}
	advertised := socket.Join(s.settings.Advertised(), s.addresses.Gateway.Port())
	options.Settings = s.settings.Gateway
	options.Queues = s.settings.Queues
	options.Fleet = s.settings.Fleet
	options.Key = s.key
	options.Listener = listener
	options.Advertised = advertised
	options.Logger = s.log
	options.Metrics = s.metrics
	g, err := gateway.New(options)
	if err != nil {
		return err
	}
	if err := s.trustClientCertificates(g); err != nil {
		return err
	}
	if err := s.addDevices(g); err != nil {
		return err
	}
	if err := s.addSTOMP(g); err != nil {
		return err
	}
	if err := s.addMQTT(g); err != nil {
		return err
	}
	if err := s.addOpenWire(g); err != nil {
		return err
	}
	s.add(part{run: g.Run, ready: g.Ready})
	if err := s.addWebhooks(); err != nil {
		return err
	}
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
	host := s.settings.HostIP()
	gateways, _ := s.settings.GatewayAddresses()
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
		Host: host, Advertise: s.settings.Advertised(),
		AltHost: socket.ParseIP(s.settings.AltHost), AltAdvertise: socket.ParseIP(s.settings.AltAdvertise),
	})
	if err != nil {
		return err
	}
	s.addresses.Login = netip.AddrPortFrom(host, l.Addr().Port())
	s.addresses.LoginSecond = netip.AddrPortFrom(host, l.SecondAddr().Port())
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
		local.Devices[strings.ToLower(l.Name())] = config.LocalAddress(s.addresses.Devices[i])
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

// listen binds a TCP address until the Server closes. It stores that address in bound, with the port that was given.
func (s *Server) listen(address netip.AddrPort, bound *netip.AddrPort) (net.Listener, error) {
	listener, err := socket.OS{}.ListenTCP(address)
	if err != nil {
		return nil, err
	}
	s.add(part{close: listener.Close})
	*bound = netip.AddrPortFrom(address.Addr(), uint16(listener.Addr().(*net.TCPAddr).Port))
	return listener, nil
}

// trustClientCertificates must come before the front ends' listeners, which ask for certificates if it has found an authority.
func (s *Server) trustClientCertificates(g *gateway.Gateway) (err error) {
	settings := s.settings.Certificate
	s.clientAuthorities, err = settings.ClientAuthorities()
	g.Auth().Certificates = auth.CertificatePolicy{Authorities: s.clientAuthorities, Send: settings.ClientSend, Receive: settings.ClientReceive}
	return err
}

// listenForClients is listen for the front end with this section of the settings. It also returns its TLS settings, or nil.
func (s *Server) listenForClients(section string, address netip.AddrPort, useTLS bool, bound *netip.AddrPort) (_ net.Listener, secure *tls.Config, err error) {
	if useTLS {
		secure, err = s.tlsConfig(address)
		if err != nil {
			return nil, nil, err
		}
	}
	if s.clientAuthorities != nil && useTLS {
		secure = certificate.AskClients(secure, s.clientAuthorities)
	} else if s.clientAuthorities != nil {
		s.log.Warn("this listener takes no client certificates, because its TLS is off", "listener", section)
	}
	listener, err := s.listen(address, bound)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w; choose another %s.listen", section, err, section)
	}
	return listener, secure, nil
}

// tlsConfig returns the TLS settings of a listener at address. A certificate from the cluster's
// certificate authority names this machine and the given hosts.
func (s *Server) tlsConfig(address netip.AddrPort, hosts ...string) (*tls.Config, error) {
	own := []string{s.settings.Advertised(), s.settings.HostIP().String(), address.Addr().WithZone("").String()}
	return certificate.TLS(s.settings.Certificate, s.key, s.log, append(own, hosts...)...)
}
