package credentials

import (
	"crypto/tls"
	"errors"
	"io"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/openwirerig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/server"
)

func TestOutageIsNoRefusal(t *testing.T) {
	rig.Long(t)
	t.Parallel()
	nats := natsrig.New(t, 1)
	d := start(t, defaultGrants, func(s *server.Settings) { s.Cluster = nats.Settings(1) })
	password := issuePassword(d, "meter", ownTopics)
	certified := login{certificate: factory.issue("lamp")}
	nats.Stop(0)
	rig.Eventually(t, "the gateway has given up its partition", func() bool {
		_, err := mqtt.tryConnect(d, password)
		return err != nil
	})

	var clients sync.WaitGroup // Each waits for the look-up to time out.
	for _, p := range protocols {
		answer := map[string]string{"mqtt": "0x88", "stomp": "mooring.error:busy", "openwire": "ResourceAllocationException"}[p.listener]
		clients.Go(func() { p.expectRefusal(d, password, answer) })
		clients.Go(func() { p.expectRefusal(d, certified, answer) })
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
	rig.Eventually(t, "the password works again", func() bool {
		_, err := mqtt.tryConnect(d, password)
		return err == nil
	})
}
