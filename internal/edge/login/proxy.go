package login

import (
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// proxyThreshold is how many sessions must come from a router's address before the server warns of a proxy.
const proxyThreshold = 5

// A proxyWatch notices that terminals' addresses are being replaced on the way
// in, as by Docker's proxy: they all seem to come from a private network's router.
type proxyWatch struct {
	routers  []netip.Addr
	sessions int
	gauge    prometheus.Gauge
	log      *slog.Logger
	warnings *rate.Sometimes
}

func newProxyWatch(gauge prometheus.Gauge, log *slog.Logger) proxyWatch {
	w := proxyWatch{gauge: gauge, log: log, warnings: &rate.Sometimes{Interval: 10 * time.Minute}}
	addrs, _ := net.InterfaceAddrs() // without them, only addresses that end in 1 are noticed
	for _, addr := range addrs {
		if network, err := netip.ParsePrefix(addr.String()); err == nil {
			w.routers = append(w.routers, network.Masked().Addr().Next()) // a bridge has its network's first address
		}
	}
	return w
}

// add changes the count of sessions by n, if ip looks like the router of a private network.
func (w *proxyWatch) add(ip netip.Addr, n int) {
	isRouter := ip.IsPrivate() && (ip.As16()[15] == 1 || slices.Contains(w.routers, ip))
	if !isRouter {
		return
	}
	w.sessions += n
	w.gauge.Set(float64(w.sessions))
	if n > 0 && w.sessions >= proxyThreshold {
		w.warnings.Do(func() {
			w.log.Warn("many terminals seem to come from a router's address, so a proxy hides their own "+
				"and their kind of NAT cannot be told; with Docker, use host networking or turn off userland-proxy",
				"address", ip, "sessions", w.sessions)
		})
	}
}

// describesProxy reports whether a terminal's NAT verdict probably describes a proxy in front of
// this server, and not the terminal's own NAT. Terminals check that too, but older ones do not.
func describesProxy(reported wire.NatKind, advertised, source netip.Addr) bool {
	untranslated := reported == wire.NatKind_NAT_KIND_OPEN || reported == wire.NatKind_NAT_KIND_FIREWALL
	return !untranslated && nat.LooksProxied(advertised, source)
}
