package credentials

import (
	"crypto/tls"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/openwirerig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
)

func TestOutageIsNoRefusal(t *testing.T) {
	rig.Long(t)
	t.Parallel()
	nats := natsrig.New(t, 1)
	d := start(t, defaultGrants, func(s *server.Settings) { s.Cluster = nats.Settings(1) })
	password := issuePassword(d, "meter", ownTopics)
	certified := login{certificate: factory.issue("lamp")}
	gateways := []*testbed.Deployment{d, d.AddGateway()}
	nats.Stop(0)
	rig.Eventually(t, "a gateway cannot reach the owner of the one partition", func() bool {
		slices.Reverse(gateways)
		d = gateways[0]
		_, err := mqtt.tryOnce(d, password)
		return err != nil
	})

	var clients sync.WaitGroup // Each waits for the look-up to time out.
	for _, p := range protocols {
		answer := map[string]string{"mqtt": "0x88", "stomp": "mooring.error:busy", "openwire": "ResourceAllocationException"}[p.listener]
		for _, l := range []login{password, certified} {
			clients.Go(func() {
				_, err := p.tryOnce(d, l)
				d.ExpectErrorText(err, answer)
			})
		}
	}
	clients.Go(func() {
		c := mqttrig.New(t, tls.Client(d.Dial("mqtt"), certified.tls(d)), mqttrig.V311)
		d.ExpectErrorText(c.TryConnect(mqttrig.Login("lamp", "none")), "0x03")
	})
	failover := openwirerig.New(tls.Client(d.Dial("openwire"), certified.tls(d)), "ID:failover")
	info := failover.Login("")
	info.Failover = true
	if err := errors.Join(failover.Greet(), failover.Do(info)); !errors.Is(err, io.EOF) || len(failover.Errors) > 0 {
		t.Errorf("a failover: client gets %v and %v, want no answer", err, failover.Errors)
	}
	clients.Wait()

	rig.Check(t, nats.Restart(0))
	mqtt.connect(d, password)
}
