package tenants

import (
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/tokens"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A customer has the names that start with its own and a slash, and the trackers whose names start with trackers.
type customer struct {
	name, trackers              string
	viewer, operator, enrolment string // tokens
	bridge                      string // a token too
}

// bootstrap returns an admin's token, and takes the cluster key away from the test. Only the servers have it from then on.
func bootstrap(d *testbed.Deployment) string {
	admin := d.Token(testbed.Admin("ops"))
	d.Key = nil
	d.Settings.Key = ""
	return admin
}

// newCustomers has the gateway issue the tokens of two customers. Each may enrol so many names, or any number if that is 0.
func newCustomers(d *testbed.Deployment, admin *agent.Agent, limit int) []*customer {
	customers := []*customer{{name: "acme", trackers: "gt06/86111"}, {name: "zenith", trackers: "gt06/86999"}}
	for _, c := range customers {
		issue := func(suffix string, options tokens.Options) string {
			text, err := admin.Issue(d.Ctx, c.name+suffix, options)
			d.Check(err)
			return text
		}
		scope := []string{c.name + "/*", c.trackers + "*"}
		grants := []string{"topic:{name}/*", "queue:{name}/*"}
		c.viewer = issue("-viewer", tokens.Options{Role: tokens.Viewer, Scope: scope})
		c.operator = issue("-operator", tokens.Options{Role: tokens.Operator, Scope: scope})
		c.bridge = issue("/bridge", tokens.Options{Bridge: true, Shared: true, Send: grants, Receive: grants})
		c.enrolment = issue("-factory", tokens.Options{Enrol: scope[:1], EnrolLimit: limit, Send: grants, Receive: grants})
	}
	return customers
}
