// Package java tests the Java example. The example itself needs no Go.
package java

import (
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/javarig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

func TestEachCallIsChargedOnceAndABadOneIsSetAside(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles and runs a Java program")
	}
	classes := javarig.Compile(t, ".")
	d := testbed.Start(t, func(s *server.Settings) { s.OpenWire.Listen = "0" })
	admin := d.ConnectAs(testbed.Admin("admin"), nil)
	var calls []string
	for _, seconds := range []int{95, -1, 60} {
		calls = append(calls, d.Send(admin, "queue:calls", &agent.Message{Properties: map[string]any{"customer": "acme", "seconds": seconds}}))
	}

	// The client would otherwise try the bad record seven times, a second apart.
	url := "failover:(ssl://" + d.Addr["openwire"] + ")?jms.redeliveryPolicy.maximumRedeliveries=0"
	billing := javarig.Command(t, classes, "Billing")
	billing.Env = append(billing.Env,
		"MOORING_URL="+url,
		"MOORING_TOKEN="+d.Token(testbed.Shared("billing")),
		javarig.Trust(t, rig.Must(d.Key.CACertificate())),
	)
	billing.Stderr = t.Output()
	d.Check(billing.Start())
	t.Cleanup(func() {
		_ = billing.Wait() // The end of the test's context has killed it.
	})

	charges := d.Subscribe(admin, "queue:charges", agent.SubscribeOptions{})
	first := d.Expect(charges, "acme owes 24 cents")
	if first.Properties["cents"] != int64(24) || !strings.HasSuffix(first.CorrelationID, calls[0]) {
		t.Errorf("the charge for the call %s is %+v", calls[0], first)
	}
	d.Expect(charges, "acme owes 12 cents")
	dead := d.Receive(d.Subscribe(admin, "queue:dead-letters", agent.SubscribeOptions{}))
	if dead.Origin != "queue:calls" || dead.Properties["seconds"] != int64(-1) {
		t.Errorf("the dead letter is %+v", dead)
	}
	d.ExpectStored(admin, "queue:calls")
}
