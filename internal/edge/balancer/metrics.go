package balancer

import (
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	overUDP, overTCP, retries, unserved prometheus.Counter

	// Dropped requests, by reason.
	malformed, version, unpadded, forged, stale, full, busy prometheus.Counter
}

func newMetrics(reg prometheus.Registerer, s *Server) metrics {
	with := promauto.With(reg)
	for role, p := range s.pools {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "mooring_balancer_servers", Help: "Servers that take new terminals, by role.",
			ConstLabels: prometheus.Labels{"role": string(role)},
		}, func() float64 {
			s.mu.Lock()
			defer s.mu.Unlock()
			return float64(len(p.rank(time.Now(), netip.Addr{}, "")))
		})
	}
	request := with.NewCounterVec(prometheus.CounterOpts{
		Name: "mooring_balancer_requests_total", Help: "Requests for servers, by transport.",
	}, []string{"transport"}).WithLabelValues
	drop := with.NewCounterVec(prometheus.CounterOpts{
		Name: "mooring_balancer_dropped_total", Help: "Datagrams and connections that were not served, by reason.",
	}, []string{"reason"}).WithLabelValues
	return metrics{
		overUDP: request("udp"), overTCP: request("tcp"),
		retries: with.NewCounter(prometheus.CounterOpts{
			Name: "mooring_balancer_retries_total", Help: "Requests that were not a terminal's first try.",
		}),
		unserved: with.NewCounter(prometheus.CounterOpts{
			Name: "mooring_balancer_unserved_total", Help: "Requests that came while no login server took new terminals.",
		}),
		malformed: drop("malformed"), version: drop("version"), unpadded: drop("unpadded"),
		forged: drop("forged"), stale: drop("stale"), full: drop("full"), busy: drop("busy"),
	}
}
