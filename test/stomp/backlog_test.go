package stomp

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// fillQueues puts so many jobs of 100 KB into each of so many queues.
func fillQueues(d *testbed.Deployment, queues, jobs int) {
	if testing.Short() {
		d.Skip("moves too much for a short run")
	}
	job := &agent.Message{Body: make([]byte, 100_000), Transient: true}
	for q := range queues {
		var last *agent.Receipt
		for range jobs {
			last = rig.Must(d.Admin.Send(d.Ctx, fmt.Sprint("queue:", q), job))
		}
		d.Check(last.Wait(d.Ctx))
	}
}

// Its default prefetch invites 15 MB from each queue, and it reads nothing while it sends a result.
func TestAWorkerWithOneThreadServesTenFullQueuesInTurn(t *testing.T) {
	const queues, jobs = 10, 150
	d := start(t, withoutTLS)
	fillQueues(d, queues, jobs)
	c, result := connectToPool(d), strings.Repeat("x", 100_000)
	for q := range queues {
		c.write("SUBSCRIBE|id:%d|destination:/queue/%[1]d|ack:client-individual||", q)
	}
	served := make(map[string]int)
	for n := range queues * jobs {
		job := c.expect("MESSAGE", "redelivered:")
		c.write("SEND|destination:/topic/results||%s", result)
		c.write("ACK|id:%s||", job.Get("ack"))
		served[job.Get("subscription")]++
		if n == 2*jobs && len(served) < queues {
			t.Errorf("some queues starve: %v", served)
		}
	}
	c.do("DISCONNECT||")
	if dead := d.Bodies(d.Admin, "queue:dead-letters", ""); len(dead) > 0 {
		t.Errorf("%d dead letters", len(dead))
	}
}

func TestMessagesThatWereNeverWrittenToAClientAreNotBlamed(t *testing.T) {
	d := start(t, func(c *server.Settings) {
		c.STOMP.TLS, c.Queues.Tries = false, 1
		c.Gateway.LinkBacklog = 256 << 20 // so that the second queue's delivery is not held back
	})
	fillQueues(d, 1, 160)
	d.Send(d.Admin, "queue:behind", agent.Text("unseen"))
	c := connect(d, &wire.Claims{Name: "stuck"})
	awaitHeld := func(queue string, count uint64) {
		rig.Eventually(t, "it holds the messages of "+queue, func() bool {
			q := d.Queue(d.Admin, queue)
			return q != nil && q.Unacknowledged == count
		})
	}
	c.write("SUBSCRIBE|id:0|destination:/queue/0|ack:client||")
	awaitHeld("queue:0", 160) // More than the sockets hold.
	c.write("SUBSCRIBE|id:1|destination:/queue/behind|ack:client||")
	awaitHeld("queue:behind", 1)
	c.conn.Close()
	awaitHeld("queue:behind", 0)

	if dead := d.Bodies(d.Admin, "queue:dead-letters", ""); len(dead) != 1 || dead[0] == "unseen" {
		t.Fatalf("%d dead letters, want only the first that was written", len(dead))
	}
	next := connectToPool(d)
	next.do("SUBSCRIBE|id:1|destination:/queue/behind||")
	next.expect("MESSAGE", "redelivered:")
}

func TestAConsumerIsToldHowManyMessagesItMissed(t *testing.T) {
	d := start(t, func(c *server.Settings) {
		c.Queues.Declare = []server.Queue{{Name: "queue:q", MaxMessages: 1, DropOldest: true}}
	})
	c := connectToPool(d)
	for range 3 {
		c.do("SEND|destination:/queue/q|mooring.missed:99||")
	}
	c.do("SUBSCRIBE|id:1|destination:/queue/q||")
	c.expect("MESSAGE", "mooring.missed:2")
}

func TestAReplyToBeyondTheGrantsIsRefused(t *testing.T) {
	d := start(t)
	for _, call := range []string{"send", "notify"} {
		c := connect(d, &wire.Claims{Name: "guest", Send: []string{"echo"}})
		c.do("SEND|destination:/agent/echo|mooring.call:%s|reply-to:/temp-queue/replies||", call)
		c.write("SEND|destination:/agent/echo|mooring.call:%s|reply-to:/agent/acme/door||", call)
		c.expectError("reply-to", "mooring.error:forbidden")
	}
}
