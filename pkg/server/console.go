package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/app/endpoint"
	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/edge/balancer"
	"github.com/mooring/mooring/internal/transport/certificate"
	"github.com/mooring/mooring/internal/transport/socket"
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
		CheckToken: func(text string) (*token.Token, error) {
			tok, failure := g.Auth().Authenticate(text)
			if failure != nil {
				return nil, failure
			}
			return tok, nil
		},
		Agent: agent.Config{Gateways: []string{config.LocalAddress(s.addresses.Gateway)}, NoTLS: !s.settings.Gateway.TLS},
		Status: func() *wire.ServerList {
			status := g.Mesh().Status()
			status.Servers = append(reporter.Balancers(), status.Servers...)
			return status
		},
	})
	s.add(part{run: c.Run})

	address, err := s.settings.HTTPSAddress()
	if err != nil {
		return err
	}
	if !address.IsValid() {
		s.http.Handle("/", c)
		s.addresses.Console = s.addresses.HTTP
		return nil
	}
	hosts := slices.Concat(settings.Hosts, []string{s.settings.HostIP().String(), address.Addr().WithZone("").String()})
	secure, err := certificate.TLS(s.settings.Certificate, s.key, s.log, hosts...)
	if err != nil {
		return err
	}
	listener, err := socket.OS{}.ListenTCP(address)
	if err != nil {
		return fmt.Errorf("console: %w; choose another console.https", err)
	}
	s.addresses.Console = boundTo(listener, address)
	s.add(part{close: listener.Close, run: func(ctx context.Context) error { return endpoint.ServeTLS(ctx, listener, secure, c) }})
	return nil
}
