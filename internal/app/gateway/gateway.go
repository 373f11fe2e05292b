// Package gateway puts a broker, its front ends and its listeners together as the TCP tier.
package gateway

import "github.com/mooring/mooring/internal/broker"

// The tier's types.
type (
	Gateway  = broker.Broker
	Options  = broker.Options
	Settings = broker.Settings
)

// New loads the store and returns a Gateway that is ready to Run.
func New(options Options) (*Gateway, error) { return broker.New(options) }

// DefaultSettings returns the defaults.
func DefaultSettings() Settings { return broker.DefaultSettings() }
