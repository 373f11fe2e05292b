package messaging

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/route"
)

// A topicModel is topics as the documentation describes them: lists and maps, searched from the top.
type topicModel struct {
	*fixture
	random        *rand.Rand
	admin         *agent.Agent
	retained      map[string]string // by topic
	subscriptions map[string]*modelSubscription
	sent          int
}

type modelSubscription struct {
	sources  []string
	messages []*modelMessage
}

type modelMessage struct {
	body, group string
	putOff      bool
}

// modelSources are topics and patterns, each with a regular expression that means the same.
var modelSources = map[string]string{
	"topic:a/1":                     `a/1`,
	"topic:b.2":                     `b\.2`,
	"topic:*":                       `.*`,
	"topic:a*":                      `a.*`,
	"topic:*2":                      `.*2`,
	route.MQTT("topic:", "+/1"):     `[^/]*/1`,
	route.MQTT("topic:", "b/#"):     `b(/.*)?`,
	route.ActiveMQ("topic:", "b.>"): `b(\..*)?`,
	route.ActiveMQ("topic:", "*.2"): `[^.]*\.2`,
}

func matchesAny(sources []string, topic string) bool {
	return slices.ContainsFunc(sources, func(source string) bool {
		return regexp.MustCompile("^topic:" + modelSources[source] + "$").MatchString(topic)
	})
}

func pick(random *rand.Rand, from ...string) string { return from[random.IntN(len(from))] }

func TestPatternsRetainedValuesAndGroupsBehaveLikeTheReference(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t)
		m := &topicModel{
			fixture: d, random: rand.New(rand.NewPCG(16, 0)), admin: d.ConnectAs(testbed.Admin("admin"), nil),
			retained: make(map[string]string), subscriptions: make(map[string]*modelSubscription),
		}
		steps := 150
		if rig.IsLong() {
			steps = 600
		}
		for step := range steps {
			durable := pick(m.random, "x", "y", "z")
			switch action := m.random.IntN(100); {
			case step%100 == 99:
				d.restart()
			case action < 50:
				m.publish()
			case action < 62:
				m.resubscribe(durable)
			case action < 65 && m.subscriptions[durable] != nil:
				d.Check(m.admin.Unsubscribe(d.Ctx, durable))
				delete(m.subscriptions, durable)
			case action < 90:
				m.consume(durable)
			default:
				m.readRetained()
			}
			if s := m.subscriptions[durable]; s != nil {
				var want []string
				for _, message := range s.messages {
					want = append(want, message.body)
				}
				d.ExpectStored(m.admin, "durable:admin:"+durable, want...)
			}
		}
	})
}

func (m *topicModel) publish() {
	m.sent++
	topic := "topic:" + pick(m.random, "a", "b") + pick(m.random, "", "/1", "/2", ".2", "/1/2", ".1.2")
	message := &agent.Message{Body: []byte(strconv.Itoa(m.sent)), Group: pick(m.random, "", "g", "h"), Retain: m.random.IntN(2) == 0}
	if m.random.IntN(8) == 0 {
		message.Body = nil
	}
	m.Send(m.admin, topic, message)
	if message.Retain {
		m.retained[topic] = message.Text()
	}
	for _, s := range m.subscriptions {
		if matchesAny(s.sources, topic) {
			s.messages = append(s.messages, &modelMessage{body: message.Text(), group: message.Group})
		}
	}
}

func (m *topicModel) pickSources() (sources []string) {
	for range 1 + m.random.IntN(2) {
		sources = append(sources, pick(m.random, slices.Sorted(maps.Keys(modelSources))...))
	}
	return sources
}

func (m *topicModel) open(durable string) *agent.Subscription {
	sources := m.subscriptions[durable].sources
	return m.Subscribe(m.admin, sources[0], agent.SubscribeOptions{Durable: durable, Topics: sources[1:], Ack: agent.ClientAck, Prefetch: 4})
}

// resubscribe creates a subscription or changes its topics, which in a cluster may move it with its messages.
func (m *topicModel) resubscribe(durable string) {
	if m.subscriptions[durable] == nil {
		m.subscriptions[durable] = new(modelSubscription)
	}
	m.subscriptions[durable].sources = m.pickSources()
	m.Check(m.open(durable).Close(m.Ctx))
}

// consume takes some messages. It acknowledges most, and puts one off now and then, which holds up its group.
func (m *topicModel) consume(durable string) {
	s := m.subscriptions[durable]
	if s == nil {
		return
	}
	sub := m.open(durable)
	heldUp := make(map[string]bool)
	for i, taken := 0, 0; i < len(s.messages) && taken < 4; i++ {
		want := s.messages[i]
		if want.putOff || heldUp[want.group] {
			heldUp[want.group] = want.group != ""
			continue
		}
		taken++
		got := m.Receive(sub)
		if got.Text() != want.body || got.Group != want.group {
			m.Fatalf("%s delivers %q of group %q, want %+v", durable, got.Text(), got.Group, want)
		}
		if m.random.IntN(15) == 0 {
			got.RejectAfter(time.Hour)
			want.putOff = true
			heldUp[want.group] = want.group != ""
			continue
		}
		m.Check(got.Ack(m.Ctx))
		s.messages = slices.Delete(s.messages, i, i+1)
		i--
	}
	m.Check(sub.Close(m.Ctx))
}

// readRetained compares what a new subscriber starts with.
func (m *topicModel) readRetained() {
	sources := m.pickSources()
	var want, got []string
	for topic, body := range m.retained {
		if body != "" && matchesAny(sources, topic) {
			want = append(want, fmt.Sprint(topic, "=", body))
		}
	}
	end := m.admin.TemporaryTopic()
	sub := m.Subscribe(m.admin, end, agent.SubscribeOptions{Topics: sources, Retained: true})
	m.Check(m.admin.Notify(m.Ctx, end, nil)) // It is held until all values have been delivered.
	for value := m.Receive(sub); value.To != end; value = m.Receive(sub) {
		got = append(got, fmt.Sprint(value.To, "=", value.Text()))
	}
	m.Check(sub.Close(m.Ctx))
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		m.Fatalf("%s starts with %q, want %q", strings.Join(sources, " and "), got, want)
	}
}
