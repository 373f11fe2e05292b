package queue

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A reference is the queue as its documentation describes it: a list, searched from the top.
type reference struct {
	messages []*modelled // in order of arrival
	dead     []*modelled
	tries    int
	waits    []time.Duration
}

type modelled struct {
	id, color    string
	priority     int
	due, expires time.Time
	deliveries   int
	holder, tag  uint64
}

func byPriority(messages []*modelled) []*modelled {
	return slices.SortedStableFunc(slices.Values(messages), func(a, b *modelled) int { return cmp.Compare(b.priority, a.priority) })
}

func (m *modelled) expired() bool { return !m.expires.IsZero() && !time.Now().Before(m.expires) }

func (r *reference) take(holder uint64, color string) *modelled {
	for _, m := range byPriority(r.messages) {
		if m.holder == 0 && !m.expired() && !m.due.After(time.Now()) && (color == "" || color == m.color) {
			m.holder = holder
			m.deliveries++
			return m
		}
	}
	return nil
}

func (r *reference) settle(m *modelled, outcome wire.Outcome) {
	m.holder = 0
	switch {
	case outcome == wire.Outcome_OUTCOME_ACK:
		r.messages = without(r.messages, m)
	case outcome == wire.Outcome_OUTCOME_RELEASE:
		m.deliveries--
	case m.expired():
	case m.deliveries >= r.tries:
		r.messages, r.dead = without(r.messages, m), append(r.dead, m)
	case outcome == wire.Outcome_OUTCOME_REJECT:
		m.due = time.Now().Add(r.waits[min(m.deliveries, len(r.waits))-1])
	}
}

func (r *reference) visible() (ids []string) {
	for _, m := range byPriority(r.messages) {
		if !m.expired() && (m.deliveries > 0 || !m.due.After(time.Now())) {
			ids = append(ids, m.id)
		}
	}
	return ids
}

func TestTheEngineBehavesLikeTheReference(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { compare(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func seconds(random *rand.Rand, most int) time.Duration {
	return time.Duration(1+random.IntN(most)) * time.Second
}

func invent(random *rand.Rand) (*modelled, *wire.Content) {
	m := &modelled{color: []string{"red", "blue", "green"}[random.IntN(3)], priority: []int{0, 4, 4, 9}[random.IntN(4)]}
	content := colored(m.color)
	content.Priority = new(uint32(m.priority))
	var delay time.Duration
	if random.IntN(4) == 0 {
		delay = seconds(random, 5)
		m.due, content.Delay = time.Now().Add(delay), uint64(delay.Milliseconds())
	}
	if random.IntN(4) == 0 {
		ttl := delay + seconds(random, 9)
		m.expires, content.Ttl = time.Now().Add(ttl), uint64(ttl.Milliseconds())
	}
	return m, content
}

func compare(t *testing.T, random *rand.Rand) {
	const q = "queue:q"
	settings := DefaultSettings()
	settings.Tries, settings.Redelivery = 3, []time.Duration{time.Second, 3 * time.Second}
	fx, r := newFixture(t, settings), &reference{tries: settings.Tries, waits: settings.Redelivery}
	colors := []string{1: "", 2: "red", 3: "blue"} // by consumer
	grant := func(consumer, credit uint64) []*wire.Envelope {
		if colors[consumer] == "" {
			return fx.grant(q, consumer, "", credit)
		}
		return fx.grant(q, consumer, "color = '"+colors[consumer]+"'", credit)
	}

	for step := range 400 {
		switch action := random.IntN(100); {
		case action < 15:
			var contents []*wire.Content
			for range 1 + random.IntN(2)*random.IntN(8) {
				m, content := invent(random)
				r.messages, contents = append(r.messages, m), append(contents, content)
			}
			for i, id := range fx.together(q, contents...) {
				r.messages[len(r.messages)-len(contents)+i].id = id
			}
		case action < 60:
			consumer := 1 + random.Uint64N(3)
			want, got := r.take(consumer, colors[consumer]), append(grant(consumer, 1), grant(consumer, 0)...)
			if want == nil && len(got) == 0 {
				continue
			}
			if want == nil || len(got) != 1 || got[0].MessageId != want.id || int(got[0].Deliveries) != want.deliveries {
				t.Fatalf("step %d: consumer %d got %v, want %+v", step, consumer, got, want)
			}
			want.tag = got[0].Id
		case action < 90:
			if held := slices.DeleteFunc(slices.Clone(r.messages), func(m *modelled) bool { return m.holder == 0 }); len(held) > 0 {
				m, outcome := held[random.IntN(len(held))], wire.Outcome(1+random.IntN(4))
				fx.Settle(self, &wire.Settle{Subscription: m.holder, Outcome: outcome, Tags: []uint64{m.tag, m.tag}}, func() {})
				synctest.Wait()
				r.settle(m, outcome)
			}
		case action < 97:
			fx.sleep(seconds(random, 2))
		default:
			fx.stop()
			fx.cached = random.IntN(2000)
			fx.open()
			for consumer := range uint64(3) {
				grant(consumer+1, 0)
			}
		}
		if got, want := fx.browse(q), r.visible(); !slices.Equal(got, want) {
			t.Fatalf("step %d: the queue shows\n%v, want\n%v", step, got, want)
		}
	}
	var dead []string
	for _, m := range byPriority(r.dead) {
		dead = append(dead, m.id)
	}
	if got := fx.browse(name.DeadLetters); !slices.Equal(got, dead) {
		t.Errorf("dead entries are %v, want %v", got, dead)
	}
}
