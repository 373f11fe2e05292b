package stomp

import (
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/transport"
)

// Settings are the section "stomp".
type Settings struct {
	Listen  string        `mapstructure:"listen" help:"IP:PORT, or a port on host, for STOMP over TCP and WebSocket alike; 61613 is usual. Empty means no STOMP."`
	TLS     bool          `mapstructure:"tls" help:"Speak TLS. A token or a password is sent as it is, so turn it off only on a trusted network."`
	Origins []string      `mapstructure:"origins" help:"The web pages that may open a WebSocket, such as https://*.example.com. Empty means any that has a token."`
	Stall   time.Duration `mapstructure:"stall" help:"How long a client may leave a frame unread before it is closed."`
}

// DefaultSettings returns the defaults.
func DefaultSettings() Settings { return Settings{TLS: true, Stall: 10 * time.Minute} }

// Validate names the first wrong setting and its remedy. Listen is left to whoever knows the host.
func (s Settings) Validate() error {
	if err := transport.CheckOrigins(s.Origins); err != nil {
		return fmt.Errorf("stomp.origins: %w", err)
	}
	if least := 100 * time.Millisecond; s.Stall < least {
		return fmt.Errorf("stomp.stall: %v is too short; give at least %v", s.Stall, least)
	}
	return nil
}
