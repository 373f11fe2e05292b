package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

// A groupModel follows a queue with ordered groups from outside. It cannot say which consumer gets a
// message, so it checks that each delivery is allowed, and that no message which could be delivered is left waiting.
type groupModel struct {
	*fixture
	messages  []*groupedMessage // in order of arrival
	consumers map[uint64]*modelConsumer
	webhook   bool // The queue leases one message of a group at a time.
}

type groupedMessage struct {
	modelled
	group string
}

type modelConsumer struct {
	color     string
	exclusive bool
	credit    int
}

const groupedQueue = "queue:q"

func TestGroupsAndExclusiveConsumersBehaveLikeTheReference(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				settings := DefaultSettings()
				settings.Tries, settings.Redelivery = 1000, []time.Duration{2 * time.Second}
				webhook := seed >= 150
				if webhook {
					settings.Declare = []Declared{{Name: groupedQueue, Webhook: "http://127.0.0.1/"}}
				}
				g := &groupModel{fixture: newFixture(t, settings), consumers: make(map[uint64]*modelConsumer), webhook: webhook}
				random := rand.New(rand.NewPCG(seed, 1))
				for range 500 {
					g.step(random, seed%3 == 0)
					g.checkDeliveries()
					g.checkNothingWaitsInVain()
				}
			})
		})
	}
}

func (g *groupModel) step(random *rand.Rand, withExclusives bool) {
	id := 1 + random.Uint64N(4)
	c := g.consumers[id]
	switch action := random.IntN(100); {
	case action < 25:
		m, content := invent(random)
		content.Group = []string{"", "a", "b", "c", "d"}[random.IntN(5)]
		m.id = g.send(groupedQueue, content)
		g.messages = append(g.messages, &groupedMessage{modelled: *m, group: content.Group})
	case action < 50 && c == nil:
		c = &modelConsumer{color: []string{"", "", "", "red"}[random.IntN(4)], exclusive: withExclusives && random.IntN(2) == 0}
		g.consumers[id] = c
		g.subscribe(id)
	case action < 50:
		more := 1 + random.IntN(4)
		c.credit += more
		g.Credit(self, id, uint64(more), func() {})
	case action < 88:
		held := slices.DeleteFunc(slices.Clone(g.messages), func(m *groupedMessage) bool { return m.holder == 0 })
		if len(held) > 0 {
			g.settle(held[random.IntN(len(held))], wire.Outcome(max(random.IntN(8)-3, 1)))
		}
	case action < 92:
		for _, m := range g.messages {
			if m.holder == id {
				m.holder = 0
			}
		}
		delete(g.consumers, id)
		g.Cancel(self, &wire.Cancel{Subscription: id, After: g.highest}, func() {})
	case action < 98:
		g.sleep(time.Second)
	default:
		g.stop()
		g.open()
		// All consumers must be back before any gets credit, or the Engine cannot know of an exclusive one that held nothing.
		for _, i := range random.Perm(4) {
			if id := uint64(i + 1); g.consumers[id] != nil {
				g.consumers[id].credit = 0
				g.subscribe(id)
			}
		}
	}
	synctest.Wait()
	g.messages = slices.DeleteFunc(g.messages, func(m *groupedMessage) bool {
		deliveredNow := slices.ContainsFunc(g.delivered, func(e *wire.Envelope) bool { return e.MessageId == m.id })
		return m.holder == 0 && m.expired() && !deliveredNow
	})
}

func (g *groupModel) subscribe(id uint64) {
	c := g.consumers[id]
	var filter *selector.Selector
	if c.color != "" {
		filter, _ = selector.Compile("color = '" + c.color + "'")
	}
	g.Subscribe(self, &wire.Subscribe{Id: id, To: groupedQueue, Exclusive: c.exclusive, After: g.highest}, filter, func(*wire.Answer) {})
}

func (g *groupModel) settle(m *groupedMessage, outcome wire.Outcome) {
	g.Settle(self, &wire.Settle{Subscription: m.holder, Outcome: outcome, Tags: []uint64{m.tag}}, func() {})
	if outcome == wire.Outcome_OUTCOME_ACK {
		g.messages = without(g.messages, m)
		return
	}
	if outcome == wire.Outcome_OUTCOME_REJECT {
		m.due = time.Now().Add(g.settings.Redelivery[0])
	}
	for _, later := range g.messages[slices.Index(g.messages, m):] {
		if later == m || m.group != "" && later.group == m.group {
			later.holder = 0
		}
	}
}

// mayGet reports whether the rules allow a delivery, whatever the consumer's credit.
func (g *groupModel) mayGet(id uint64, m *groupedMessage) bool {
	c := g.consumers[id]
	anyExclusive := false
	for _, other := range g.consumers {
		anyExclusive = anyExclusive || other.exclusive
	}
	if m.holder != 0 || m.due.After(time.Now()) || c.color != "" && c.color != m.color || anyExclusive && !c.exclusive {
		return false
	}
	for i, other := range g.messages {
		earlierInGroup := m.group != "" && other.group == m.group && i < slices.Index(g.messages, m)
		if earlierInGroup && (g.webhook || other.holder != id) || anyExclusive && other.holder != 0 && other.holder != id {
			return false
		}
	}
	return true
}

func (g *groupModel) checkDeliveries() {
	for _, e := range g.delivered {
		i := slices.IndexFunc(g.messages, func(m *groupedMessage) bool { return m.id == e.MessageId })
		if i < 0 || !g.mayGet(e.Subscription, g.messages[i]) || g.consumers[e.Subscription].credit == 0 {
			g.Fatalf("consumer %d must not get %s now", e.Subscription, e.MessageId)
		}
		m := g.messages[i]
		var previous uint64
		for _, earlier := range g.messages[:i] {
			if m.group != "" && earlier.group == m.group {
				previous = earlier.tag
			}
		}
		if e.Previous != previous {
			g.Fatalf("%s is said to follow tag %d, want %d", m.id, e.Previous, previous)
		}
		m.holder, m.tag = e.Subscription, e.Id
		g.consumers[e.Subscription].credit--
	}
	g.delivered = nil
}

// checkNothingWaitsInVain fails if every consumer that might be the one to get a message has credit.
func (g *groupModel) checkNothingWaitsInVain() {
	groups := make(map[string]bool)
	for _, m := range g.messages {
		if m.group != "" {
			groups[m.group] = true
		}
		allowed, withCredit := 0, 0
		for id, c := range g.consumers {
			// The active exclusive consumer may be one whose selector leaves the message out.
			if g.mayGet(id, m) || c.exclusive {
				allowed++
			}
			if g.mayGet(id, m) && c.credit > 0 {
				withCredit++
			}
		}
		if allowed > 0 && withCredit == allowed {
			g.Fatalf("%s of group %q waits, although %d consumers could have it", m.id, m.group, allowed)
		}
	}
	if q := g.queues[groupedQueue]; q != nil && len(q.groups) != len(groups) {
		g.Fatalf("the queue remembers %d groups, and has messages of %d", len(q.groups), len(groups))
	}
}

// The figures are those of docs/limits.md.
func TestGroupsAndRetainedValuesTakeNoMoreMemoryThanIsDocumented(t *testing.T) {
	const count = 20_000
	for what, c := range map[string]struct {
		send func(fx *fixture, n int)
		most int
	}{
		"a message in a group":       {func(fx *fixture, _ int) { fx.send("queue:q", &wire.Content{Group: "g"}) }, 200},
		"a message in its own group": {func(fx *fixture, n int) { fx.send("queue:q", &wire.Content{Group: fmt.Sprint(n)}) }, 320},
		"a group that has gone":      {consumeOneGroup, 1},
		"a retained value":           {retainOne, 120},
	} {
		t.Run(what, func(t *testing.T) {
			withFixture(t, func(fx *fixture) {
				c.send(fx, -1)
				before := liveHeap()
				for n := range count {
					c.send(fx, n)
				}
				fx.submit(func() { fx.store.data = make(map[string][]byte) }) // which stands for the disk
				synctest.Wait()
				if each := (liveHeap() - before) / count; each > c.most {
					fx.Errorf("%d bytes each, want at most %d", each, c.most)
				}
			})
		})
	}
}

func consumeOneGroup(fx *fixture, n int) {
	fx.send("queue:q", &wire.Content{Group: fmt.Sprint(n)})
	tag := fx.grant("queue:q", 1, "", 1)[0].Id
	fx.Settle(self, &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_ACK, Tags: []uint64{tag}}, func() {})
}

func retainOne(fx *fixture, n int) {
	fx.together(fmt.Sprintf("topic:doors/%d", n), &wire.Content{Retain: true, Body: make([]byte, 1000)})
}

func TestAWillAndAnUnusedSubscriptionKeepTheirTimesAcrossARestart(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		will, _ := NewMessage("door", "queue:wills", "id", []byte{9 << 3, 100}, time.Now()) // with a delay of 100 ms
		fx.Join(ClientOptions{Client: "door/~1", Sole: true, Will: will, Sink: func([]byte) {}})
		fx.Subscribe(self, &wire.Subscribe{Id: 1, To: "topic:t", Durable: "d", Expiry: uint64(time.Hour.Milliseconds())}, nil, func(*wire.Answer) {})
		fx.Cancel(self, &wire.Cancel{Subscription: 1}, func() {})
		fx.sleep(time.Hour - time.Minute)
		fx.stop()
		fx.open()
		expect := func(wills int, subscribed bool) {
			t.Helper()
			if got, exists := len(fx.browse("queue:wills")), fx.queues["durable:a:d"] != nil; got != wills || exists != subscribed {
				t.Fatalf("%d wills have been sent, and the subscription exists: %v", got, exists)
			}
		}
		fx.sleep(fx.settings.Grace - time.Second)
		expect(0, true)
		fx.sleep(2 * time.Second)
		expect(1, true)
		fx.sleep(time.Minute)
		expect(1, false)
		if n := fx.store.count(willPrefix); n != 0 {
			t.Errorf("%d wills are still stored", n)
		}
	})
}

func TestTombstonesAreBoundedInNumberAndAge(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.submit(func() { fx.Engine.settings.MaxRetained = 3 })
		for n := range 5 {
			retainOne(fx, n)
			fx.together(fmt.Sprintf("topic:doors/%d", n), &wire.Content{Retain: true})
		}
		fx.stop()
		fx.open()
		expect := func(want int) {
			t.Helper()
			if stored, loaded := fx.store.count(retainedPrefix), fx.retained.byTopic.Len(); stored != want || loaded != want {
				t.Fatalf("%d tombstones are stored and %d in memory, want %d", stored, loaded, want)
			}
		}
		fx.sleep(tombstoneLifetime - time.Second)
		expect(3)
		fx.sleep(2 * time.Second)
		expect(0)
	})
}

// consume subscribes, and returns what is delivered at once.
func (fx *fixture) consume(request *wire.Subscribe) []*wire.Envelope {
	request.After = fx.highest
	fx.Subscribe(self, request, nil, func(answer *wire.Answer) {
		if answer.Failure != nil {
			fx.Error(answer.Failure)
		}
	})
	return fx.takeDelivered()
}

func (fx *fixture) takeDelivered() []*wire.Envelope {
	synctest.Wait()
	delivered := fx.delivered
	fx.delivered = nil
	return delivered
}

func TestAnAbortedTransactionRecallsTheLaterMessagesOfAllItsGroups(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		for _, key := range []string{"a", "b", "a", "b"} {
			fx.send("queue:q", &wire.Content{Group: key})
		}
		held := fx.consume(&wire.Subscribe{Id: 1, To: "queue:q", Kept: 100})
		firstOfEach := &wire.Settle{Subscription: 1, Tags: []uint64{held[0].Id, held[1].Id}}
		fx.Prepare(&Batch{Client: self, ID: 99, Acks: []*wire.Settle{firstOfEach}}, func(int, *wire.Failure) {})
		fx.submit(func() { fx.applyVerdict(self, 99, storepb.Verdict_VERDICT_RECOVER) })
		if again := fx.takeDelivered(); len(again) != 4 {
			t.Errorf("%d of 4 are delivered again", len(again))
		}
	})
}

func TestAStandbyStillWaitsForTheExclusiveConsumerAfterARestart(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.consume(&wire.Subscribe{Id: 1, To: "queue:q", Kept: 1, Exclusive: true})
		fx.together("queue:q", new(wire.Content), new(wire.Content))
		fx.takeDelivered()
		fx.stop()
		fx.open()
		if got := fx.consume(&wire.Subscribe{Id: 2, To: "queue:q", Kept: 100}); len(got) > 0 {
			t.Errorf("the standby gets %d while the exclusive consumer holds the first", len(got))
		}
		fx.sleep(fx.settings.Grace + time.Second)
		if got := fx.takeDelivered(); len(got) != 2 {
			t.Errorf("the standby takes over %d of 2", len(got))
		}
	})
}

func TestAFullQueueSparesTheMessageOfAGroupThatIsBeingHandled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := DefaultSettings()
		settings.Declare = []Declared{{Name: "queue:q", MaxMessages: 3, DropOldest: true}}
		fx := newFixture(t, settings)
		fx.consume(&wire.Subscribe{Id: 1, To: "queue:q", Kept: 1})
		var ids []string
		for range 5 {
			ids = append(ids, fx.send("queue:q", &wire.Content{Group: "g"}))
		}
		if left, want := fx.browse("queue:q"), []string{ids[0], ids[3], ids[4]}; !slices.Equal(left, want) {
			t.Errorf("the queue holds %v, want %v", left, want)
		}
	})
}

func TestTheGroupsOfAConsumerThatGoesAreFreedOverSeveralTurns(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const groups = 3000
		var contents []*wire.Content
		for n := range groups {
			contents = append(contents, &wire.Content{Group: fmt.Sprint(n)})
		}
		fx.consume(&wire.Subscribe{Id: 1, To: "queue:q"})
		fx.together("queue:q", contents...)
		drain := func() (received int) {
			for n := 1; n > 0; received += n {
				n = len(fx.consume(&wire.Subscribe{Id: 2, To: "queue:q", Kept: wire.MaxPrefetch}))
			}
			return received
		}
		own := drain()
		fx.submit(func() {
			before := fx.turn.work
			fx.removeConsumer(fx.findConsumer(self, 1))
			if work := fx.turn.work - before; work > 10 {
				t.Errorf("the consumer's end takes %d units of one turn", work)
			}
		})
		if inherited := drain(); inherited < groups/3 || own+inherited != groups {
			t.Errorf("the other consumer gets %d, and then %d, of %d", own, inherited, groups)
		}
	})
}

func TestASubscriberThatWasConnectedHasTheGracePeriodAfterARestart(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		request := &wire.Subscribe{Id: 1, To: "topic:t", Durable: "d", Expiry: 1000, Kept: 100}
		fx.consume(request)
		fx.stop()
		fx.open()
		fx.send("topic:t", new(wire.Content))
		fx.sleep(fx.settings.Grace - time.Second)
		if got := fx.consume(request); len(got) != 1 {
			t.Errorf("it gets %d messages", len(got))
		}
	})
}

func TestADeadLetterQueueThatItsOwnDeclarationCoversPassesOnWhatFailsThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := DefaultSettings()
		settings.Declare = []Declared{{Name: "queue:team*", DeadLetters: "queue:team-dead"}}
		fx := newFixture(t, settings)
		fx.send("queue:team-dead", new(wire.Content))
		held := fx.consume(&wire.Subscribe{Id: 1, To: "queue:team-dead", Kept: 1})
		fx.Settle(self, &wire.Settle{Subscription: 1, Tags: []uint64{held[0].Id}, Outcome: wire.Outcome_OUTCOME_DEAD_LETTER}, func() {})
		if own, last := fx.browse("queue:team-dead"), fx.browse("queue:dead-letters"); len(own) != 0 || len(last) != 1 {
			t.Errorf("its queue holds %v, and queue:dead-letters %v", own, last)
		}
	})
}
