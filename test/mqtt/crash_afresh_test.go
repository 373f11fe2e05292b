package mqtt

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

// Other partitions may still have copies for the session that has ended, and address them to the same queue.
func TestACleanStartUnderLoadKeepsTheQoS(t *testing.T) {
	t.Parallel()
	d := testbed.Start(t, plainMQTT, testbed.Clustered(t, crashPartitions))
	token := d.Token(testbed.Shared("fleet"))
	sender := mqttrig.NewPersistent(mqttrig.PersistentOptions{
		Version: mqttrig.V5, Login: mqttrig.Login("sender", token), Gateways: []string{d.Addr["mqtt"]}, Patience: rig.Timeout,
		Answered: func(*packets.Publish, byte) {}, Failed: func(err error) { t.Error(err) },
	})
	ctx, cancel := context.WithCancel(d.Ctx)
	var sending sync.WaitGroup
	defer sending.Wait()
	defer cancel()
	sending.Go(func() { sender.Run(ctx) })
	sending.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			_ = sender.Publish(ctx, &packets.Publish{Topic: fmt.Sprint("afresh/", n%8), QoS: 2}) // It fails only when the test has ended.
		}
	})

	login := mqttrig.Resume("hall", token)
	login.CleanStart = true
	for range 20 {
		hall := connect(t, d, mqttrig.V5, login)
		hall.Subscribe("afresh/#", 2)
		for range 50 {
			if m := hall.Receive(); m.QoS != 2 {
				t.Fatalf("a message with QoS 2 comes with QoS %d", m.QoS)
			}
		}
	}
}
