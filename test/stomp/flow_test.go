package stomp

import (
	"context"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func withoutTLS(c *server.Settings) { c.STOMP.TLS = false }

// numbered returns frames whose %d counts from 0, with so many more bytes of body.
func numbered(count int, format string, padding int) []byte {
	frames, end := make([]byte, 0, count*(len(format)+padding+10)), strings.Repeat("x", padding)+"\x00"
	for n := range count {
		head := text(format, n)
		frames = append(append(frames, head[:len(head)-1]...), end...)
	}
	return frames
}

// pour writes in the background, and returns the result.
func (c *client) pour(frames []byte) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := c.conn.Write(frames)
		done <- err
	}()
	return done
}

func TestAFastSenderLosesNothingAndGetsItsReceiptsInOrder(t *testing.T) {
	const count = 20_000 // more than a session has steps, and in bytes more than a link has credit
	s := newSite(t, nil)
	sender, reader := s.anyone(), s.anyone()
	poured := sender.pour(numbered(count, "SEND|destination:/queue/q|receipt:%d|n:%[1]d||", 500))
	for n := range count {
		sender.hear("RECEIPT", "receipt-id:"+strconv.Itoa(n))
	}
	s.check(<-poured)
	reader.do("SUBSCRIBE|id:1|destination:/queue/q||")
	for n := range count {
		reader.hear("MESSAGE", "n:"+strconv.Itoa(n))
	}
	reader.do("DISCONNECT||")
	if left := s.holds("queue:q"); len(left) > 0 {
		t.Errorf("%d messages are still there", len(left))
	}
}

func TestAStuckReceiverStopsTheSendersSocket(t *testing.T) {
	const count = 500
	s := newSite(t, withoutTLS)
	free, got := make(chan struct{}), make(chan any, count)
	s.agent(&wire.Claims{Name: "stuck"}, func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		<-free
		got <- m.Properties["n"]
		return nil, nil
	})
	c := s.anyone()
	frames := numbered(count, "SEND|destination:/agent/stuck|mooring.call:notify|n:%d||", 64<<10)
	s.check(c.conn.SetWriteDeadline(time.Now().Add(time.Second)))
	n, err := c.conn.Write(frames)
	close(free)
	if !os.IsTimeout(err) {
		t.Fatalf("the gateway took all %d MiB: %v", n>>20, err)
	}
	s.check(c.conn.SetWriteDeadline(time.Time{}))
	s.check(rig.Next(t, c.pour(frames[n:])))
	for n := range count {
		if next := rig.Next(t, got); next != strconv.Itoa(n) {
			t.Fatalf("got %v, want %d", next, n)
		}
	}
}

func TestManyRequestsAtOnceAreAllAnswered(t *testing.T) {
	const count = 3000
	c := newSite(t, nil).anyone()
	c.do("SUBSCRIBE|id:1|destination:/temp-queue/r||")
	poured := c.pour(numbered(count, "SEND|destination:/agent/echo|mooring.call:request|reply-to:/temp-queue/r|correlation-id:%d||%[1]d", 0))
	answered := map[string]bool{}
	for range count {
		f := c.hear("MESSAGE", "mooring.error:")
		answered[string(f.Body)] = true
		if f.Get("correlation-id") != string(f.Body) {
			t.Fatalf("got %q", f)
		}
	}
	c.check(<-poured)
	if len(answered) != count {
		t.Errorf("%d were answered", len(answered))
	}
}

// fill keeps more than sockets buffer.
func (s *site) fill(queue string) (count int) {
	const messages = 24
	if testing.Short() {
		s.Skip("moves too much for a short run")
	}
	for range messages {
		s.keep(queue, &agent.Message{Body: make([]byte, 1<<20), Transient: true})
	}
	return messages
}

func TestAWorkerThatReadsNothingWhileItSendsDoesNotDeadlock(t *testing.T) {
	s := newSite(t, withoutTLS)
	count, c := s.fill("queue:in"), s.anyone()
	c.do("SUBSCRIBE|id:1|destination:/queue/in|ack:client||")
	result := numbered(4, "SEND|destination:/topic/out||%d", 256<<10)
	for range count {
		ack := c.hear("MESSAGE").Get("ack")
		s.check(<-c.pour(result))
		c.say("ACK|id:%s||", ack)
	}
	c.do("DISCONNECT||")
}

func TestAConsumerThatStopsReadingIsClosedAndTheRestStaysInTheQueue(t *testing.T) {
	s := newSite(t, func(c *server.Settings) { c.STOMP.Stall, c.STOMP.TLS = time.Second, false })
	count, c := s.fill("queue:q"), s.connect(&wire.Claims{Name: "stalled"})
	c.do("SUBSCRIBE|id:1|destination:/queue/q||")
	rig.Eventually(t, "it is closed", func() bool {
		terminal, err := s.Who(s.ctx, "stalled")
		s.check(err)
		return strings.Contains(terminal.Left, "stomp.stall")
	})
	written, err := io.ReadAll(c.conn)
	s.check(err)
	taken, left := len(written)>>20, len(s.holds("queue:q"))
	if left == 0 || taken+left < count-1 { // the client's own parser may hold the start of one
		t.Errorf("of %d messages, %d were written and %d are left", count, taken, left)
	}
}

func TestLeavingAcknowledgesOnlyWhatWasWritten(t *testing.T) {
	s := newSite(t, func(c *server.Settings) {
		c.STOMP.Stall, c.STOMP.TLS = time.Second, false
		c.Gateway.LinkBacklog = 256 << 20 // so that deliveries are not held back
	})
	count, c := s.fill("queue:q"), s.connect(&wire.Claims{Name: "hasty"})
	c.do("SUBSCRIBE|id:1|destination:/queue/q||")
	rig.Eventually(t, "more is on its way than the sockets hold", func() bool {
		for q, err := range s.Queues(s.ctx) {
			s.check(err)
			if q.Name == "queue:q" {
				return q.Unacknowledged > 10
			}
		}
		return false
	})
	c.say("DISCONNECT||")
	rig.Eventually(t, "it is closed", func() bool {
		terminal, err := s.Who(s.ctx, "hasty")
		s.check(err)
		return terminal.Left != ""
	})
	written, err := io.ReadAll(c.conn)
	s.check(err)
	if taken, left := len(written)>>20, len(s.holds("queue:q")); taken+left < count-1 {
		t.Errorf("of %d messages, %d were written and %d are left", count, taken, left)
	}
}

func TestAFullQueueRefusesWithoutAGap(t *testing.T) {
	s := newSite(t, func(c *server.Settings) { c.Queues.MaxBytes = 1 << 20 })
	c, large := s.anyone(), strings.Repeat("x", 600<<10)
	c.say("SEND|destination:/queue/q|receipt:1||%s\x00SEND|destination:/queue/q|receipt:2||%[1]s\x00SEND|destination:/queue/q|receipt:3||small", large)
	c.hear("RECEIPT", "receipt-id:1")
	c.refused("consume some", "receipt-id:2", "mooring.error:queue_full")
	if held := s.holds("queue:q"); len(held) != 1 {
		t.Errorf("the queue holds %d messages", len(held))
	}
}
