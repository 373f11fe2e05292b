package server

import (
	"errors"

	"github.com/mooring/mooring/internal/fleet/geofence"
)

// LoadGeofences replaces the geofences with those in a GeoJSON file, or with none if file is empty.
// After an error, the fences stay as they were. [New] loads the file in Settings.Geofences.
func (s *Server) LoadGeofences(file string) error {
	if s.devices == nil {
		return errors.New("this server has no gateway, and so no geofences")
	}
	fences, err := geofence.Settings{File: file}.Load()
	if err != nil {
		return err
	}
	s.devices.SetGeofences(fences)
	s.log.Info("applied the geofences", "file", file, "fences", fences.Len())
	return nil
}
