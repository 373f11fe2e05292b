package stomp

import (
	"fmt"
	"testing"

	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// newCluster returns two gateways. The Agent called echo is on the second.
func newCluster(t *testing.T) (near, far *site) {
	near = newSite(t, func(c *server.Settings) { c.Cluster, c.STOMP.TLS = natsrig.New(t, 1).Settings(4), false })
	near.Close()
	far = &site{T: t, ctx: near.ctx, settings: near.settings}
	far.settings.Data = t.TempDir()
	far.start()
	rig.Eventually(t, "both are ready", func() bool { return near.server.Ready() == nil && far.server.Ready() == nil })
	return near, far
}

func TestScenariosOnACluster(t *testing.T) {
	near, _ := newCluster(t)
	runScenarios(t, "Version12", "STOMP_ADDRESS="+near.address, "STOMP_CA=", "STOMP_PASSCODE="+near.token(&wire.Claims{Name: "python", Shared: true}))
}

func TestAClientIsReachedFromAnotherGateway(t *testing.T) {
	near, far := newCluster(t)
	far.anyone() // of the same pool, but it only sends
	for who, c := range map[string]*client{"pool": near.anyone(), "door": near.connect(&wire.Claims{Name: "door"})} {
		c.do("SUBSCRIBE|id:1|destination:/agent/%s|ack:client||", who)
		result := far.ask(who)
		c.do("SEND|destination:%s||pong", c.hear("MESSAGE").Get("reply-to"))
		if reply, err := result(); err != nil || reply.Text() != "pong" {
			t.Errorf("from %s: %+v, %v", who, reply, err)
		}

		// A DISCONNECT on the heels of commits must not take back what those acknowledge.
		var frames []byte
		for n := range 6 {
			c.do("SUBSCRIBE|id:in-%d|destination:/queue/in-%[1]d|ack:client||", n) // on various partitions
			far.keep(fmt.Sprint("queue:in-", n), agent.Text("work"))
			frames = append(frames, text("BEGIN|transaction:t||\x00SEND|destination:/queue/%d|transaction:t||\x00COMMIT|transaction:t||\x00"+
				"SEND|destination:/queue/%[1]d||\x00"+ // which waits for that commit, and holds up the next
				"BEGIN|transaction:t||\x00ACK|id:%s|transaction:t||\x00SEND|destination:/queue/out-%s|transaction:t||\x00COMMIT|transaction:t||",
				n, c.hear("MESSAGE").Get("ack"), who)...)
		}
		c.say("%sDISCONNECT|receipt:bye||", frames)
		c.hear("RECEIPT", "receipt-id:bye")
		rig.Eventually(t, "all results are there", func() bool { return len(far.holds("queue:out-"+who)) == 6 })
	}
}
