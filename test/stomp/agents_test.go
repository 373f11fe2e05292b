package stomp

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestAnAgentAsksAClient(t *testing.T) {
	d := start(t)
	connectToPool(d) // of the same pool, but it only sends
	if _, err := ask(d, "pool")(); !errors.Is(err, agent.ErrNobody) {
		t.Fatalf("before anyone subscribes: %v", err)
	}
	c := connectToPool(d)
	c.do("SUBSCRIBE|id:1|destination:/agent/pool|ack:client||")
	c.do("SUBSCRIBE|id:2|destination:/queue/q||")
	for _, to := range []string{"pool", "pool", "queue:q"} {
		result := ask(d, to)
		c.do("SEND|destination:%s|n:1||pong", c.expect("MESSAGE", "JMSXUserID:echo").Get("reply-to"))
		if reply, err := result(); err != nil || reply.Text() != "pong" || reply.Properties["n"] != "1" {
			t.Fatalf("from %s: %+v, %v", to, reply, err)
		}
	}

	result := ask(d, "pool")
	replyTo := c.expect("MESSAGE").Get("reply-to")
	for _, end := range []string{"ABORT", "COMMIT"} {
		c.do("BEGIN|transaction:t||")
		c.do("SEND|destination:%s|transaction:t||%s", replyTo, end)
		c.do(end + "|transaction:t||")
	}
	if reply, err := result(); err != nil || reply.Text() != "COMMIT" {
		t.Errorf("in a transaction: %+v, %v", reply, err)
	}

	result = ask(d, "pool")
	c.do("SEND|destination:%s|mooring.error:yes||out of paper", c.expect("MESSAGE").Get("reply-to"))
	if _, err := result(); !errors.Is(err, agent.ErrHandler) || !strings.Contains(err.Error(), "out of paper") {
		t.Errorf("with mooring.error: %v", err)
	}
	result = ask(d, "pool")
	c.do("NACK|id:%s||", c.expect("MESSAGE").Get("ack"))
	if _, err := result(); !errors.Is(err, agent.ErrHandler) {
		t.Errorf("with NACK: %v", err)
	}
	result = ask(d, "pool")
	c.expect("MESSAGE")
	c.conn.Close()
	if _, err := result(); !errors.Is(err, agent.ErrLeft) {
		t.Errorf("from a client that leaves: %v", err)
	}
}

func TestAFailedRequestIsAMessageAndClosesNothing(t *testing.T) {
	d := start(t)
	d.ConnectAs(&wire.Claims{Name: "faulty"}, func(context.Context, *agent.Message) (*agent.Message, error) { return nil, errors.New("jammed") })
	connect(d, &wire.Claims{Name: "mute"}).do("SUBSCRIBE|id:1|destination:/agent/mute||")
	c := connectToPool(d)
	c.do("SUBSCRIBE|id:1|destination:/temp-queue/r||")
	for to, want := range map[string]string{"absent|": "nobody", "faulty|": "handler", "mute|mooring.timeout:1|": "timeout", "echo|": ""} {
		c.write("SEND|destination:/agent/%smooring.call:request|reply-to:/temp-queue/r|correlation-id:c%s||hi", to, want)
		if f := c.expect("MESSAGE", "correlation-id:c"+want, "mooring.error:"+want); len(f.Body) == 0 {
			t.Errorf("%s: no body", to)
		}
	}
}

func TestMessagesCrossBothWays(t *testing.T) {
	d := start(t)
	c := connect(d, &wire.Claims{Name: "script"})
	c.do("SEND|destination:/queue/q|type:t|priority:12|expires:9223372036854775807|reply-to:/agent/script|JMSXUserID:admin|a:1|a:2||hi")
	sub, err := d.Admin.Subscribe(d.Ctx, "queue:q", agent.SubscribeOptions{Selector: "convert_string_expressions:a < 2"})
	d.Check(err)
	m, err := sub.Receive(d.Ctx)
	d.Check(err)
	if m.From != "script" || m.Type != "t" || *m.Priority != 9 || !m.Expires.IsZero() || m.Kind != agent.TextBody || len(m.Properties) != 1 || m.Properties["a"] != "1" {
		t.Errorf("got %+v", m)
	}

	reply, err := agent.Map(map[string]any{"n": 5})
	d.Check(err)
	reply.Properties = map[string]any{
		"n": 5, "on": true, "empty": "", "key:\n": "a\nb:c\x00\n\nERROR",
		"JMSXUserID": "admin", "reply-to": "/queue/forged", "content-length": 1, "browser": "end",
	}
	d.Check(m.Reply(d.Ctx, reply))
	c.do("SUBSCRIBE|id:1|destination:/agent/script||")
	f := c.expect("MESSAGE", "correlation-id:"+m.ID, "content-type:application/json", "n:5", "on:true", "JMSXUserID:echo", "reply-to:", "browser:")
	if _, ok := f.Lookup("empty"); !ok || string(f.Body) != `{"n":5}` || f.Get("key:\n") != "a\nb:c\ufffd\n\nERROR" {
		t.Errorf("got %q", f)
	}
	d.Check(d.Admin.Notify(d.Ctx, "script", agent.Text("a\x00b")))
	c.expect("MESSAGE", "content-length:3", "persistent:", "destination:/agent/script")
}

func TestANackInATransactionCountsAtTheCommitAndEndsInTheDeadLetters(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Queues.Tries = 1 })
	d.Send(d.Admin, "queue:q", agent.Text("poison"))
	c := connect(d, &wire.Claims{Name: "admin", Admin: true})
	c.do("SUBSCRIBE|id:1|destination:/queue/q|ack:client||")
	ack := c.expect("MESSAGE").Get("ack")
	for dead, end := range []string{"ABORT", "COMMIT"} {
		c.do("BEGIN|transaction:t||")
		c.do("NACK|id:%s|transaction:t||", ack)
		c.do(end + "|transaction:t||")
		if got := d.Bodies(d.Admin, "queue:dead-letters", ""); len(got) != dead {
			t.Fatalf("dead letters after %s: %q", end, got)
		}
	}
	c.do("SUBSCRIBE|id:2|destination:/queue/dead-letters||")
	c.expect("MESSAGE", "original-destination:/queue/q")
}

func TestARefusedCommitDoesNothing(t *testing.T) {
	d := start(t)
	d.Send(d.Admin, "queue:in", agent.Text("work"))
	c := connectToPool(d)
	c.do("SUBSCRIBE|id:1|destination:/queue/in|ack:client||")
	c.write("BEGIN|transaction:t||\x00ACK|id:%s|transaction:t||", c.expect("MESSAGE").Get("ack"))
	for _, to := range []string{"/queue/out", "/temp-queue/r", "/agent/absent"} {
		c.do("SEND|destination:%s|transaction:t||", to)
	}
	c.write("COMMIT|transaction:t|receipt:r||")
	c.expectError("has never connected", "receipt-id:r")
	if in, out := d.Bodies(d.Admin, "queue:in", ""), d.Bodies(d.Admin, "queue:out", ""); len(in) != 1 || len(out) != 0 {
		t.Errorf("the queues hold %q and %q", in, out)
	}
}
