package server

import (
	"crypto/tls"
	"errors"
	"net/netip"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/frontend/tracker"
)

// AllowDevices gives the running listeners new Allow and Networks lists, and closes
// the devices that those leave out. All else in the entries must stay as it was.
func (s *Server) AllowDevices(listeners []Listener) error {
	if s.devices == nil {
		return errors.New("this server has no gateway, and so no devices")
	}
	return s.devices.Allow(listeners)
}

func (s *Server) addDevices(g *gateway.Gateway) (err error) {
	s.devices, err = tracker.New(tracker.Options{
		Listeners: s.settings.Devices, Protocols: tracker.Protocols(s.settings.KV, s.protocols),
		TLS:    func(address netip.AddrPort) (*tls.Config, error) { return s.tlsConfig(address) },
		Broker: g.Broker, Logger: s.log, Metrics: s.metrics,
	})
	if err != nil {
		return err
	}
	s.add(part{run: s.devices.Run, close: s.devices.Close})
	for _, l := range s.devices.Listeners() {
		g.AddListener(l)
	}
	s.addresses.Devices = s.devices.Addresses()
	if s.settings.Geofences.File == "" {
		return nil
	}
	return s.LoadGeofences(s.settings.Geofences.File)
}
