package mqtt

import (
	"flag"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // The tests mostly wait. The command line is parsed later, and wins.
	rig.Main(m)
}

// plainMQTT turns the listener on, without TLS.
func plainMQTT(s *server.Settings) {
	s.MQTT.Listen = "0"
	s.MQTT.TLS = false
}

// A site is two gateways that clients can connect to. Outside a cluster, both are the same one.
type site struct{ a, b *testbed.Deployment }

// aloneAndClustered runs a test on one gateway, and on a cluster of two. Start subtests in it that
// share the site, each with topics and token names of its own, since a cluster is slow to start.
func aloneAndClustered(t *testing.T, test func(t *testing.T, s site), options ...testbed.Option) {
	options = append([]testbed.Option{plainMQTT}, options...)
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		d := testbed.Start(t, options...)
		test(t, site{a: d, b: d})
	})
	t.Run("clustered", func(t *testing.T) {
		t.Parallel()
		d := testbed.Start(t, append(options, testbed.Clustered(t, 4))...)
		test(t, site{a: d, b: d.AddGateway()})
	})
}

// inBothVersions runs a test with 3.1.1 and then with 5.
func inBothVersions(t *testing.T, test func(t *testing.T, version byte)) {
	t.Run("3.1.1", func(t *testing.T) { test(t, mqttrig.V311) })
	t.Run("5", func(t *testing.T) { test(t, mqttrig.V5) })
}

// dial returns a bare client of a gateway that has sent nothing. Its connection ends with the test.
func dial(t *testing.T, d *testbed.Deployment, version byte) *mqttrig.Client {
	t.Helper()
	own := *d
	own.TB = t
	return mqttrig.New(t, own.Dial("mqtt"), version)
}

// connect returns a bare client that has logged in.
func connect(t *testing.T, d *testbed.Deployment, version byte, login *packets.Connect) *mqttrig.Client {
	t.Helper()
	return dial(t, d, version).Connect(login)
}
