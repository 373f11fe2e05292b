package openwire

import (
	"os/exec"
	"testing"

	"github.com/mooring/mooring/internal/testkit/javarig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
)

// startForJava returns a deployment whose OpenWire listener has no TLS, unless an option turns it on.
// It skips the test first if there is no Java.
func startForJava(t *testing.T, options ...testbed.Option) *testbed.Deployment {
	t.Helper()
	javarig.Need(t)
	d := testbed.New(t, func(s *server.Settings) {
		s.OpenWire.Listen = "0"
		s.OpenWire.TLS = false
	})
	d.Apply(options...)
	d.AdminClaims = testbed.Admin("go")
	return d.Start()
}

// startClusterForJava is startForJava for two gateways of one cluster. Only the second has an Admin.
func startClusterForJava(t *testing.T, options ...testbed.Option) (first, second *testbed.Deployment) {
	t.Helper()
	first = startForJava(t, append(options, testbed.Clustered(t, 4))...)
	first.Admin.Close()
	second = first.AddGateway()
	rig.Eventually(t, "both gateways are ready", func() bool { return first.Server.Ready() == nil && second.Server.Ready() == nil })
	return first, second
}

// tcpURL returns the URL that a Java client uses for the deployment's gateway.
func tcpURL(d *testbed.Deployment) string { return "tcp://" + d.Addr["openwire"] }

// javaCommand returns the command that runs a class of one of the packages in the folder java.
func javaCommand(t testing.TB, javaPackage, class string, args ...string) *exec.Cmd {
	t.Helper()
	return javarig.Command(t, javarig.Compile(t, "java/"+javaPackage), javaPackage+"."+class, args...)
}

// skipIfShort keeps the quick check and the race detector's run to a few seconds.
func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("takes more than a few seconds")
	}
}
