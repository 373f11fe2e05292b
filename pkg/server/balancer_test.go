package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/server"
)

func TestBalancerIsReadyOnceAServerHasReported(t *testing.T) {
	for name, tier := range map[string]server.Tiers{"login server": server.Login, "gateway": server.Gateway} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := settings(t)
			balancer := start(t, s, server.Balancer)
			status, body := balancer.get(t, "/readyz")
			if status != http.StatusServiceUnavailable || !strings.Contains(body, "balancers") {
				t.Errorf("/readyz with no server: %d %s; want 503 and the setting balancers named", status, body)
			}

			// The balancer must take reports while it is not ready, or neither side would ever be.
			s.Balancers = []string{balancer.Addresses().Balancer.String()}
			other := start(t, s, tier)
			rig.Eventually(t, "both are ready", func() bool { return other.Ready() == nil && balancer.Ready() == nil })

			// Terminals' retries are counted only by a balancer that they can still reach.
			other.stop()
			if err := balancer.Ready(); err != nil {
				t.Errorf("after its last server has left: %v", err)
			}
		})
	}
}
