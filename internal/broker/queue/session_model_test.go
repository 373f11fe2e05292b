package queue

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// modelLimit is how many messages a session holds in the model. It is low, so that sessions often become full.
const modelLimit = 6

// A sessionModel is the sessions as docs/mqtt.md describes them. It takes each random step together with an Engine.
//
// Private and shared subscriptions have different topics. Otherwise one message could fill
// two queues of a session, and the outcome would depend on which of them came first.
type sessionModel struct {
	*fixture
	random  *rand.Rand
	clients []*modelClient
	backlog map[string][]*modelCopy // by queue, in the order of arrival
}

type modelClient struct {
	*device
	online bool
	held   []*wire.Envelope // the deliveries on this connection that it has yet to acknowledge

	// These are its session.
	stored   bool
	subs     []*storepb.SessionSubscription
	received map[uint32]bool
	endsAt   time.Time // while it is not online
	cutAt    time.Time // when its connection ended, if no gateway has reported that
}

// A modelCopy is one message in one queue.
type modelCopy struct {
	id       string
	holder   *modelClient // the last that it has been delivered to, or nil
	packetID uint32
	stage    wire.Stage
}

func TestSessionsBehaveLikeTheModel(t *testing.T) {
	limits := func(s *Settings) {
		s.Sessions.MaxMessages = modelLimit
		s.Tries = 1000 // The model has no tries.
	}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withSessions(t, limits, func(fx *fixture) {
				m := &sessionModel{fixture: fx, random: rand.New(rand.NewPCG(seed, 0)), backlog: make(map[string][]*modelCopy)}
				for _, instance := range []string{"fleet/~1", "fleet/~2", "fleet/~3", "other/~1"} {
					m.clients = append(m.clients, &modelClient{device: fx.newDevice(instance)})
				}
				for range 400 {
					m.step()
					m.compare()
					m.checkSessionInvariants()
				}
				fx.restart()
				fx.sleep(time.Hour)
				_, _ = fx.ask(fx.Purge, name.DeadLetters)
				fx.expectNothingLeft()
			})
		})
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (m *sessionModel) step() {
	c := pick(m.random, m.clients...)
	switch action := m.random.IntN(100); {
	case action < 3:
		m.crash()
	case action < 10:
		m.pass(seconds(m.random, 20))
	case action < 35:
		to, content := m.invent()
		m.copyToQueues(to, m.send(to, content))
	case !c.online && action < 38 && c.stored:
		_, _ = m.ask(m.Delete, c.ownQueue())
		m.end(c)
	case !c.online:
		m.connect(c)
	case action < 40:
		m.disconnect(c)
	case action < 42:
		c.loseGateway()
		m.cut(c)
	case action < 56:
		m.subscribe(c)
	case action < 59:
		m.unsubscribe(c)
	case action < 68:
		m.publishOrRelease(c)
	default:
		m.answer(c)
	}
}

// invent returns a message. Some are large enough for their copies to share a body.
func (m *sessionModel) invent() (to string, content *wire.Content) {
	content = withQoS(pick(m.random, 1, 2))
	content.Body = make([]byte, pick(m.random, 1, 1, 1, minSharedSaving))
	return pick(m.random, "topic:own/1", "topic:own/2", "topic:jobs"), content
}

func (m *sessionModel) connect(c *modelClient) {
	resume := m.random.IntN(6) > 0
	if !resume || c.expiry == 0 {
		m.end(c)
	}
	c.expiry = pick(m.random, 0, 5*time.Second, time.Minute, time.Hour, time.Hour)
	answer := c.connect(resume)
	slices.Sort(answer.Received)
	if answer.Resumed != c.stored || !slices.Equal(answer.Received, slices.Sorted(maps.Keys(c.received))) || len(answer.Subscriptions) != len(c.subs) {
		m.Fatalf("%s gets %v, and the model has %+v", c.name, answer, c)
	}
	c.online = true
	c.cutAt = time.Time{}
	c.stored = c.stored || c.expiry != 0
}

func (m *sessionModel) disconnect(c *modelClient) {
	c.disconnect()
	c.online = false
	c.held = nil
	c.endsAt = time.Now().Add(c.expiry)
	if c.expiry == 0 {
		m.end(c)
	}
}

// cut notes that a connection has ended, and that no gateway has reported it.
func (m *sessionModel) cut(c *modelClient) {
	c.online = false
	c.held = nil
	c.cutAt = time.Now()
	c.endsAt = c.cutAt.Add(max(c.expiry, m.settings.Grace))
}

func (m *sessionModel) crash() {
	m.cached = m.random.IntN(2000)
	m.restart()
	graceEnds := time.Now().Add(m.settings.Grace)
	for _, c := range m.clients {
		switch {
		case c.online || time.Since(c.cutAt) < m.settings.Grace: // The store has it as connected.
			m.cut(c)
		case c.endsAt.Before(graceEnds):
			c.endsAt = graceEnds
		}
	}
}

func (m *sessionModel) pass(wait time.Duration) {
	m.sleep(wait)
	for _, c := range m.clients {
		if !c.online && !c.endsAt.After(time.Now()) {
			m.end(c)
		}
	}
}

func (m *sessionModel) subscribe(c *modelClient) {
	sub := private(pick(m.random, "topic:own/1", "topic:own/2", "topic:own/*"), m.random.Uint32N(3))
	if m.random.IntN(3) == 0 {
		sub = shared("topic:jobs", sub.Qos)
	}
	switch {
	case !c.stored:
		c.create(sub)
	case slices.ContainsFunc(c.subs, sameSubscription(sub)):
		c.change(subscribing(sub)) // It has its consumer already.
	default:
		c.subscribe(sub)
	}
	c.stored = true
	c.subs = append(slices.DeleteFunc(c.subs, sameSubscription(sub)), sub)
}

func (m *sessionModel) unsubscribe(c *modelClient) {
	if len(c.subs) > 0 {
		sub := pick(m.random, c.subs...)
		c.unsubscribe(sub)
		m.forget(c, sub)
	}
}

// forget removes a subscription. What its client has been sent exactly once from a shared queue goes to no other member.
func (m *sessionModel) forget(c *modelClient, sub *storepb.SessionSubscription) {
	c.subs = without(c.subs, sub)
	if sub.Group == "" {
		return
	}
	dest := c.queueOf(sub)
	c.held = slices.DeleteFunc(c.held, func(delivery *wire.Envelope) bool { return delivery.Subscription == c.consumerIDs[dest] })
	m.backlog[dest] = slices.DeleteFunc(m.backlog[dest], func(stored *modelCopy) bool {
		return stored.holder == c && stored.stage != wire.Stage_STAGE_UNSPECIFIED
	})
	if len(m.subscribers("topic:jobs")[dest]) == 0 {
		delete(m.backlog, dest)
	}
}

func (m *sessionModel) end(c *modelClient) {
	for len(c.subs) > 0 {
		m.forget(c, c.subs[0])
	}
	delete(m.backlog, c.ownQueue())
	c.stored = false
	c.received = nil
}

func (m *sessionModel) publishOrRelease(c *modelClient) {
	if !c.stored {
		return
	}
	packetID := 1 + m.random.Uint32N(3)
	if m.random.IntN(3) == 0 {
		c.release(packetID)
		delete(c.received, packetID)
		return
	}
	to, _ := m.invent()
	id := c.publishOnce(uint16(packetID), to)
	if c.received[packetID] {
		return
	}
	if c.received == nil {
		c.received = make(map[uint32]bool)
	}
	c.received[packetID] = true
	m.copyToQueues(to, id)
}

// subscribers returns the sessions that store a topic's messages, by their queues.
func (m *sessionModel) subscribers(to string) map[string][]*modelClient {
	byQueue := make(map[string][]*modelClient)
	for _, c := range m.clients {
		for _, sub := range c.subs {
			if name.Match(sub.To, to) && (sub.Qos > 0 || sub.Group != "") {
				byQueue[c.queueOf(sub)] = append(byQueue[c.queueOf(sub)], c)
			}
		}
	}
	return byQueue
}

func (m *sessionModel) copyToQueues(to, id string) {
	for dest, sessions := range m.subscribers(to) {
		if len(m.backlog[dest]) < modelLimit {
			m.backlog[dest] = append(m.backlog[dest], &modelCopy{id: id})
			continue
		}
		for _, c := range sessions {
			if c.online && c.ended == nil {
				m.Fatalf("%s is not told that its session has ended", c.name)
			}
			m.end(c)
		}
	}
	for _, c := range m.clients {
		if c.online && c.ended != nil {
			m.disconnect(c)
		}
	}
}

// answer takes one of a client's deliveries a stage further.
func (m *sessionModel) answer(c *modelClient) {
	if len(c.held) == 0 {
		return
	}
	delivery := pick(m.random, c.held...)
	dest, stored := m.find(c, delivery)
	if stored.stage == wire.Stage_STAGE_SENT {
		c.settle(wire.Outcome_OUTCOME_RECEIVED, delivery)
		stored.stage = wire.Stage_STAGE_RECEIVED
		return
	}
	c.settle(wire.Outcome_OUTCOME_ACK, delivery)
	c.held = without(c.held, delivery)
	m.backlog[dest] = without(m.backlog[dest], stored)
}

// find returns the copy behind a delivery, and its queue.
func (m *sessionModel) find(c *modelClient, delivery *wire.Envelope) (string, *modelCopy) {
	for dest, consumerID := range c.consumerIDs {
		for _, stored := range m.backlog[dest] {
			if consumerID == delivery.Subscription && stored.id == delivery.MessageId {
				return dest, stored
			}
		}
	}
	m.Fatalf("%s is sent %s, which none of its queues should have", c.name, delivery.MessageId)
	return "", nil
}

// receive checks a delivery against the earlier ones of the same copy, and against the client's others.
func (m *sessionModel) receive(c *modelClient, delivery *wire.Envelope) {
	dest, stored := m.find(c, delivery)
	leaseLasts := stored.holder != nil && (dest == c.ownQueue() || stored.stage != wire.Stage_STAGE_UNSPECIFIED)
	if leaseLasts && (stored.holder != c || stored.packetID != delivery.PacketId || stored.stage != delivery.Stage) {
		m.Fatalf("%s is sent %s with the id %d at %v, and the model has %+v", c.name, stored.id, delivery.PacketId, delivery.Stage, stored)
	}
	if slices.ContainsFunc(c.held, func(other *wire.Envelope) bool { return other.PacketId == delivery.PacketId }) {
		m.Fatalf("%s is sent %s with the id %d, which is in use", c.name, stored.id, delivery.PacketId)
	}
	*stored = modelCopy{id: stored.id, holder: c, packetID: delivery.PacketId, stage: delivery.Stage}
	c.held = append(c.held, delivery)
}

// compare takes the deliveries of the last step, and checks that the Engine has what the model has.
func (m *sessionModel) compare() {
	for _, c := range m.clients {
		for _, delivery := range c.take() {
			if c.online {
				m.receive(c, delivery)
			}
		}
		m.expectSessions(c.stored, "after a step", c.device)
		if sent, want := c.heldFrom(c.ownQueue()), m.idsIn(c.ownQueue()); c.online && !slices.Equal(sent, want) {
			m.Fatalf("%s has been sent %v, want %v", c.name, sent, want)
		}
		for _, dest := range []string{c.ownQueue(), c.queueOf(shared("topic:jobs", 1))} {
			m.expectStored(dest, m.idsIn(dest)...)
		}
	}
}

func (m *sessionModel) idsIn(dest string) (messageIDs []string) {
	for _, stored := range m.backlog[dest] {
		messageIDs = append(messageIDs, stored.id)
	}
	return messageIDs
}

// heldFrom returns the messages that the client holds of one queue, in the order in which it was sent them.
func (c *modelClient) heldFrom(dest string) (messageIDs []string) {
	for _, delivery := range c.held {
		if delivery.Subscription == c.consumerIDs[dest] {
			messageIDs = append(messageIDs, delivery.MessageId)
		}
	}
	return messageIDs
}
