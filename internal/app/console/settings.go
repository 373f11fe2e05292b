package console

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Settings are the section "console".
type Settings struct {
	Enabled     bool     `mapstructure:"enabled" help:"Serve the console and its JSON API."`
	HTTPS       string   `mapstructure:"https" help:"IP:PORT, or a port on host, at which to serve the console and its API over TLS, instead of on http.listen."`
	Hosts       []string `mapstructure:"hosts" help:"Names by which browsers reach the console, in addition to advertise, certificate.names, localhost and any IP address."`
	Tiles       string   `mapstructure:"tiles" help:"The URL of map tiles, with {z}, {x} and {y}. Empty means a plain grid of latitude and longitude."`
	TilesCredit string   `mapstructure:"tiles-credit" help:"The attribution that the map shows for its tiles."`
}

// DefaultSettings returns the defaults.
func DefaultSettings() Settings { return Settings{Enabled: true} }

var (
	// tileOrigin captures the origin of the tiles' URL. It is strict, because the origin goes into the content security policy.
	tileOrigin = regexp.MustCompile(`^(?i)(https?://[a-z0-9.-]+(?::\d+)?)/`)
	hostName   = regexp.MustCompile(`^[\w.-]+$`)
)

// Validate names the first wrong setting and its remedy.
func (s Settings) Validate() error {
	for _, host := range s.Hosts {
		if !hostName.MatchString(host) {
			return fmt.Errorf("console.hosts: %q is not a host name; write it in ASCII, without a scheme or port", host)
		}
	}
	has := func(part string) bool { return strings.Contains(s.Tiles, part) }
	if s.Tiles != "" && (!tileOrigin.MatchString(s.Tiles) || !has("{z}") || !has("{x}") || !has("{y}")) {
		return errors.New("console.tiles: is not a URL of map tiles; write it as https://tiles.example.com/{z}/{x}/{y}.png")
	}
	return nil
}
