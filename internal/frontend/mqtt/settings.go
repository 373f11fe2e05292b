package mqtt

import (
	"fmt"
	"math"
	"time"

	"github.com/mooring/mooring/internal/transport"
)

// Settings are the section "mqtt".
type Settings struct {
	Listen        string        `mapstructure:"listen" help:"IP:PORT, or a port on host, for MQTT over TCP and WebSocket alike; 8883 is usual, or 1883 without TLS. Empty means no MQTT."`
	TLS           bool          `mapstructure:"tls" help:"Speak TLS. A token or a password is sent as it is, so turn it off only on a trusted network."`
	Origins       []string      `mapstructure:"origins" help:"The web pages that may open a WebSocket, such as https://*.example.com. Empty means any that has a token."`
	SessionExpiry time.Duration `mapstructure:"session-expiry" help:"How long a persistent session of 3.1.1 outlasts its connection, and the most that an MQTT 5 client can ask for."`
	MaxKeepAlive  time.Duration `mapstructure:"max-keep-alive" help:"The keep-alive that an MQTT 5 client is told to use if it asks for a longer one, or for none. 0 leaves the choice to the client."`
	Stall         time.Duration `mapstructure:"stall" help:"How long a client may leave a packet unread before it is closed."`
}

// DefaultSettings returns the defaults.
func DefaultSettings() Settings {
	return Settings{TLS: true, SessionExpiry: 30 * 24 * time.Hour, Stall: 10 * time.Minute}
}

// Validate names the first wrong setting and its remedy. Listen is left to whoever knows the host.
func (s Settings) Validate() error {
	if err := transport.CheckOrigins(s.Origins); err != nil {
		return fmt.Errorf("mqtt.origins: %w", err)
	}
	const longestKeepAlive = math.MaxUint16 * time.Second
	switch least := 100 * time.Millisecond; {
	case s.SessionExpiry < time.Second:
		return fmt.Errorf("mqtt.session-expiry: %v is too short; give at least 1s", s.SessionExpiry)
	case s.MaxKeepAlive != 0 && (s.MaxKeepAlive < time.Second || s.MaxKeepAlive > longestKeepAlive):
		return fmt.Errorf("mqtt.max-keep-alive: %v is out of range; give 1s to %v, or 0 for no limit", s.MaxKeepAlive, longestKeepAlive)
	case s.Stall < least:
		return fmt.Errorf("mqtt.stall: %v is too short; give at least %v", s.Stall, least)
	}
	return nil
}
