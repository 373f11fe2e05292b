package tracker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/frontend/tracker/gt06"
	"github.com/mooring/mooring/internal/frontend/tracker/h02"
	"github.com/mooring/mooring/internal/frontend/tracker/jt808"
	"github.com/mooring/mooring/internal/frontend/tracker/kv"
	"github.com/mooring/mooring/internal/frontend/tracker/osmand"
	"github.com/mooring/mooring/internal/frontend/tracker/queclink"
	"github.com/mooring/mooring/internal/frontend/tracker/teltonika"
	"github.com/mooring/mooring/internal/frontend/tracker/traccar"
	"github.com/mooring/mooring/pkg/device"
)

// A Listener is one entry of the setting devices.
type Listener struct {
	Protocol string        `mapstructure:"protocol" help:"jt808, gt06, h02, teltonika, queclink, osmand, traccar, kv, or one that this gateway was built with."`
	Listen   string        `mapstructure:"listen" help:"IP:PORT to bind."`
	Network  string        `mapstructure:"network" help:"tcp or udp. Empty means tcp, on which a protocol such as osmand speaks HTTP."`
	TLS      bool          `mapstructure:"tls" help:"Serve TLS, with the certificate that the other listeners have."`
	Options  []string      `mapstructure:"options" secret:"true" help:"The protocol's options for every device on this listener, each as KEY=VALUE."`
	Allow    []string      `mapstructure:"allow" help:"The ids that may connect, with * as a wildcard. For kv, an id is an IP address."`
	Networks []string      `mapstructure:"networks" help:"The networks that may connect, such as 10.0.0.0/8. Empty means all."`
	Zone     string        `mapstructure:"zone" help:"The zone of the devices' clocks, such as -03:00. Empty means +08:00 for jt808, and otherwise UTC."`
	Idle     time.Duration `mapstructure:"idle" help:"Silence after which a device is closed. 0 means 10m, and for kv 24h."`
	Timeout  time.Duration `mapstructure:"timeout" help:"First wait for the answer to a command; later ones grow. 0 means 10s."`
	Tries    int           `mapstructure:"tries" help:"Times that a command is sent before it fails; at most 8. 0 means 3."`
}

// Name returns the key under which a server gives out the listener's address: its protocol, with "_udp" after it for UDP.
func (l Listener) Name() string {
	if strings.EqualFold(l.Network, string(device.UDP)) {
		return l.Protocol + "_udp"
	}
	return l.Protocol
}

// KV is the section "kv".
type KV struct {
	MaxKeys int `mapstructure:"max-keys" help:"Keys that the table may hold; each costs about 1.5 KiB of memory."`
}

// DefaultKV returns the defaults.
func DefaultKV() KV { return KV{MaxKeys: 100_000} }

// Validate names a wrong setting and its remedy.
func (s KV) Validate() error {
	if s.MaxKeys <= 0 {
		return errors.New("kv.max-keys: must be above zero; raise it, or leave it out for the default")
	}
	return nil
}

// isOptional reports whether a built-in protocol has a name that the first release left to its users. Programs may
// have given it to a protocol of their own, or to Agents, so it is taken only where a listener asks for it.
func isOptional(protocol string) bool {
	return slices.Contains([]string{"h02", "teltonika", "queclink", "osmand", "traccar"}, protocol)
}

// Protocols returns the built-in protocols, followed by the extra ones. An extra one replaces an optional one of its name.
func Protocols(table KV, extra []*device.Protocol) []*device.Protocol {
	builtIn := []*device.Protocol{
		jt808.Protocol(), gt06.Protocol(), h02.Protocol(), teltonika.Protocol(), queclink.Protocol(),
		osmand.Protocol(), traccar.Protocol(), kv.Protocol(table.MaxKeys),
	}
	builtIn = slices.DeleteFunc(builtIn, func(ours *device.Protocol) bool {
		return isOptional(ours.Name) && slices.ContainsFunc(extra, func(p *device.Protocol) bool { return p != nil && p.Name == ours.Name })
	})
	return append(builtIn, extra...)
}

// Validate reports every protocol that cannot be run, and every wrong listener.
func Validate(listeners []Listener, protocols []*device.Protocol) error {
	_, err := compileAll(listeners, protocols)
	return err
}

// compileAll returns each listener's policy, or the error that Validate describes.
func compileAll(listeners []Listener, protocols []*device.Protocol) ([]*policy, error) {
	taken := []string{"mooring", "gateway", "login", "devices", "cli"}
	for _, p := range protocols {
		switch {
		case p == nil || (p.Split == nil && p.Datagram == nil && p.Request == nil) || p.MaxFrame <= 0:
			return nil, errors.New("a device protocol needs Name, MaxFrame, and Split, Datagram or Request; set them")
		case !isID(p.Name) || strings.Contains(p.Name, ":") || p.Name != strings.ToLower(p.Name) || slices.Contains(taken, p.Name):
			return nil, fmt.Errorf("a device protocol cannot be called %q; give it lower-case letters and digits that no other has", p.Name)
		}
		taken = append(taken, p.Name)
	}
	var policies []*policy
	var errs []error
	for i, l := range listeners {
		p, err := l.compile(protocols)
		if err != nil {
			errs = append(errs, fmt.Errorf("devices[%d].%w", i, err))
		}
		policies = append(policies, p)
	}
	return policies, errors.Join(errs...)
}
