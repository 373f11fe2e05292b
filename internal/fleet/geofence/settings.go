package geofence

import (
	"fmt"
	"os"
)

// Settings is the section "geofences".
type Settings struct {
	File string `mapstructure:"file" help:"A GeoJSON file of fences. The gateway applies changes to it while it runs. Empty means no fences."`
}

// Load reads the fences in the file. Without a file it returns the nil Set.
func (s Settings) Load() (*Set, error) {
	if s.File == "" {
		return nil, nil
	}
	file, err := os.Open(s.File)
	if err != nil {
		return nil, fmt.Errorf("geofences.file: %w; name a GeoJSON file that the gateway can read", err)
	}
	defer file.Close()
	set, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("geofences.file: %s: %w", s.File, err)
	}
	return set, nil
}

// Validate reports why Load would fail, if so.
func (s Settings) Validate() error {
	_, err := s.Load()
	return err
}
