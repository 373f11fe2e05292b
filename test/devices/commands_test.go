package devices

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

const outcomes = "queue:outcomes"

func text(body string) *agent.Message {
	return &agent.Message{Type: "text", Body: []byte(body), ReplyTo: outcomes}
}

func (s *site) wantOutcome(m *agent.Message, id, outcome string) {
	s.Helper()
	if m.From != van || m.Type != "outcome" || m.CorrelationID != id || m.Properties["outcome"] != outcome {
		s.Errorf("got %s from %s for %s: %v, %s; want %s for %s", m.Type, m.From, m.CorrelationID, m.Properties, m.Body, outcome, id)
	}
}

func TestRequestIsRepeatedUntilAnswered(t *testing.T) {
	s := newSite(t, func(c *server.Settings) { c.Devices[0].Timeout, c.Devices[0].Tries = 100*time.Millisecond, 8 })
	tracker := s.online("jt808", phone)
	wait := s.ask(van, "locate", "")
	f, first := tracker.read()
	if _, second := tracker.read(); !bytes.Equal(first, second) {
		t.Errorf("sent %x and then %x", first, second)
	}
	answer, _, _ := tracker.terminal.Take(f, somewhere)
	tracker.write(answer)
	if reply, err := wait(); err != nil || reply.Properties["lat"] != -35.0 || reply.From != van {
		t.Errorf("reply %+v, %v", reply, err)
	}
}

func TestRequestsEndDistinctly(t *testing.T) {
	s := newSite(t, func(c *server.Settings) { c.Devices[0].Timeout, c.Devices[0].Tries = time.Millisecond, 1 })
	fails := func(wait func() (*agent.Message, error), kind error, text string) {
		t.Helper()
		if _, err := wait(); !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %v with %q", err, kind, text)
		}
	}
	fails(s.ask(van, "locate", ""), agent.ErrNobody, "")
	s.online("jt808", phone)
	fails(s.ask(van, "fly", ""), agent.ErrHandler, "use locate, parameters")
	fails(s.ask(van, "locate", ""), agent.ErrHandler, "did not answer")

	tracker := s.online("gt06", imei)
	wait := s.ask("gt06/"+imei, "command", "Relay,1#")
	if sent := tracker.obey(); !strings.HasSuffix(sent, "Relay,1#") {
		t.Errorf("sent %q", sent)
	}
	if reply, err := wait(); err != nil || reply.Text() != "OK" {
		t.Errorf("reply %+v, %v", reply, err)
	}
	wait = s.ask("gt06/"+imei, "locate", "")
	tracker.read()
	tracker.conn.Close()
	fails(wait, agent.ErrLeft, "")
}

func TestNotificationsKeepComing(t *testing.T) {
	s := newSite(t, nil)
	tracker := s.online("jt808", phone)
	for range 50 { // more than the first credit
		s.check(s.Notify(s.ctx, van, text(strings.Repeat("a", 1000))))
		tracker.obey()
	}
}

func TestMailWaitsForTheDeviceAndHasAnOutcome(t *testing.T) {
	s := newSite(t, nil)
	s.online("jt808", phone).conn.Close()
	s.awaitOffline(van)
	brief, lost := text("too late"), text("nobody hears")
	brief.TTL, lost.ReplyTo = time.Millisecond, "queue:gone/~0000000000000001/1"
	expired, first, _, bad, last := s.send(van, brief), s.send(van, text("first")), s.send(van, lost), s.send(van, text("")), s.send(van, text("last"))
	for m, err := range s.Browse(s.ctx, van, "JMSMessageID = '"+first+"'") {
		s.check(err)
		if m.Expires.Sub(m.Time) != 10*time.Minute {
			t.Errorf("mail lives for %v", m.Expires.Sub(m.Time))
		}
	}
	s.restart()
	next := s.follow(outcomes, agent.SubscribeOptions{})
	s.wantOutcome(next(), expired, "expired")

	cut := s.online("jt808", phone)
	cut.read()
	cut.conn.Close() // with the first unanswered
	tracker := s.online("jt808", phone)
	for _, want := range []string{"first", "nobody hears", "last"} {
		if got := tracker.obey(); got[1:] != want {
			t.Errorf("the device got %q, want %q", got, want)
		}
	}
	s.wantOutcome(next(), first, "answered")
	s.wantOutcome(next(), bad, "failed")
	s.wantOutcome(next(), last, "answered")

	unanswered := text("online, but deaf")
	unanswered.TTL, unanswered.CorrelationID = 300*time.Millisecond, "mine"
	s.send(van, unanswered)
	s.wantOutcome(next(), "mine", "expired")
}

func TestMailThatOutlastsItsTriesFails(t *testing.T) {
	s := newSite(t, func(c *server.Settings) { c.Queues.Tries = 1 })
	next, tracker := s.follow(outcomes, agent.SubscribeOptions{}), s.online("jt808", phone)
	id := s.send(van, text("reboot"))
	tracker.read()
	s.online("jt808", phone)
	s.wantOutcome(next(), id, "failed")
}

func TestReplyToGivesNoReachThatTheSenderLacks(t *testing.T) {
	s := newSite(t, nil)
	s.online("jt808", phone)
	a := s.connect(&wire.Claims{Name: "dispatch", Send: []string{"jt808/*"}, Receive: []string{outcomes, name.Positions}})
	for replyTo, want := range map[string]error{"dispatch": nil, outcomes: nil, name.Positions: agent.ErrForbidden, "queue:billing": agent.ErrForbidden} {
		receipt, err := a.Send(s.ctx, van, &agent.Message{Type: "status", ReplyTo: replyTo})
		s.check(err)
		if !errors.Is(receipt.Wait(s.ctx), want) {
			t.Errorf("reply-to %s: %v, want %v", replyTo, receipt.Wait(s.ctx), want)
		}
	}
	for _, service := range []string{"mooring/kv", "mooring/devices"} {
		if _, err := a.Request(s.ctx, service, nil); !errors.Is(err, agent.ErrForbidden) {
			t.Errorf("asking %s without a grant: %v", service, err)
		}
	}
}
