package stomp

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// ask makes a request in the background, and returns a wait for its result.
func (s *site) ask(to string) func() (*agent.Message, error) {
	var reply *agent.Message
	done := make(chan error, 1)
	go func() {
		var err error
		reply, err = s.Request(s.ctx, to, agent.Text("ping"))
		done <- err
	}()
	return func() (*agent.Message, error) {
		err := rig.Next(s, done)
		return reply, err
	}
}

func TestAnAgentAsksAClient(t *testing.T) {
	s := newSite(t, nil)
	s.anyone() // of the same pool, but it only sends
	if _, err := s.ask("pool")(); !errors.Is(err, agent.ErrNobody) {
		t.Fatalf("before anyone subscribes: %v", err)
	}
	c := s.anyone()
	c.do("SUBSCRIBE|id:1|destination:/agent/pool|ack:client||")
	c.do("SUBSCRIBE|id:2|destination:/queue/q||")
	for _, to := range []string{"pool", "pool", "queue:q"} {
		result := s.ask(to)
		c.do("SEND|destination:%s|n:1||pong", c.hear("MESSAGE", "JMSXUserID:echo").Get("reply-to"))
		if reply, err := result(); err != nil || reply.Text() != "pong" || reply.Properties["n"] != "1" {
			t.Fatalf("from %s: %+v, %v", to, reply, err)
		}
	}

	result := s.ask("pool")
	replyTo := c.hear("MESSAGE").Get("reply-to")
	for _, end := range []string{"ABORT", "COMMIT"} {
		c.do("BEGIN|transaction:t||")
		c.do("SEND|destination:%s|transaction:t||%s", replyTo, end)
		c.do(end + "|transaction:t||")
	}
	if reply, err := result(); err != nil || reply.Text() != "COMMIT" {
		t.Errorf("in a transaction: %+v, %v", reply, err)
	}

	result = s.ask("pool")
	c.do("SEND|destination:%s|mooring.error:yes||out of paper", c.hear("MESSAGE").Get("reply-to"))
	if _, err := result(); !errors.Is(err, agent.ErrHandler) || !strings.Contains(err.Error(), "out of paper") {
		t.Errorf("with mooring.error: %v", err)
	}
	result = s.ask("pool")
	c.do("NACK|id:%s||", c.hear("MESSAGE").Get("ack"))
	if _, err := result(); !errors.Is(err, agent.ErrHandler) {
		t.Errorf("with NACK: %v", err)
	}
	result = s.ask("pool")
	c.hear("MESSAGE")
	c.conn.Close()
	if _, err := result(); !errors.Is(err, agent.ErrLeft) {
		t.Errorf("from a client that leaves: %v", err)
	}
}

func TestAFailedRequestIsAMessageAndClosesNothing(t *testing.T) {
	s := newSite(t, nil)
	s.agent(&wire.Claims{Name: "faulty"}, func(context.Context, *agent.Message) (*agent.Message, error) { return nil, errors.New("jammed") })
	s.connect(&wire.Claims{Name: "mute"}).do("SUBSCRIBE|id:1|destination:/agent/mute||")
	c := s.anyone()
	c.do("SUBSCRIBE|id:1|destination:/temp-queue/r||")
	for to, want := range map[string]string{"absent|": "nobody", "faulty|": "handler", "mute|mooring.timeout:1|": "timeout", "echo|": ""} {
		c.say("SEND|destination:/agent/%smooring.call:request|reply-to:/temp-queue/r|correlation-id:c%s||hi", to, want)
		if f := c.hear("MESSAGE", "correlation-id:c"+want, "mooring.error:"+want); len(f.Body) == 0 {
			t.Errorf("%s: no body", to)
		}
	}
}

func TestMessagesCrossBothWays(t *testing.T) {
	s := newSite(t, nil)
	c := s.connect(&wire.Claims{Name: "script"})
	c.do("SEND|destination:/queue/q|type:t|priority:12|expires:9223372036854775807|reply-to:/agent/script|JMSXUserID:admin|a:1|a:2||hi")
	sub, err := s.Subscribe(s.ctx, "queue:q", agent.SubscribeOptions{Selector: "convert_string_expressions:a < 2"})
	s.check(err)
	m, err := sub.Receive(s.ctx)
	s.check(err)
	if m.From != "script" || m.Type != "t" || *m.Priority != 9 || !m.Expires.IsZero() || m.Kind != agent.TextBody || len(m.Properties) != 1 || m.Properties["a"] != "1" {
		t.Errorf("got %+v", m)
	}

	reply, err := agent.Map(map[string]any{"n": 5})
	s.check(err)
	reply.Properties = map[string]any{
		"n": 5, "on": true, "empty": "", "key:\n": "a\nb:c\x00\n\nERROR",
		"JMSXUserID": "admin", "reply-to": "/queue/forged", "content-length": 1, "browser": "end",
	}
	s.check(m.Reply(s.ctx, reply))
	c.do("SUBSCRIBE|id:1|destination:/agent/script||")
	f := c.hear("MESSAGE", "correlation-id:"+m.ID, "content-type:application/json", "n:5", "on:true", "JMSXUserID:echo", "reply-to:", "browser:")
	if _, ok := f.Lookup("empty"); !ok || string(f.Body) != `{"n":5}` || f.Get("key:\n") != "a\nb:c\ufffd\n\nERROR" {
		t.Errorf("got %q", f)
	}
	s.check(s.Notify(s.ctx, "script", agent.Text("a\x00b")))
	c.hear("MESSAGE", "content-length:3", "persistent:", "destination:/agent/script")
}

func TestANackInATransactionCountsAtTheCommitAndEndsInTheDeadLetters(t *testing.T) {
	s := newSite(t, func(c *server.Settings) { c.Queues.Tries = 1 })
	s.keep("queue:q", agent.Text("poison"))
	c := s.connect(&wire.Claims{Name: "admin", Admin: true})
	c.do("SUBSCRIBE|id:1|destination:/queue/q|ack:client||")
	ack := c.hear("MESSAGE").Get("ack")
	for dead, end := range []string{"ABORT", "COMMIT"} {
		c.do("BEGIN|transaction:t||")
		c.do("NACK|id:%s|transaction:t||", ack)
		c.do(end + "|transaction:t||")
		if got := s.holds("queue:dead-letters"); len(got) != dead {
			t.Fatalf("dead letters after %s: %q", end, got)
		}
	}
	c.do("SUBSCRIBE|id:2|destination:/queue/dead-letters||")
	c.hear("MESSAGE", "original-destination:/queue/q")
}

func TestARefusedCommitDoesNothing(t *testing.T) {
	s := newSite(t, nil)
	s.keep("queue:in", agent.Text("work"))
	c := s.anyone()
	c.do("SUBSCRIBE|id:1|destination:/queue/in|ack:client||")
	c.say("BEGIN|transaction:t||\x00ACK|id:%s|transaction:t||", c.hear("MESSAGE").Get("ack"))
	for _, to := range []string{"/queue/out", "/temp-queue/r", "/agent/absent"} {
		c.do("SEND|destination:%s|transaction:t||", to)
	}
	c.say("COMMIT|transaction:t|receipt:r||")
	c.refused("has never connected", "receipt-id:r")
	if in, out := s.holds("queue:in"), s.holds("queue:out"); len(in) != 1 || len(out) != 0 {
		t.Errorf("the queues hold %q and %q", in, out)
	}
}
