package tracker

import (
	"errors"
	"fmt"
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
	zone *time.Location // nil for the protocol's own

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
}

func (l Listener) compile(protocols []*device.Protocol) (p *policy, err error) {
	p = &policy{binding: binding{zoneName: l.Zone, idle: l.Idle, timeout: l.Timeout, tries: l.Tries}, ids: make(map[string]bool)}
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
	if p.zone, err = parseZone(l.Zone); err != nil {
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
