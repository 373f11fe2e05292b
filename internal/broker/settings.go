package broker

import (
	"fmt"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// Settings are the section "gateway".
type Settings struct {
	Port            int           `mapstructure:"port" help:"TCP port for Agents."`
	TLS             bool          `mapstructure:"tls" help:"Speak TLS 1.3. Turn it off only on a trusted network, and then in every Agent too."`
	MaxBody         int           `mapstructure:"max-body" help:"Largest message body, in bytes; at most 16MiB."`
	MaxLinks        int           `mapstructure:"max-links" help:"Connections at once, of all protocols together; fewer if the limit on open files is lower."`
	AdmitRate       int           `mapstructure:"admit-rate" help:"New connections that each listener takes in a second, so that a fleet's return does not starve those already served."`
	RegisterTimeout time.Duration `mapstructure:"register-timeout" help:"Time that a new connection has to prove its token."`
	Ping            time.Duration `mapstructure:"ping" help:"How often Agents ping. A connection that is silent, or takes no data, for three times this is closed."`
	Window          int           `mapstructure:"window" help:"Bytes of notifications that one client may have on their way to one destination."`
	LinkBacklog     int           `mapstructure:"link-backlog" help:"Bytes that may wait for one client before it loses topic messages and is too busy for requests."`
	TotalBacklog    int           `mapstructure:"total-backlog" help:"Bytes of notifications that may wait for all clients together; one client may take a quarter."`
	TotalBuffers    int64         `mapstructure:"total-buffers" help:"Bytes that all connections together may hold as unread data, unfinished frames, open transactions and selectors; past it, those that hold most are closed."`
	TotalPending    int64         `mapstructure:"total-pending" help:"Bytes of all clients' sends that may await their receipts. Further ones wait, or are refused as busy if the store has stalled."`
	Park            bool          `mapstructure:"park" help:"Keep idle connections in a poller, without a goroutine each. It needs epoll, and is always off elsewhere."`
	Drain           time.Duration `mapstructure:"drain" help:"Longest wait, on shutdown, for requests in flight."`
}

// DefaultSettings returns the defaults.
func DefaultSettings() Settings {
	return Settings{
		Port:            7402,
		TLS:             true,
		MaxBody:         1 << 20,
		MaxLinks:        1_000_000,
		AdmitRate:       2500,
		RegisterTimeout: 10 * time.Second,
		Ping:            15 * time.Second,
		Window:          256 << 10,
		LinkBacklog:     32 << 20,
		TotalBacklog:    512 << 20,
		TotalBuffers:    1 << 30,
		TotalPending:    256 << 20,
		Park:            true,
		Drain:           10 * time.Second,
	}
}

// Validate names the first wrong setting and its remedy.
func (s Settings) Validate() error {
	const most = 1<<31 - 1
	for _, c := range []struct {
		key             string
		value, min, max int
	}{
		{"port", s.Port, 0, 65535},
		{"max-body", s.MaxBody, 1, wire.MaxBody},
		{"max-links", s.MaxLinks, 1, most},
		{"admit-rate", s.AdmitRate, 1, most},
		{"window", s.Window, 1 << 10, 64 << 20},
		{"link-backlog", s.LinkBacklog, max(s.MaxBody, 1<<20), most / 4},
		{"total-backlog", s.TotalBacklog, s.LinkBacklog, most},
	} {
		if c.value < c.min || c.value > c.max {
			return fmt.Errorf("gateway.%s: %d is out of range; give %d to %d", c.key, c.value, c.min, c.max)
		}
	}
	if s.TotalBuffers < int64(s.LinkBacklog) {
		return fmt.Errorf("gateway.total-buffers: %d is less than gateway.link-backlog; give at least %d", s.TotalBuffers, s.LinkBacklog)
	}
	if least := int64(1 << 10); s.TotalPending < least {
		return fmt.Errorf("gateway.total-pending: %d is too little; give at least %d", s.TotalPending, least)
	}
	for _, c := range []struct {
		key        string
		value, min time.Duration
	}{
		{"register-timeout", s.RegisterTimeout, 100 * time.Millisecond},
		{"ping", s.Ping, 100 * time.Millisecond},
		{"drain", s.Drain, 0},
	} {
		if c.value < c.min {
			return fmt.Errorf("gateway.%s: %v is too short; give at least %v", c.key, c.value, c.min)
		}
	}
	return nil
}

// IdleTimeout is how long an Agent's connection may be silent, or take no data.
func (s Settings) IdleTimeout() time.Duration { return 3 * s.Ping }

// MaxBacklog is the backlog at which an Agent's connection, or a trunk, is closed.
func (s Settings) MaxBacklog() int { return 4 * s.LinkBacklog }
