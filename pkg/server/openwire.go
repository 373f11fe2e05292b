package server

import (
	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/frontend/openwire"
)

func (s *Server) addOpenWire(g *gateway.Gateway) error {
	address, err := s.settings.OpenWireAddress()
	if err != nil || !address.IsValid() {
		return err
	}
	listener, secure, err := s.listenForClients("openwire", address, s.settings.OpenWire.TLS, &s.addresses.OpenWire)
	if err != nil {
		return err
	}
	g.AddListener(openwire.Listener(listener, g.Broker, secure, s.log, s.metrics))
	return nil
}
