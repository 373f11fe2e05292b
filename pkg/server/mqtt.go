package server

import (
	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/frontend/mqtt"
)

func (s *Server) addMQTT(g *gateway.Gateway) error {
	address, err := s.settings.MQTTAddress()
	if err != nil || !address.IsValid() {
		return err
	}
	listener, secure, err := s.listenForClients("mqtt", address, s.settings.MQTT.TLS, &s.addresses.MQTT)
	if err != nil {
		return err
	}
	g.AddListener(mqtt.Listener(listener, g.Broker, s.settings.MQTT, secure, s.log, s.metrics))
	return nil
}
