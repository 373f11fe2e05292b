package stomp

import (
	"fmt"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// newCluster returns two gateways. The Agent called echo is on the second.
func newCluster(t *testing.T) (near, far *testbed.Deployment) {
	near = start(t, testbed.Clustered(t, 4), withoutTLS)
	near.Admin.Close()
	far = near.AddGateway()
	rig.Eventually(t, "both are ready", func() bool { return near.Server.Ready() == nil && far.Server.Ready() == nil })
	return near, far
}

func TestScenariosOnACluster(t *testing.T) {
	near, _ := newCluster(t)
	runScenarios(t, "Version12", "STOMP_ADDRESS="+near.Addr["stomp"], "STOMP_CA=", "STOMP_PASSCODE="+near.Token(&wire.Claims{Name: "python", Shared: true}))
}

func TestAClientIsReachedFromAnotherGateway(t *testing.T) {
	near, far := newCluster(t)
	connectToPool(far) // of the same pool, but it only sends
	for who, c := range map[string]*client{"pool": connectToPool(near), "door": connect(near, &wire.Claims{Name: "door"})} {
		c.do("SUBSCRIBE|id:1|destination:/agent/%s|ack:client||", who)
		result := ask(far, who)
		c.do("SEND|destination:%s||pong", c.expect("MESSAGE").Get("reply-to"))
		if reply, err := result(); err != nil || reply.Text() != "pong" {
			t.Errorf("from %s: %+v, %v", who, reply, err)
		}

		// A DISCONNECT on the heels of commits must not take back what those acknowledge.
		var frames []byte
		for n := range 6 {
			c.do("SUBSCRIBE|id:in-%d|destination:/queue/in-%[1]d|ack:client||", n) // on various partitions
			far.Send(far.Admin, fmt.Sprint("queue:in-", n), agent.Text("work"))
			frames = append(frames, text("BEGIN|transaction:t||\x00SEND|destination:/queue/%d|transaction:t||\x00COMMIT|transaction:t||\x00"+
				"SEND|destination:/queue/%[1]d||\x00"+ // which waits for that commit, and holds up the next
				"BEGIN|transaction:t||\x00ACK|id:%s|transaction:t||\x00SEND|destination:/queue/out-%s|transaction:t||\x00COMMIT|transaction:t||",
				n, c.expect("MESSAGE").Get("ack"), who)...)
		}
		c.write("%sDISCONNECT|receipt:bye||", frames)
		c.expect("RECEIPT", "receipt-id:bye")
		rig.Eventually(t, "all results are there", func() bool { return len(far.Bodies(far.Admin, "queue:out-"+who, "")) == 6 })
	}
}

func TestASendOnTheHeelsOfASubscribeReachesItsQueue(t *testing.T) {
	near, _ := newCluster(t)
	c := connectToPool(near)
	for n := range 5 {
		c.write("SUBSCRIBE|id:v%d|destination:/queue/Consumer.A.VirtualTopic.%[1]d||\x00SEND|destination:/topic/VirtualTopic.%[1]d||", n)
		c.expect("MESSAGE", fmt.Sprint("subscription:v", n))
		c.write("SUBSCRIBE|id:d%d|destination:/topic/t%[1]d.>|activemq.subscriptionName:d%[1]d||\x00SEND|destination:/topic/t%[1]d.x||", n)
		c.expect("MESSAGE", fmt.Sprint("subscription:d", n))
	}
}
