package server

import (
	"crypto/tls"
	"fmt"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/frontend/stomp"
)

func (s *Server) addSTOMP(g *gateway.Gateway) error {
	address, err := s.settings.STOMPAddress()
	if err != nil || !address.IsValid() {
		return err
	}
	var secure *tls.Config
	if s.settings.STOMP.TLS {
		secure, err = s.tlsConfig(address)
		if err != nil {
			return err
		}
	}
	listener, err := s.listen(address, &s.addresses.STOMP)
	if err != nil {
		return fmt.Errorf("stomp: %w; choose another stomp.listen", err)
	}
	g.AddListener(stomp.Listener(listener, g.Broker, s.settings.STOMP, secure, s.metrics))
	return nil
}
