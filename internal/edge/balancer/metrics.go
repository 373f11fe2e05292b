package balancer

import (
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mooring/mooring/internal/common/meter"
)

type metrics struct {
	overUDP, overTCP, retries, unserved prometheus.Counter

	// Dropped requests, by reason.
	malformed, version, unpadded, forged, stale, full, busy prometheus.Counter
}

func newMetrics(reg prometheus.Registerer, s *Server) metrics {
	for role, p := range s.pools {
		promauto.With(reg).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "mooring_balancer_servers", Help: "Servers that take new terminals, by role.",
			ConstLabels: prometheus.Labels{"role": string(role)},
		}, func() float64 {
			s.mu.Lock()
			defer s.mu.Unlock()
			return float64(len(p.rank(time.Now(), netip.Addr{}, "")))
		})
	}
	set := meter.NewSet(reg, "mooring_balancer_")
	request := set.Counters("requests_total", "Requests for servers, by transport.", "transport").WithLabelValues
	drop := set.Counters("dropped_total", "Datagrams and connections that were not served, by reason.", "reason").WithLabelValues
	return metrics{
		overUDP: request("udp"), overTCP: request("tcp"),
		retries:   set.Counter("retries_total", "Requests that were not a terminal's first try."),
		unserved:  set.Counter("unserved_total", "Requests that came while no login server took new terminals."),
		malformed: drop("malformed"), version: drop("version"), unpadded: drop("unpadded"),
		forged: drop("forged"), stale: drop("stale"), full: drop("full"), busy: drop("busy"),
	}
}
