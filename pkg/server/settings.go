package server

import (
	"github.com/spf13/pflag"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/frontend/tracker"
	"github.com/mooring/mooring/pkg/device"
)

// Settings have a field for each key of docs/settings.md: gateway.max-body is
// Gateway.MaxBody. Start from [DefaultSettings] or [LoadSettings].
type Settings config.Settings

// A Listener is one entry of Settings.Devices: Protocol, Listen, Allow and the rest of docs/devices.md.
type Listener = tracker.Listener

// A Queue is one entry of Settings.Queues.Declare: a Name, its own limits, and perhaps a webhook.
type Queue = queue.Declared

// DefaultSettings returns the defaults.
func DefaultSettings() Settings { return Settings(config.Default()) }

// LoadSettings reads the MOORING_* variables and the settings file, as the programs
// do. With an empty path, the file is the one in MOORING_CONFIG, if any.
func LoadSettings(path string) (Settings, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.String("config", path, "")
	loaded, err := config.Load(flags)
	return Settings(loaded), err
}

// Validate reports every setting that [New] would refuse, as far as that shows without binding anything.
func (s Settings) Validate(tiers Tiers, protocols ...*device.Protocol) error {
	return config.Settings(s).Validate(tiers, protocols...)
}
