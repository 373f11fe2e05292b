package messaging

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestATeamReadsItsOwnDeadLettersWithTheirCauses(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, declaring(queue.Declared{Name: "queue:billing/*", Tries: 2, DeadLetters: "queue:billing-dead", DeadLetterExpired: true}))
		admin := d.ConnectAs(testbed.Admin("admin"), nil)
		team := d.ConnectAs(&wire.Claims{Name: "team", Receive: []string{"queue:billing*"}}, nil)
		began := time.Now().Truncate(time.Millisecond)
		failing := d.Subscribe(team, "queue:billing/rejected", agent.SubscribeOptions{Handler: func(context.Context, *agent.Message) (*agent.Message, error) {
			return nil, errors.New("no such account " + strings.Repeat("é", 1000))
		}})
		d.SendText(team, "queue:billing/rejected", "rejected")
		d.Send(team, "queue:billing/expired", &agent.Message{Body: []byte("expired"), TTL: time.Millisecond})
		d.SendText(team, "queue:billing/hopeless", "rejected")
		d.Expect(d.Subscribe(team, "queue:billing/hopeless", agent.SubscribeOptions{Ack: agent.ClientAck}), "rejected").GiveUp("unreadable")
		d.SendText(team, "queue:billing/abandoned", "abandoned")
		for range 2 {
			sub := d.Subscribe(team, "queue:billing/abandoned", agent.SubscribeOptions{Ack: agent.ClientAck})
			d.Receive(sub)
			d.Check(sub.Close(d.Ctx))
		}
		rig.Eventually(t, "all four are dead", func() bool { return len(d.Bodies(team, "queue:billing-dead", "")) == 4 })
		d.Check(failing.Close(d.Ctx))

		want := map[string]string{
			"queue:billing/rejected": "2 no such account", "queue:billing/expired": "0 ", "queue:billing/hopeless": "1 unreadable", "queue:billing/abandoned": "2 ",
		}
		for _, m := range d.Browse(team, "queue:billing-dead", "") {
			dead := m.DeadLetter
			said := fmt.Sprint(dead.Deliveries, " ", dead.Reason)
			if dead.Cause != m.Text() || !strings.HasPrefix(said, want[m.Origin]) || len(dead.Reason) > wire.MaxReason || dead.Time.Before(began) {
				t.Errorf("from %s comes %+v", m.Origin, dead)
			}
		}
		d.ExpectStored(admin, "queue:dead-letters")

		if n, err := admin.Replay(d.Ctx, "queue:billing/rejected", ""); n != 1 || err != nil {
			t.Errorf("a replay moves %d: %v", n, err)
		}
		if back := d.Browse(team, "queue:billing/rejected", ""); len(back) != 1 || back[0].DeadLetter != nil || back[0].Origin != "" {
			t.Errorf("the replayed message is %+v", back)
		}
		if n, err := admin.ReplayFrom(d.Ctx, "queue:billing-dead", "queue:billing/abandoned", ""); n != 1 || err != nil {
			t.Errorf("a replay from the queue moves %d: %v", n, err)
		}
	})
}

func TestADeadLetterWhoseSubscriptionIsGoneStaysAmongTheDeadLetters(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		admin := d.ConnectAs(testbed.Admin("admin"), nil)
		var want []string
		for i, topic := range append(cameras(8), "topic:pattern/1", "topic:pattern/2") {
			durable, source := fmt.Sprint("d", i), topic
			if i >= 8 {
				source += "*"
			}
			sub := d.Subscribe(admin, source, agent.SubscribeOptions{Durable: durable, Ack: agent.ClientAck})
			d.SendText(admin, topic, topic)
			d.Receive(sub).GiveUp("")
			d.Check(sub.Close(d.Ctx))
			if i < 8 {
				want = append(want, topic)
				d.Check(admin.Unsubscribe(d.Ctx, durable))
			}
		}
		rig.Must(admin.Replay(d.Ctx, "", ""))
		if got := slices.Sorted(slices.Values(d.Bodies(admin, "queue:dead-letters", ""))); !slices.Equal(got, want) {
			t.Errorf("the dead letters are %q, want %q", got, want)
		}
		d.ExpectStored(admin, "durable:admin:d8", "topic:pattern/1")
		d.ExpectStored(admin, "durable:admin:d9", "topic:pattern/2")
	})
}

func TestADelayedMessageCanBeSeenAndCalledOff(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		admin, dispatcher, stranger := d.ConnectAs(testbed.Admin("admin"), nil), d.Connect("dispatcher", nil), d.Connect("stranger", nil)
		later := func(body string) *agent.Message { return &agent.Message{Body: []byte(body), Delay: time.Hour} }
		delayed := func(dest string) (bodies []string) {
			for m, err := range admin.BrowseDelayed(d.Ctx, dest, "") {
				d.Check(err)
				bodies = append(bodies, m.Text())
			}
			return bodies
		}
		cut, due := d.Send(dispatcher, "queue:car", later("cut")), d.Send(dispatcher, "queue:car", agent.Text("locate"))
		if got := delayed("queue:car"); !slices.Equal(got, []string{"cut"}) || d.Queue(admin, "queue:car").Delayed != 1 {
			t.Errorf("the delayed messages are %q", got)
		}
		d.ExpectError(stranger.Remove(d.Ctx, "queue:car", cut), agent.ErrNobody)
		d.Check(dispatcher.Remove(d.Ctx, "queue:car", cut))
		d.ExpectError(dispatcher.Remove(d.Ctx, "queue:car", cut), agent.ErrNobody)
		d.Expect(d.Subscribe(stranger, "queue:car", agent.SubscribeOptions{Ack: agent.ClientAck}), "locate")
		d.ExpectError(admin.Remove(d.Ctx, "queue:car", due), agent.ErrBusy)

		sources := []string{"topic:cars", "topic:c*", "topic:ca*", "topic:car*"}
		for i, source := range sources {
			d.Subscribe(admin, source, agent.SubscribeOptions{Durable: fmt.Sprint(i)})
		}
		cut = d.Send(dispatcher, "topic:cars", later("cut"))
		d.Send(dispatcher, "topic:cars", later("wash"))
		d.Check(dispatcher.Remove(d.Ctx, "topic:cars", cut))
		for _, dest := range []string{"topic:cars", "durable:admin:0", "durable:admin:1", "durable:admin:2", "durable:admin:3"} {
			if got := delayed(dest); !slices.Equal(got, []string{"wash"}) {
				t.Errorf("%s will deliver %q", dest, got)
			}
		}
	})
}

func TestExactTypesAndTheSendersOwnHeadersSurviveForwarding(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		a := d.Connect("alice", nil)
		exact := map[string]any{"b": int8(-1), "s": int16(300), "i": int32(7), "l": int64(7), "f": float32(0.1), "d": 0.1, "c": agent.Char('é'), "n": nil}
		wide := map[string]any{"b": int64(-1), "s": int64(300), "i": int64(7), "l": int64(7), "f": float64(float32(0.1)), "d": 0.1, "c": "é", "n": nil}
		sent := rig.Must(agent.Map(exact))
		sent.Properties = exact
		sent.SenderID, sent.SenderTime, sent.Group = "ID:host-1", time.UnixMilli(1234), "car-1"
		d.Send(a, "queue:first", sent)
		d.Send(a, "queue:second", d.Receive(d.Subscribe(a, "queue:first", agent.SubscribeOptions{})))

		const selector = "i = 7 AND c = 'é' AND n IS NULL AND JMSMessageID = 'ID:host-1' AND JMSTimestamp = 1234 AND JMSXUserID = 'alice' AND JMSXGroupID = 'car-1'"
		m := d.Receive(d.Subscribe(a, "queue:second", agent.SubscribeOptions{Selector: selector}))
		for _, pair := range [][2]map[string]any{{m.Properties, wide}, {m.ExactProperties(), exact}, {rig.Must(m.Map()), wide}, {rig.Must(m.ExactMap()), exact}} {
			if !reflect.DeepEqual(pair[0], pair[1]) {
				t.Errorf("got %#v, want %#v", pair[0], pair[1])
			}
		}
		if m.SenderID != sent.SenderID || !m.SenderTime.Equal(sent.SenderTime) {
			t.Errorf("the sender's own headers are %q and %v", m.SenderID, m.SenderTime)
		}

		live := d.Subscribe(a, "topic:t", agent.SubscribeOptions{Selector: "JMSXUserID = 'alice' AND hop = 'a'"})
		repeated := []agent.UserProperty{{Name: "hop", Value: "a"}, {Name: "via", Value: ""}, {Name: "hop", Value: "b"}}
		d.Check(d.Connect("mallory", nil).Notify(d.Ctx, "topic:t", &agent.Message{Properties: map[string]any{"JMSXUserID": "alice", "hop": "a"}}))
		d.Check(a.Notify(d.Ctx, "topic:t", &agent.Message{UserProperties: repeated}))
		if m := d.Receive(live); !slices.Equal(m.UserProperties, repeated) || m.Properties["hop"] != "a" {
			t.Errorf("it got %+v", m)
		}
	})
}
