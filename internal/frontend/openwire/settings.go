package openwire

// Settings are the section "openwire".
type Settings struct {
	Listen string `mapstructure:"listen" help:"IP:PORT, or a port on host, for ActiveMQ's Java clients; 61616 is usual. Empty means no OpenWire."`
	TLS    bool   `mapstructure:"tls" help:"Speak TLS, for ssl: URLs. A token or a password is sent as it is, so turn it off only on a trusted network."`
}

// DefaultSettings returns the defaults.
func DefaultSettings() Settings { return Settings{TLS: true} }
