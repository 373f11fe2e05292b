// Package config defines the settings of every server and client command. It loads them from flags,
// environment variables and a file, and validates them.
//
// Each part of Mooring declares its own section as a struct with mapstructure and help tags. The flags, the variables,
// mooring.example.yaml and docs/settings.md are all derived from those tags. A setting is a string, a bool, a signed
// integer, a float, a duration, or a list of those or of structs.
package config

import (
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/internal/edge/balancer"
	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/fleet/geofence"
	"github.com/mooring/mooring/internal/frontend/mqtt"
	"github.com/mooring/mooring/internal/frontend/openwire"
	"github.com/mooring/mooring/internal/frontend/stomp"
	"github.com/mooring/mooring/internal/frontend/tracker"
	"github.com/mooring/mooring/internal/transport/certificate"
)

// Settings holds every setting. One file can serve all tiers and the client
// commands, because each program uses only the settings that concern it.
type Settings struct {
	Data    string `mapstructure:"data" help:"Folder for the cluster key and the gateway's store."`
	KeyFile string `mapstructure:"key-file" help:"File that holds the cluster key, or several keys during a rotation. Empty means cluster.key in the data folder."`
	Key     string `mapstructure:"key" secret:"true" help:"The cluster key itself, instead of a file. Pass it in MOORING_KEY, because other users can see flags."`

	Host         string   `mapstructure:"host" help:"The IP address to bind; 0.0.0.0 or :: for all."`
	Advertise    string   `mapstructure:"advertise" help:"The name or IP address that terminals are told to connect to. Empty means the value of host."`
	AltHost      string   `mapstructure:"alt-host" help:"A second IP address of this machine. A login server needs it to tell all kinds of NAT apart."`
	AltAdvertise string   `mapstructure:"alt-advertise" help:"The public IP address of alt-host, if this machine is behind a one-to-one NAT."`
	Balancers    []string `mapstructure:"balancers" help:"All balancers, as HOST[:PORT]. Login servers and gateways report to them. Empty means the balancer on host."`
	Gateways     []string `mapstructure:"gateways" help:"Where login servers and commands reach the gateway, as HOST[:PORT], if its advertised address does not work from the internal network."`

	Server         string        `mapstructure:"server" help:"The balancer, as HOST[:PORT]. Empty means the cluster on this machine."`
	Token          string        `mapstructure:"token" secret:"true" help:"The token to connect with. If empty, an admin token is made from the cluster key."`
	TokenFile      string        `mapstructure:"token-file" help:"File that holds the token, instead of the setting token. A renewed token is saved there."`
	As             string        `mapstructure:"as" help:"The name to connect as when no token is given. Empty means a temporary name, which leaves no mailbox behind."`
	ConnectTimeout time.Duration `mapstructure:"connect-timeout" help:"How long a client command tries to connect; 0 for no limit."`

	Devices []tracker.Listener `mapstructure:"devices" help:"The gateway's listeners for trackers and other terminals with a vendor's protocol; docs/devices.md describes them."`

	HTTP        HTTP                 `mapstructure:"http" help:"Where a server answers /metrics, /healthz and /readyz, and a gateway serves the console."`
	Log         Log                  `mapstructure:"log" help:"Logging, which goes to standard error."`
	Balancer    balancer.Settings    `mapstructure:"balancer" help:"The first tier, which tells terminals where to log in."`
	Login       login.Settings       `mapstructure:"login" help:"The second tier: logins, heartbeats, NAT tests and STUN."`
	Gateway     gateway.Settings     `mapstructure:"gateway" help:"The third tier, which routes messages."`
	Queues      queue.Settings       `mapstructure:"queues" help:"The gateway's queues, mailboxes and durable subscriptions."`
	Fleet       fleet.Settings       `mapstructure:"fleet" help:"The registry of terminals, their history and the audit trail; docs/fleet.md describes them."`
	Geofences   geofence.Settings    `mapstructure:"geofences" help:"Areas whose edges raise an event when a tracker crosses them; docs/geofences.md describes them."`
	Cluster     cluster.Settings     `mapstructure:"cluster" help:"Joins several gateways into a cluster on NATS JetStream; docs/cluster.md describes it."`
	KV          tracker.KV           `mapstructure:"kv" help:"The key-value table that listeners with protocol kv serve."`
	STOMP       stomp.Settings       `mapstructure:"stomp" help:"The gateway's listener for STOMP clients; docs/stomp.md describes it."`
	OpenWire    openwire.Settings    `mapstructure:"openwire" help:"The gateway's listener for ActiveMQ's Java clients; docs/java.md describes it."`
	MQTT        mqtt.Settings        `mapstructure:"mqtt" help:"The gateway's listener for MQTT clients; docs/mqtt.md describes it."`
	Console     console.Settings     `mapstructure:"console" help:"The gateway's web console and JSON API for operators; docs/console.md describes them."`
	Certificate certificate.Settings `mapstructure:"certificate" help:"The TLS certificate for MQTT, STOMP and Java clients, and for browsers. Agents always get the cluster's own certificate. The client- settings are for clients that log in with a certificate."`
	Terminal    loginstate.Schedule  `mapstructure:"terminal" help:"The timing of the login session, for client commands that log in."`
}

// HTTP is the section "http".
type HTTP struct {
	Listen string `mapstructure:"listen" help:"IP:PORT, a port on host, or an IP address alone. Without a port it is 7480, but 7481 for lbserver and 7482 for loginserver."`
}

// Log says how a process logs to standard error.
type Log struct {
	Level  string `mapstructure:"level" help:"The lowest level to log: debug, info, warn or error."`
	Format string `mapstructure:"format" help:"The format of log lines: text or json."`
}

// Default returns the default settings.
func Default() Settings {
	return Settings{
		Data:           "mooring-data",
		Host:           "127.0.0.1",
		ConnectTimeout: 10 * time.Second,
		Log:            Log{Level: "info", Format: "text"},
		Balancer:       balancer.DefaultSettings(),
		Login:          login.DefaultSettings(),
		Gateway:        gateway.DefaultSettings(),
		Queues:         queue.DefaultSettings(),
		Fleet:          fleet.DefaultSettings(),
		Cluster:        cluster.DefaultSettings(),
		KV:             tracker.DefaultKV(),
		Console:        console.DefaultSettings(),
		STOMP:          stomp.DefaultSettings(),
		OpenWire:       openwire.DefaultSettings(),
		MQTT:           mqtt.DefaultSettings(),
		Terminal:       loginstate.DefaultSchedule(),
	}
}

// StoreDir returns the folder of the gateway's embedded store.
func (s Settings) StoreDir() string { return filepath.Join(s.Data, "store") }

// ScratchDir returns the folder where a gateway of a cluster has its working copies of partitions.
func (s Settings) ScratchDir() string { return filepath.Join(s.Data, "partitions") }

// Logger returns a logger that writes to w.
func (l Log) Logger(w io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(l.Level)) != nil {
		return nil, fmt.Errorf("log.level: %q is not a level; use debug, info, warn or error", l.Level)
	}
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(l.Format) {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(text.JSONWriter{Writer: w}, options)), nil
	}
	return nil, fmt.Errorf("log.format: %q is not a format; use text or json", l.Format)
}
