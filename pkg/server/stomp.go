package server

import (
	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/frontend/stomp"
)

func (s *Server) addSTOMP(g *gateway.Gateway) error {
	address, err := s.settings.STOMPAddress()
	if err != nil || !address.IsValid() {
		return err
	}
	listener, secure, err := s.listenForClients("stomp", address, s.settings.STOMP.TLS, &s.addresses.STOMP)
	if err != nil {
		return err
	}
	g.AddListener(stomp.Listener(listener, g.Broker, s.settings.STOMP, secure, s.metrics))
	return nil
}
