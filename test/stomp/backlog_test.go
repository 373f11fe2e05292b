package stomp

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// stock puts so many jobs of 100 KB into each of so many queues.
func (s *site) stock(queues, jobs int) {
	if testing.Short() {
		s.Skip("moves too much for a short run")
	}
	job := &agent.Message{Body: make([]byte, 100_000), Transient: true}
	for q := range queues {
		var last *agent.Receipt
		for range jobs {
			last = rig.Must(s.Send(s.ctx, fmt.Sprint("queue:", q), job))
		}
		s.check(last.Wait(s.ctx))
	}
}

// Its default prefetch invites 15 MB from each queue, and it reads nothing while it sends a result.
func TestAWorkerWithOneThreadServesTenFullQueuesInTurn(t *testing.T) {
	const queues, jobs = 10, 150
	s := newSite(t, withoutTLS)
	s.stock(queues, jobs)
	c, result := s.anyone(), strings.Repeat("x", 100_000)
	for q := range queues {
		c.say("SUBSCRIBE|id:%d|destination:/queue/%[1]d|ack:client-individual||", q)
	}
	served := make(map[string]int)
	for n := range queues * jobs {
		job := c.hear("MESSAGE", "redelivered:")
		c.say("SEND|destination:/topic/results||%s", result)
		c.say("ACK|id:%s||", job.Get("ack"))
		served[job.Get("subscription")]++
		if n == 2*jobs && len(served) < queues {
			t.Errorf("some queues starve: %v", served)
		}
	}
	c.do("DISCONNECT||")
	if dead := s.holds("queue:dead-letters"); len(dead) > 0 {
		t.Errorf("%d dead letters", len(dead))
	}
}

func TestMessagesThatWereNeverWrittenToAClientAreNotBlamed(t *testing.T) {
	s := newSite(t, func(c *server.Settings) {
		c.STOMP.TLS, c.Queues.Tries = false, 1
		c.Gateway.LinkBacklog = 256 << 20 // so that the second queue's delivery is not held back
	})
	s.stock(1, 160)
	s.keep("queue:behind", agent.Text("unseen"))
	c := s.connect(&wire.Claims{Name: "stuck"})
	awaitHeld := func(queue string, count uint64) {
		rig.Eventually(t, "it holds the messages of "+queue, func() bool {
			for q, err := range s.Queues(s.ctx) {
				s.check(err)
				if q.Name == queue {
					return q.Unacknowledged == count
				}
			}
			return false
		})
	}
	c.say("SUBSCRIBE|id:0|destination:/queue/0|ack:client||")
	awaitHeld("queue:0", 160) // More than the sockets hold.
	c.say("SUBSCRIBE|id:1|destination:/queue/behind|ack:client||")
	awaitHeld("queue:behind", 1)
	c.conn.Close()
	awaitHeld("queue:behind", 0)

	if dead := s.holds("queue:dead-letters"); len(dead) != 1 || dead[0] == "unseen" {
		t.Fatalf("%d dead letters, want only the first that was written", len(dead))
	}
	next := s.anyone()
	next.do("SUBSCRIBE|id:1|destination:/queue/behind||")
	next.hear("MESSAGE", "redelivered:")
}

func TestAConsumerIsToldHowManyMessagesItMissed(t *testing.T) {
	s := newSite(t, func(c *server.Settings) {
		c.Queues.Declare = []server.Queue{{Name: "queue:q", MaxMessages: 1, DropOldest: true}}
	})
	c := s.anyone()
	for range 3 {
		c.do("SEND|destination:/queue/q|mooring.missed:99||")
	}
	c.do("SUBSCRIBE|id:1|destination:/queue/q||")
	c.hear("MESSAGE", "mooring.missed:2")
}

func TestAReplyToBeyondTheGrantsIsRefused(t *testing.T) {
	s := newSite(t, nil)
	for _, call := range []string{"send", "notify"} {
		c := s.connect(&wire.Claims{Name: "guest", Send: []string{"echo"}})
		c.do("SEND|destination:/agent/echo|mooring.call:%s|reply-to:/temp-queue/replies||", call)
		c.say("SEND|destination:/agent/echo|mooring.call:%s|reply-to:/agent/acme/door||", call)
		c.refused("reply-to", "mooring.error:forbidden")
	}
}
