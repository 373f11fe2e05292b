package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/app/endpoint"
	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/edge/balancer"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func (s *Server) addConsole(g *gateway.Gateway, reporter *balancer.Reporter) error {
	settings := s.settings.Console
	if !settings.Enabled {
		return nil
	}
	settings.Hosts = slices.Concat(settings.Hosts, s.settings.Certificate.Names, []string{s.settings.Advertised()})
	c := console.New(console.Options{
		Settings: settings, Key: s.key, Logger: s.log,
		CheckToken: g.Auth().CheckToken,
		Agent:      agent.Config{Gateways: []string{config.LocalAddress(s.addresses.Gateway)}, NoTLS: !s.settings.Gateway.TLS},
		Status: func() *wire.ServerList {
			status := g.Mesh().Status()
			status.Servers = append(reporter.Balancers(), status.Servers...)
			return status
		},
	})
	s.add(part{run: c.Run})

	address, _ := s.settings.HTTPSAddress()
	if !address.IsValid() {
		s.http.Handle("/", c)
		s.addresses.Console = s.addresses.HTTP
		return nil
	}
	secure, err := s.tlsConfig(address, settings.Hosts...)
	if err != nil {
		return err
	}
	listener, err := s.listen(address, &s.addresses.Console)
	if err != nil {
		return fmt.Errorf("console: %w; choose another console.https", err)
	}
	s.add(part{run: func(ctx context.Context) error { return endpoint.Serve(ctx, listener, secure, c) }})
	return nil
}
