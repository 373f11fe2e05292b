package devices

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

const outcomes = "queue:outcomes"

func text(body string) *agent.Message {
	return &agent.Message{Type: "text", Body: []byte(body), ReplyTo: outcomes}
}

func wantOutcome(d *testbed.Deployment, m *agent.Message, id, outcome string) {
	d.Helper()
	if m.From != van || m.Type != "outcome" || m.CorrelationID != id || m.Properties["outcome"] != outcome {
		d.Errorf("got %s from %s for %s: %v, %s; want %s for %s", m.Type, m.From, m.CorrelationID, m.Properties, m.Body, outcome, id)
	}
}

func TestRequestIsRepeatedUntilAnswered(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Devices[0].Timeout, c.Devices[0].Tries = 100*time.Millisecond, 8 })
	tracker := logIn(d, "jt808", phone)
	wait := ask(d, van, "locate", "")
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
	d := start(t, func(c *server.Settings) { c.Devices[0].Timeout, c.Devices[0].Tries = time.Millisecond, 1 })
	fails := func(wait func() (*agent.Message, error), kind error, text string) {
		t.Helper()
		if _, err := wait(); !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %v with %q", err, kind, text)
		}
	}
	fails(ask(d, van, "locate", ""), agent.ErrNobody, "")
	logIn(d, "jt808", phone)
	fails(ask(d, van, "fly", ""), agent.ErrHandler, "use command, engine-resume")
	fails(ask(d, van, "locate", ""), agent.ErrHandler, "did not answer")

	tracker := logIn(d, "gt06", imei)
	wait := ask(d, "gt06/"+imei, "command", "Relay,1#")
	if sent := tracker.obey(); !strings.HasSuffix(sent, "Relay,1#") {
		t.Errorf("sent %q", sent)
	}
	if reply, err := wait(); err != nil || reply.Text() != "OK" {
		t.Errorf("reply %+v, %v", reply, err)
	}
	wait = ask(d, "gt06/"+imei, "locate", "")
	tracker.read()
	tracker.conn.Close()
	fails(wait, agent.ErrLeft, "")
}

func TestNotificationsKeepComing(t *testing.T) {
	d := start(t, nil)
	tracker := logIn(d, "jt808", phone)
	for range 50 { // more than the first credit
		d.Check(d.Admin.Notify(d.Ctx, van, text(strings.Repeat("a", 1000))))
		tracker.obey()
	}
}

func TestMailWaitsForTheDeviceAndHasAnOutcome(t *testing.T) {
	d := start(t, nil)
	logIn(d, "jt808", phone).conn.Close()
	d.AwaitWho(van, "is offline", func(who *wire.Terminal) bool { return !who.Online })
	brief, lost := text("too late"), text("nobody hears")
	brief.TTL, lost.ReplyTo = time.Millisecond, "queue:gone/~0000000000000001/1"
	expired, first, _, bad, last := d.Send(d.Admin, van, brief), d.Send(d.Admin, van, text("first")), d.Send(d.Admin, van, lost), d.Send(d.Admin, van, text("")), d.Send(d.Admin, van, text("last"))
	for m, err := range d.Admin.Browse(d.Ctx, van, "JMSMessageID = '"+first+"'") {
		d.Check(err)
		if m.Expires.Sub(m.Time) != 10*time.Minute {
			t.Errorf("mail lives for %v", m.Expires.Sub(m.Time))
		}
	}
	d.Restart()
	next := follow(d, outcomes, agent.SubscribeOptions{})
	wantOutcome(d, next(), expired, "expired")

	cut := logIn(d, "jt808", phone)
	cut.read()
	cut.conn.Close() // with the first unanswered
	tracker := logIn(d, "jt808", phone)
	for _, want := range []string{"first", "nobody hears", "last"} {
		if got := tracker.obey(); got[1:] != want {
			t.Errorf("the device got %q, want %q", got, want)
		}
	}
	wantOutcome(d, next(), first, "answered")
	wantOutcome(d, next(), bad, "failed")
	wantOutcome(d, next(), last, "answered")

	unanswered := text("online, but deaf")
	unanswered.TTL, unanswered.CorrelationID = 300*time.Millisecond, "mine"
	d.Send(d.Admin, van, unanswered)
	wantOutcome(d, next(), "mine", "expired")
}

func TestMailThatOutlastsItsTriesFails(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Queues.Tries = 1 })
	next, tracker := follow(d, outcomes, agent.SubscribeOptions{}), logIn(d, "jt808", phone)
	id := d.Send(d.Admin, van, text("reboot"))
	tracker.read()
	logIn(d, "jt808", phone)
	wantOutcome(d, next(), id, "failed")
}

func TestReplyToGivesNoReachThatTheSenderLacks(t *testing.T) {
	d := start(t, nil)
	logIn(d, "jt808", phone)
	a := d.ConnectAs(&wire.Claims{Name: "dispatch", Send: []string{"jt808/*"}, Receive: []string{outcomes, name.Positions}}, nil)
	for replyTo, want := range map[string]error{"dispatch": nil, outcomes: nil, name.Positions: agent.ErrForbidden, "queue:billing": agent.ErrForbidden} {
		receipt, err := a.Send(d.Ctx, van, &agent.Message{Type: "status", ReplyTo: replyTo})
		d.Check(err)
		if !errors.Is(receipt.Wait(d.Ctx), want) {
			t.Errorf("reply-to %s: %v, want %v", replyTo, receipt.Wait(d.Ctx), want)
		}
	}
	for _, service := range []string{"mooring/kv", "mooring/devices"} {
		if _, err := a.Request(d.Ctx, service, nil); !errors.Is(err, agent.ErrForbidden) {
			t.Errorf("asking %s without a grant: %v", service, err)
		}
	}
}
