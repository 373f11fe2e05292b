package access

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const phone = "013900000001" // the one device that is allowed

// start returns a deployment with every kind of listener open, and an Admin.
func start(t *testing.T, options ...testbed.Option) *testbed.Deployment {
	t.Parallel()
	d := testbed.New(t, func(c *server.Settings) {
		c.STOMP.Listen = "0"
		c.STOMP.TLS = false
		c.OpenWire.Listen = "0"
		c.OpenWire.TLS = false
		c.MQTT.Listen = "0"
		c.MQTT.TLS = false
		c.Devices = []server.Listener{{Protocol: "jt808", Listen: "127.0.0.1:0", Allow: []string{phone}}}
	})
	d.Apply(options...)
	d.AdminClaims = &wire.Claims{Name: "admin", Admin: true, Shared: true}
	return d.Start()
}

func revoke(d *testbed.Deployment, name string) {
	d.Helper()
	rig.Check(d, d.Admin.Revoke(d.Ctx, name))
}

// expectEnd waits for an Agent to be refused for good.
func expectEnd(d *testbed.Deployment, a *agent.Agent, part string) {
	d.Helper()
	rig.Next(d, a.Done())
	if err := a.Status().Err; !errors.Is(err, agent.ErrRefused) || !strings.Contains(err.Error(), part) {
		d.Errorf("%s ended with %v, want a refusal with %q", a.Name(), err, part)
	}
}
