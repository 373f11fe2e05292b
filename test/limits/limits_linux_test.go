package limits

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// A limit is tried at its most, and then with one more. The numbers are those of the
// manual, not the code's constants, so that neither changes alone.
type limit struct {
	what          string
	most          int
	try           func(d *testbed.Deployment, n int) error
	cause, remedy string
}

var limits = []limit{
	{"name", 128, func(d *testbed.Deployment, n int) error { return d.TrySend(newAgent(d), "queue:"+text(n), nil) }, "limit 128", "shorter"},
	{"body", 1 << 20, func(d *testbed.Deployment, n int) error {
		return d.TrySend(newAgent(d), "topic:t", &agent.Message{Body: make([]byte, n)})
	}, "limit 1048576", "raise gateway.max-body"},
	{"frame", 1<<20 + 68<<10, func(d *testbed.Deployment, n int) error {
		const later wire.Kind = 99 // which a gateway skips
		return ping(rawConnection(d), append(wire.AppendHeader(nil, later, n), text(n)...))
	}, "limit 1118208", "raise gateway.max-body"},
	{"properties in KiB", 63, func(d *testbed.Deployment, n int) error {
		return d.TrySend(newAgent(d), "topic:t", &agent.Message{Properties: map[string]any{"p": text(n << 10)}})
	}, "limit 65536", "into the body"},
	{"selector", 256 << 10, func(d *testbed.Deployment, n int) error {
		return subscribe(d, 1, agent.SubscribeOptions{Selector: selector(n)})
	}, "limit is 262144", "shorten"},
	{"nesting of a selector", 256, func(d *testbed.Deployment, n int) error {
		return subscribe(d, 1, agent.SubscribeOptions{Selector: strings.Repeat("(", n) + "a" + strings.Repeat(")", n)})
	}, "limit of 256", "flatten"},
	{"selectors of a link in 64 KiB", 16, func(d *testbed.Deployment, n int) error {
		return subscribe(d, n, agent.SubscribeOptions{Selector: selector(64 << 10)})
	}, "at most 1048576 bytes", "close some"},
	{"selectors of durable subscriptions in 256 KiB", 64, func(d *testbed.Deployment, n int) error {
		a := newAgent(d)
		for i := range n {
			sub, err := a.Subscribe(d.Ctx, "topic:kept", agent.SubscribeOptions{Durable: fmt.Sprint(i), Selector: selector(256 << 10)})
			if err != nil {
				return err
			}
			d.Check(sub.Close(d.Ctx))
		}
		return nil
	}, "at most 16 MiB", "delete some"},
	{"subscriptions", 4096, func(d *testbed.Deployment, n int) error { return subscribe(d, n, agent.SubscribeOptions{}) }, "at most 4096", "close some"},
	{"prefetch", 1024, func(d *testbed.Deployment, n int) error { return subscribe(d, 1, agent.SubscribeOptions{Prefetch: n}) }, "1025", "use 1 to 1024"},
	{"steps of a transaction", 10_000, func(d *testbed.Deployment, n int) error {
		return commit(d, newAgent(d), "topic:t", n, nil)
	}, "at most 10000 steps", "commit more often"},
	{"steps staged without the library", 10_000, func(d *testbed.Deployment, n int) error { return ping(rawConnection(d), staged(n, 0)) }, "at most 10000 steps", "less at once"},
	{"MiB staged without the library", 31, func(d *testbed.Deployment, n int) error { return ping(rawConnection(d), staged(n, 1<<20)) }, "32 MiB", "less at once"},
	{"messages of a queue", 20_000, func(d *testbed.Deployment, n int) error {
		queue := fmt.Sprint("queue:deep-", n)
		return cmp.Or(commit(d, d.Admin, queue, 10_000, nil), commit(d, d.Admin, queue, n-10_001, nil), d.TrySend(d.Admin, queue, nil))
	}, "may hold 20000", "raise queues.max-messages"},
	{"temporary queues", 256, func(d *testbed.Deployment, n int) error {
		a := newAgent(d)
		return makeQueues(d, a, n, func(int) string { return a.TemporaryQueue() })
	}, "at most 256 temporary queues", "delete some"},
	{"requests in flight", 16384, func(d *testbed.Deployment, n int) error {
		mute, asker := rawConnection(d), rawConnection(d)
		d.Check(stream.Exchange(mute, wire.KindSubscribe, &wire.Subscribe{Id: 1, To: "queue:mute"}, wire.KindAnswer, new(wire.Answer)))
		var frames []byte
		for id := range n {
			to := "queue:mute"
			if id == n-1 {
				to = "echo"
			}
			frames = wire.AppendFrame(frames, wire.KindRequest, &wire.Envelope{To: to, Id: uint64(id), Timeout: uint64(rig.Timeout.Milliseconds())})
		}
		_, err := asker.Write(frames)
		var reply wire.Envelope
		d.Check(cmp.Or(err, stream.Expect(asker, wire.KindReply, &reply)))
		if reply.Failure != nil {
			return reply.Failure
		}
		return nil
	}, "16384 requests in flight", "wait for some replies"},
	{"STOMP headers", 1000, func(d *testbed.Deployment, n int) error {
		return connectSTOMP(d).do("SEND|destination:/topic/t|" + strings.Repeat("a:b|", n-1) + "|^")
	}, "over 1000 headers", "into the body"},
	{"STOMP transactions", 256, func(d *testbed.Deployment, n int) error {
		var frames strings.Builder
		for i := range n - 1 { // do begins one more
			fmt.Fprintf(&frames, "BEGIN|transaction:%d||^", i)
		}
		return connectSTOMP(d).do(frames.String())
	}, "at most 256 open transactions", "commit or abort"},
	{"STOMP body", 1 << 20, func(d *testbed.Deployment, n int) error {
		return connectSTOMP(d).do("SEND|destination:/topic/t||" + text(n) + "^")
	}, "1048576", "gateway.max-body"},
	{"STOMP receipt", 256, func(d *testbed.Deployment, n int) error {
		return connectSTOMP(d).do("SEND|destination:/topic/t|receipt:" + text(n) + "||^")
	}, "over 256 bytes", "shorter"},
	{"STOMP messages left by aborts", 10_000, func(d *testbed.Deployment, n int) error {
		a, c, queue := newAgent(d), connectSTOMP(d), fmt.Sprint("aborted-", n)
		d.Check(commit(d, a, "queue:"+queue, n-1, nil))
		say := "SUBSCRIBE|id:1|destination:/queue/" + queue + "|ack:client||^"
		for i := range n - 1 {
			frame, err := c.ask(say, "MESSAGE")
			d.Check(err)
			say = ""
			if i%500 == 0 {
				_, ack, _ := strings.Cut(frame, "\nack:")
				ack, _, _ = strings.Cut(ack, "\n")
				say = "BEGIN|transaction:t||^ACK|transaction:t|id:" + ack + "||^ABORT|transaction:t||^"
			}
		}
		d.Check(cmp.Or(c.do(say), d.TrySend(a, "queue:"+queue, nil))) // the last comes once no transaction is open
		_, err := c.ask("", "MESSAGE")
		return err
	}, "10000 messages unacknowledged", "ACK or NACK them"},
	{"WebSocket request in KiB", 31, func(d *testbed.Deployment, n int) error {
		return httpGet(d, "stomp", "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: "+text(22)+"==\r\nCookie: "+text(n<<10))
	}, "at most 32768 bytes", "HTTP request"},
	{"HTTP headers in KiB", 19, func(d *testbed.Deployment, n int) error { return httpGet(d, "http", "Cookie: "+text(n<<10)) }, "431", "Too Large"},
}

func TestEachLimitIsReachedAndThenRefusesWithItsRemedy(t *testing.T) {
	t.Parallel()
	whole := start(t, "--queues.max-messages=20000")
	for _, l := range limits {
		t.Run(l.what, func(t *testing.T) {
			d := *whole
			d.TB = t
			if err := l.try(&d, l.most); err != nil {
				t.Errorf("at the limit: %v", err)
			}
			if err := fmt.Sprint(l.try(&d, l.most+1)); !strings.Contains(err, l.cause) || !strings.Contains(err, l.remedy) {
				t.Errorf("past the limit: %s; want %q and %q", err, l.cause, l.remedy)
			}
		})
	}
	expectServing(whole)
	expectPeakBelow(whole, 384)
}

func TestTheNumberOfQueuesIsBounded(t *testing.T) {
	t.Parallel()
	const most = 100_000
	d := start(t, "--queues.quota.queues=1000000") // One token makes them all.
	d.Check(makeQueues(d, d.Admin, most, numbered))
	if err := d.TrySend(d.Admin, numbered(most), nil); !errors.Is(err, agent.ErrQueueFull) || !strings.Contains(err.Error(), "raise queues.max-queues") {
		t.Errorf("past the limit: %v", err)
	}
	expectListed(d, most)
	_, err := d.Admin.DeleteQueue(d.Ctx, numbered(0))
	d.Check(cmp.Or(err, d.TrySend(d.Admin, numbered(most), nil)))
	expectServing(d)
	expectPeakBelow(d, 384)
}

func TestLoginsPastTheRateAreCountedAndComeInLater(t *testing.T) {
	t.Parallel()
	d := start(t, "--login.rate=20")
	for dropped, i := false, 0; !dropped; i++ { // a slow machine may stay under the rate for a round
		var terminals []<-chan struct{}
		for j := range 35 {
			terminals = append(terminals, logIn(d, fmt.Sprint("terminal-", i, "-", j)))
		}
		expectServing(d)
		for _, classified := range terminals {
			rig.Next(t, classified)
		}
		dropped = d.Metric(`mooring_login_dropped_total{reason="login_rate"}`) > 0
	}
	rig.Eventually(t, "the log names the limit", func() bool { return d.Logs.Count("raise login.rate") > 0 })
	expectServing(d)
}

func TestConnectionsThatSayNothingAreBounded(t *testing.T) {
	t.Parallel()
	d := start(t)
	dialMany(d, "http", 300)
	_, err := io.WriteString(d.Dial("http"), "GET") // and never the rest
	d.Check(cmp.Or(err, httpGet(d, "http", "Accept: */*")))

	hangUp := dialMany(d, "gateway", 4095)
	d.Check(tryConnect(d))
	d.Dial("gateway")
	if err := fmt.Sprint(tryConnect(d)); !strings.Contains(err, "if it is full, its log names the limit") {
		t.Errorf("past the limit: %s", err)
	}
	rig.Eventually(t, "the log names the limit", func() bool { return d.Logs.Count("yet to register; lower gateway.register-timeout") > 0 })
	expectServing(d)
	expectPeakBelow(d, 160)
	hangUp()
	newAgent(d)
}

func text(size int) string { return strings.Repeat("A", size) }

func selector(size int) string { return "a = '" + text(size-6) + "'" }

func subscribe(d *testbed.Deployment, count int, options agent.SubscribeOptions) error {
	a := newAgent(d)
	for range count {
		if _, err := a.Subscribe(d.Ctx, "topic:quiet", options); err != nil {
			return err
		}
	}
	return nil
}

func numbered(i int) string { return fmt.Sprint("queue:", i) }

// makeQueues sends a message to each of so many.
func makeQueues(d *testbed.Deployment, a *agent.Agent, count int, name func(int) string) error {
	for made := 0; made < count; {
		tx := a.Begin()
		for end := min(made+1000, count); made < end; made++ {
			_ = tx.Send(name(made), nil) // Commit fails too
		}
		if err := tx.Commit(d.Ctx); err != nil {
			return err
		}
	}
	return nil
}

func expectListed(d *testbed.Deployment, want int) {
	d.Helper()
	got, last := 0, ""
	for q, err := range d.Admin.Queues(d.Ctx) {
		d.Check(err)
		if q.Name <= last {
			d.Fatalf("%s is listed after %s", q.Name, last)
		}
		got, last = got+1, q.Name
	}
	if got != want {
		d.Errorf("%d queues are listed, want %d", got, want)
	}
}

func commit(d *testbed.Deployment, a *agent.Agent, to string, count int, m *agent.Message) error {
	tx := a.Begin()
	for range count {
		_ = tx.Send(to, m) // Commit fails too
	}
	return tx.Commit(d.Ctx)
}

// staged returns the frames of a transaction that is never committed.
func staged(count, size int) (frames []byte) {
	content, _ := proto.Marshal(&wire.Content{Body: make([]byte, size)}) // bytes always encode
	frames = make([]byte, 0, count*(size+64))
	for id := range count {
		frames = wire.AppendFrame(frames, wire.KindStaged, &wire.Envelope{To: "topic:t", Id: uint64(id + 1), Content: content})
	}
	return frames
}

// httpGet makes an HTTP request, and returns the answer if that is a refusal.
func httpGet(d *testbed.Deployment, listener, headers string) error {
	conn := d.Dial(listener)
	defer conn.Close()
	fmt.Fprintf(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n", headers)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusBadRequest {
		return nil
	}
	body, _ := io.ReadAll(response.Body) // a reset may follow it
	return errors.New(response.Status + ": " + string(body))
}
