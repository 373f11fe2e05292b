package tracker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/device"
)

// maxID limits the length of a device's id.
const maxID = 64

// A policy is a Listener's settings, parsed.
type policy struct {
	binding
	zone    *time.Location // nil for the protocol's own
	options map[string]string

	ids      map[string]bool
	patterns []string
	networks []netip.Prefix
}

// A binding is the part of a policy that cannot change while the gateway runs.
type binding struct {
	protocol      *device.Protocol
	address       netip.AddrPort
	zoneName      string
	idle, timeout time.Duration
	tries         int
	network       device.Network
	tls           bool
}

func (l Listener) compile(protocols []*device.Protocol) (p *policy, err error) {
	p = &policy{binding: binding{zoneName: l.Zone, idle: l.Idle, timeout: l.Timeout, tries: l.Tries, tls: l.TLS}, ids: make(map[string]bool)}
	var names []string
	for _, protocol := range protocols {
		names = append(names, protocol.Name)
		if strings.EqualFold(protocol.Name, l.Protocol) {
			p.protocol = protocol
		}
	}
	var bindable bool
	p.address, bindable = socket.ParseBind(l.Listen)
	switch {
	case p.protocol == nil:
		return nil, fmt.Errorf("protocol: there is no %q; use %s", l.Protocol, strings.Join(names, ", "))
	case !bindable:
		return nil, fmt.Errorf("listen: %q is not an address to bind; write IP:PORT, such as 127.0.0.1:7611", l.Listen)
	case l.Allow == nil:
		return nil, errors.New(`allow: is missing; list the ids that may connect, or write ["*"] for all or [] for none yet`)
	case l.Idle < 0 || l.Timeout < 0 || l.Timeout > time.Hour:
		return nil, errors.New("idle and timeout cannot be negative, nor timeout over 1h; leave one out for the default")
	case l.Tries < 0 || l.Tries > 8:
		return nil, fmt.Errorf("tries: %d is out of range; give 1 to 8", l.Tries)
	}
	var zoneErr, networkErr, optionsErr error
	p.zone, zoneErr = parseZone(l.Zone)
	p.network, networkErr = l.network(p.protocol)
	p.options, optionsErr = l.options(p.protocol)
	if err := cmp.Or(zoneErr, networkErr, optionsErr); err != nil {
		return nil, err
	}
	for _, id := range l.Allow {
		id = strings.ToLower(strings.TrimPrefix(id, p.protocol.Name+"/"))
		switch bare := strings.TrimLeft(id, "0"); {
		case !isID(strings.ReplaceAll(id, "*", "0")):
			return nil, fmt.Errorf("allow: %q is not an id; give one an entry, in letters, digits and . : _ -, and put networks in networks", id)
		case strings.HasPrefix(bare, "*"): // In a pattern such as 000*, the zeros are all that it says.
			p.patterns = append(p.patterns, id)
		case strings.Contains(id, "*"):
			p.patterns = append(p.patterns, bare)
		default:
			p.ids[bare] = true
		}
	}
	for _, text := range l.Networks {
		network, err := netip.ParsePrefix(text)
		if ip, ipErr := netip.ParseAddr(text); ipErr == nil {
			network, err = ip.Prefix(ip.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("networks: %q is not a network; write one such as 10.0.0.0/8, or an IP address", text)
		}
		p.networks = append(p.networks, network)
	}
	return p, nil
}

// network returns how the listener's devices connect.
func (l Listener) network(protocol *device.Protocol) (device.Network, error) {
	switch given := device.Network(strings.ToLower(cmp.Or(l.Network, "tcp"))); {
	case given != device.TCP && given != device.UDP:
		return "", fmt.Errorf("network: there is no %q; use tcp or udp", l.Network)
	case given == device.UDP && l.TLS:
		return "", errors.New("tls: does not work over udp; leave one of them out")
	case given == device.TCP && protocol.Request != nil:
		return device.HTTP, nil
	case protocol.Split == nil && (given == device.TCP || protocol.Datagram == nil):
		return "", fmt.Errorf("network: %s does not work over %s; use the other", protocol.Name, given)
	default:
		return given, nil
	}
}

// options returns the listener's options by their keys.
func (l Listener) options(protocol *device.Protocol) (map[string]string, error) {
	options := make(map[string]string)
	for _, text := range l.Options {
		key, value, _ := strings.Cut(text, "=")
		key = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "-", "_")
		if _, twice := options[key]; twice {
			return nil, fmt.Errorf("options: %s is given twice; give it once", key)
		}
		if err := setOption(options, protocol, key, strings.TrimSpace(value)); err != nil {
			return nil, fmt.Errorf("options: %w", err)
		}
	}
	return options, nil
}

// setOption sets one of a protocol's options, or says why it cannot have the value. It does not repeat a value, which may be a password.
func setOption(options map[string]string, protocol *device.Protocol, key, value string) error {
	option, known := protocol.Options[key]
	choice := slices.IndexFunc(option.Values, func(allowed string) bool { return strings.EqualFold(allowed, value) })
	switch {
	case !known:
		return fmt.Errorf("%s has no option %.40q; it has %s", protocol.Name, key, cmp.Or(strings.Join(slices.Sorted(maps.Keys(protocol.Options)), ", "), "none"))
	case choice >= 0:
		options[key] = option.Values[choice]
	case len(option.Values) > 0:
		return fmt.Errorf("%s cannot have that value; write %s=VALUE, with one of %s", key, key, strings.Join(option.Values, ", "))
	case value == "":
		return fmt.Errorf("%s has no value; write %s=VALUE", key, key)
	default:
		options[key] = value
	}
	return nil
}

func parseZone(text string) (*time.Location, error) {
	if text == "" {
		return nil, nil
	}
	if t, err := time.Parse("Z07:00", strings.TrimPrefix(strings.ToUpper(text), "UTC")); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(text, offset), nil
	}
	zone, err := time.LoadLocation(text)
	if err != nil {
		return nil, fmt.Errorf("zone: %q is not a zone known here; write UTC, or an offset such as +08:00 or -03:30", text)
	}
	return zone, nil
}

// isID reports whether text that a device chose can be part of a name.
func isID(id string) bool {
	const allowed = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.:_-"
	return id != "" && len(id) <= maxID && strings.Trim(id, allowed) == ""
}

// allowsID disregards leading zeros, since the editions of a protocol send different numbers of them.
func (p *policy) allowsID(id string) bool {
	if !isID(id) {
		return false
	}
	id = strings.ToLower(id)
	bare := strings.TrimLeft(id, "0")
	return p.ids[bare] || slices.ContainsFunc(p.patterns, func(pattern string) bool {
		return name.Match(pattern, id) || name.Match(pattern, bare)
	})
}

func (p *policy) allowsAddress(ip netip.Addr) bool {
	return len(p.networks) == 0 || slices.ContainsFunc(p.networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}
