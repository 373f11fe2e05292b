package server

import (
	"crypto/tls"
	"fmt"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/frontend/stomp"
	"github.com/mooring/mooring/internal/transport/certificate"
	"github.com/mooring/mooring/internal/transport/socket"
)

func (s *Server) addSTOMP(g *gateway.Gateway) error {
	address, err := s.settings.STOMPAddress()
	if err != nil || !address.IsValid() {
		return err
	}
	var secure *tls.Config
	if s.settings.STOMP.TLS {
		hosts := []string{s.settings.Advertised(), s.settings.HostIP().String(), address.Addr().WithZone("").String()}
		secure, err = certificate.TLS(s.settings.Certificate, s.key, s.log, hosts...)
		if err != nil {
			return err
		}
	}
	listener, err := socket.OS{}.ListenTCP(address)
	if err != nil {
		return fmt.Errorf("stomp: %w; choose another stomp.listen", err)
	}
	s.add(part{close: listener.Close})
	s.addresses.STOMP = boundTo(listener, address)
	g.AddListener(stomp.Listener(listener, g.Broker, s.settings.STOMP, secure, s.metrics))
	return nil
}
