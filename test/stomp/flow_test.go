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
	"github.com/mooring/mooring/internal/testkit/testbed"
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

// writeInBackground writes in the background, and returns the result.
func (c *client) writeInBackground(frames []byte) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := c.conn.Write(frames)
		done <- err
	}()
	return done
}

func TestAFastSenderLosesNothingAndGetsItsReceiptsInOrder(t *testing.T) {
	const count = 20_000 // more than a session has steps, and in bytes more than a connection has credit
	d := start(t)
	sender, reader := connectToPool(d), connectToPool(d)
	written := sender.writeInBackground(numbered(count, "SEND|destination:/queue/q|receipt:%d|n:%[1]d||", 500))
	for n := range count {
		sender.expect("RECEIPT", "receipt-id:"+strconv.Itoa(n))
	}
	d.Check(<-written)
	reader.do("SUBSCRIBE|id:1|destination:/queue/q||")
	for n := range count {
		reader.expect("MESSAGE", "n:"+strconv.Itoa(n))
	}
	reader.do("DISCONNECT||")
	if left := d.Bodies(d.Admin, "queue:q", ""); len(left) > 0 {
		t.Errorf("%d messages are still there", len(left))
	}
}

func TestAStuckReceiverStopsTheSendersSocket(t *testing.T) {
	const count = 500
	d := start(t, withoutTLS)
	free, got := make(chan struct{}), make(chan any, count)
	d.ConnectAs(&wire.Claims{Name: "stuck"}, func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		<-free
		got <- m.Properties["n"]
		return nil, nil
	})
	c := connectToPool(d)
	frames := numbered(count, "SEND|destination:/agent/stuck|mooring.call:notify|n:%d||", 64<<10)
	d.Check(c.conn.SetWriteDeadline(time.Now().Add(time.Second)))
	n, err := c.conn.Write(frames)
	close(free)
	if !os.IsTimeout(err) {
		t.Fatalf("the gateway took all %d MiB: %v", n>>20, err)
	}
	d.Check(c.conn.SetWriteDeadline(time.Time{}))
	d.Check(rig.Next(t, c.writeInBackground(frames[n:])))
	for n := range count {
		if next := rig.Next(t, got); next != strconv.Itoa(n) {
			t.Fatalf("got %v, want %d", next, n)
		}
	}
}

func TestManyRequestsAtOnceAreAllAnswered(t *testing.T) {
	const count = 3000
	c := connectToPool(start(t))
	c.do("SUBSCRIBE|id:1|destination:/temp-queue/r||")
	written := c.writeInBackground(numbered(count, "SEND|destination:/agent/echo|mooring.call:request|reply-to:/temp-queue/r|correlation-id:%d||%[1]d", 0))
	answered := map[string]bool{}
	for range count {
		f := c.expect("MESSAGE", "mooring.error:")
		answered[string(f.Body)] = true
		if f.Get("correlation-id") != string(f.Body) {
			t.Fatalf("got %q", f)
		}
	}
	c.Check(<-written)
	if len(answered) != count {
		t.Errorf("%d were answered", len(answered))
	}
}

// fillQueue stores more in a queue than the sockets can buffer.
func fillQueue(d *testbed.Deployment, queue string) (count int) {
	const messages = 24
	if testing.Short() {
		d.Skip("moves too much for a short run")
	}
	for range messages {
		d.Send(d.Admin, queue, &agent.Message{Body: make([]byte, 1<<20), Transient: true})
	}
	return messages
}

func TestAWorkerThatReadsNothingWhileItSendsDoesNotDeadlock(t *testing.T) {
	d := start(t, withoutTLS)
	count, c := fillQueue(d, "queue:in"), connectToPool(d)
	c.do("SUBSCRIBE|id:1|destination:/queue/in|ack:client||")
	result := numbered(4, "SEND|destination:/topic/out||%d", 256<<10)
	for range count {
		ack := c.expect("MESSAGE").Get("ack")
		d.Check(<-c.writeInBackground(result))
		c.write("ACK|id:%s||", ack)
	}
	c.do("DISCONNECT||")
}

func TestAConsumerThatStopsReadingIsClosedAndTheRestStaysInTheQueue(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.STOMP.Stall, c.STOMP.TLS = time.Second, false })
	count, c := fillQueue(d, "queue:q"), connect(d, &wire.Claims{Name: "stalled"})
	c.do("SUBSCRIBE|id:1|destination:/queue/q||")
	rig.Eventually(t, "it is closed", func() bool {
		terminal, err := d.Admin.Who(d.Ctx, "stalled")
		d.Check(err)
		return strings.Contains(terminal.Left, "stomp.stall")
	})
	written, err := io.ReadAll(c.conn)
	d.Check(err)
	taken, left := len(written)>>20, len(d.Bodies(d.Admin, "queue:q", ""))
	if left == 0 || taken+left < count-1 { // the client's own parser may hold the start of one
		t.Errorf("of %d messages, %d were written and %d are left", count, taken, left)
	}
}

func TestLeavingAcknowledgesOnlyWhatWasWritten(t *testing.T) {
	d := start(t, func(c *server.Settings) {
		c.STOMP.Stall, c.STOMP.TLS = time.Second, false
		c.Gateway.LinkBacklog = 256 << 20 // so that deliveries are not held back
	})
	count, c := fillQueue(d, "queue:q"), connect(d, &wire.Claims{Name: "hasty"})
	c.do("SUBSCRIBE|id:1|destination:/queue/q||")
	rig.Eventually(t, "more is on its way than the sockets hold", func() bool {
		q := d.Queue(d.Admin, "queue:q")
		return q != nil && q.Unacknowledged > 10
	})
	c.write("DISCONNECT||")
	rig.Eventually(t, "it is closed", func() bool {
		terminal, err := d.Admin.Who(d.Ctx, "hasty")
		d.Check(err)
		return terminal.Left != ""
	})
	written, err := io.ReadAll(c.conn)
	d.Check(err)
	if taken, left := len(written)>>20, len(d.Bodies(d.Admin, "queue:q", "")); taken+left < count-1 {
		t.Errorf("of %d messages, %d were written and %d are left", count, taken, left)
	}
}

func TestAFullQueueRefusesWithoutAGap(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Queues.MaxBytes = 1 << 20 })
	c, large := connectToPool(d), strings.Repeat("x", 600<<10)
	c.write("SEND|destination:/queue/q|receipt:1||%s\x00SEND|destination:/queue/q|receipt:2||%[1]s\x00SEND|destination:/queue/q|receipt:3||small", large)
	c.expect("RECEIPT", "receipt-id:1")
	c.expectError("consume some", "receipt-id:2", "mooring.error:queue_full")
	if held := d.Bodies(d.Admin, "queue:q", ""); len(held) != 1 {
		t.Errorf("the queue holds %d messages", len(held))
	}
}
