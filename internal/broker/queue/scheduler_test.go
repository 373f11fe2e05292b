package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A schedule drives a scheduler as the Engine does, with a clock of its own, and records what ran.
type schedule struct {
	*scheduler
	clock time.Time
	ran   []string // the client of each call
	cost  int      // of the call that ran last
}

func newSchedule() *schedule {
	return &schedule{scheduler: newScheduler(2), clock: time.Unix(1e9, 0)}
}

// add submits some sends of a client, each of which costs the given work.
func (s *schedule) add(client string, count, cost int) {
	for range count {
		s.submit(client, inFlow, func() {
			s.noteSend()
			s.ran = append(s.ran, client)
			s.cost = cost
		})
	}
}

func (s *schedule) addFence(client string, order ordering) {
	s.submit(client, order, func() {
		s.ran = append(s.ran, "fence")
		s.cost = 1
	})
}

// turn runs calls up to a budget in one millisecond, and returns their clients.
func (s *schedule) turn(budget int) []string {
	s.ran = nil
	s.beginTurn(s.clock)
	work := 0
	for work < budget {
		run := s.next()
		if run == nil {
			break
		}
		run()
		s.charge(s.cost)
		work += s.cost
	}
	s.clock = s.clock.Add(time.Millisecond)
	s.endTurn(s.clock, work, time.Millisecond)
	return s.ran
}

// makeBulk has a client do enough work to be bulk.
func (s *schedule) makeBulk(client string) {
	s.add(client, 1, 8*bulkWork)
	s.turn(1)
}

func countOf(clients []string, prefix string) int {
	return len(slices.DeleteFunc(slices.Clone(clients), func(c string) bool { return !strings.HasPrefix(c, prefix) }))
}

func TestTokenNamesShareTheWorkEquallyHoweverManyInstancesTheyHave(t *testing.T) {
	s := newSchedule()
	for n := range 500 {
		s.add(fmt.Sprint("many/~", n), 4, 1)
	}
	s.add("costly", 500, 4)
	s.add("cheap", 2000, 1)
	ran := s.turn(30 * quantum)
	if countOf(ran, "many") != 10*quantum || countOf(ran, "cheap") != 10*quantum || countOf(ran, "costly") != 10*quantum/4 {
		t.Errorf("many %d, cheap %d, costly %d", countOf(ran, "many"), countOf(ran, "cheap"), countOf(ran, "costly"))
	}
}

func TestALightFlowGoesBeforeBulkSendersAndTheConsumersOfABacklog(t *testing.T) {
	s := newSchedule()
	s.makeBulk("sender")
	s.add("sender", 1000, 1)
	for n := range 500 {
		device := fmt.Sprint("device-", n)
		s.noteDelivery(device, backlogWork+1)
		s.add(device, 2, 5)
	}
	s.turn(100)
	s.noteDelivery("bystander", backlogWork)
	s.add("bystander", 1, 2)
	if ran := s.turn(100); ran[0] != "bystander" {
		t.Errorf("the turn began with %v", ran[:3])
	}
}

func TestLightFlowsDoNotStarveBulkOnes(t *testing.T) {
	for _, cost := range []int{1, 3 * minBudget} { // A light call may take a whole turn.
		s := newSchedule()
		s.makeBulk("bulk")
		s.add("bulk", 10_000, cost)
		for n := range 10_000 {
			s.add(fmt.Sprint("light-", n), 1, cost)
		}
		var ran []string
		for range 90 {
			ran = append(ran, s.turn(minBudget)...)
		}
		if bulk := countOf(ran, "bulk"); bulk < len(ran)/3 || bulk > len(ran)/2 {
			t.Errorf("at a cost of %d, the bulk flow had %d of %d calls", cost, bulk, len(ran))
		}
	}
}

func TestAFlowBecomesLightAgainAndIsForgotten(t *testing.T) {
	s := newSchedule()
	s.makeBulk("a")
	s.clock = s.clock.Add(4 * decayInterval)
	s.turn(1)
	if work := s.flows["a"].recentWork; work > bulkWork {
		t.Errorf("its recent work is still %d", work)
	}
	s.clock = s.clock.Add(time.Minute)
	s.turn(1)
	if len(s.flows) != 0 {
		t.Errorf("flows are left: %v", s.flows)
	}
}

func TestBulkWorkRestsOnlyBesideASparseSender(t *testing.T) {
	s := newSchedule()
	s.makeBulk("bulk")
	s.add("bulk", 100_000, 1)
	for range 3 {
		if ran := s.turn(100); len(ran) != 100 {
			t.Fatalf("alone, the bulk flow had %d calls in a turn", len(ran))
		}
	}

	s.add("sparse", 1, 1)
	s.turn(100)
	rest := s.restLeft(s.clock)
	if rest <= time.Millisecond || rest > maxRest || s.hasRunnable(s.clock) {
		t.Fatalf("the rest lasts %v; runnable: %v", rest, s.hasRunnable(s.clock))
	}
	restEnds := s.restUntil
	s.add("sparse", 1, 1)
	if ran := s.turn(100); !slices.Equal(ran, []string{"sparse"}) || s.restUntil != restEnds {
		t.Errorf("during the rest %v ran, and its end moved by %v", ran, s.restUntil.Sub(restEnds))
	}
	s.clock = restEnds
	if ran := s.turn(100); len(ran) != 100 {
		t.Errorf("after the rest the bulk flow had %d calls", len(ran))
	}

	s.clock = s.clock.Add(contendedFor)
	s.turn(100)
	if rest := s.restLeft(s.clock); rest > 0 {
		t.Errorf("it rests for %v although the sparse sender has stopped", rest)
	}
}

func TestTrackersAreNeitherRestedNorRestedFor(t *testing.T) {
	for _, trackers := range []string{noClient, "mooring/a-gateway"} {
		s := newSchedule()
		s.makeBulk("bulk")
		s.add("bulk", 100, 1)
		s.add(trackers, 1, 1)
		s.turn(maxBudget)
		if s.contended() {
			t.Errorf("%q counts as a sparse sender", trackers)
		}
		for range 10 {
			s.add(trackers, 1000, 2)
			s.add("sparse", 1, 1)
			if ran := s.turn(2 * maxBudget); len(ran) != 1001 || s.restLeft(s.clock) > 0 {
				t.Fatalf("%d calls of %q ran, and a rest of %v follows", len(ran), trackers, s.restLeft(s.clock))
			}
		}
	}
}

func TestManyProcessorsNeedNoRest(t *testing.T) {
	s := &schedule{scheduler: newScheduler(16), clock: time.Unix(1e9, 0)}
	s.makeBulk("bulk")
	s.add("bulk", 1000, 1)
	s.add("sparse", 1, 1)
	s.turn(100)
	if !s.contended() || s.restLeft(s.clock) > 0 {
		t.Errorf("contended: %v; it rests for %v", s.contended(), s.restLeft(s.clock))
	}
}

func TestManyLightClientsCauseNoRest(t *testing.T) {
	s := newSchedule()
	s.makeBulk("consumer")
	for range 10 {
		for n := range 100 {
			s.add(fmt.Sprint("sender-", n), 1, 2)
		}
		s.add("consumer", 1, 150)
		if ran := s.turn(maxBudget); len(ran) != 101 || !s.contended() {
			t.Fatalf("%d calls ran; contended: %v", len(ran), s.contended())
		}
	}
}

func TestAFenceDoesNotWaitForARestOrStarveTheFlows(t *testing.T) {
	s := newSchedule()
	s.makeBulk("bulk")
	s.add("sparse", 1, 1)
	s.add("bulk", 200, 1)
	s.turn(100)
	for range 3 {
		s.addFence("new", beforeLater)
	}
	s.addFence(noClient, barrier)
	ran := s.turn(maxBudget)
	start := []string{"fence", "bulk", "fence", "bulk", "fence", "bulk", "bulk"}
	if !s.resting || !slices.Equal(ran[:len(start)], start) || ran[len(ran)-1] != "fence" || s.waiting() != 0 {
		t.Errorf("resting: %v; ran: %v", s.resting, ran)
	}
}

func TestEveryOrderingHoldsUnderRandomLoad(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newSchedule()
		var calls []call
		var position []int // of each call, in the order of running
		ran := 0
		for len(calls) < 600 || s.waiting() > 0 {
			for n := random.IntN(40); n > 0 && len(calls) < 600; n-- {
				c := call{client: []string{noClient, "a/~1", "a/~2", "b", "c", "d"}[random.IntN(6)]}
				if random.IntN(15) == 0 {
					c.ordering = beforeLater + ordering(random.IntN(2))
				}
				i := len(calls)
				calls = append(calls, c)
				position = append(position, -1)
				s.submit(c.client, c.ordering, func() {
					position[i] = ran
					ran++
					s.cost = 1 + random.IntN(3)
					if c.client == "b" || c.client == "c" {
						s.cost *= 200
					} else if c.ordering == inFlow {
						s.noteSend()
					}
				})
			}
			s.turn(1 + random.IntN(maxBudget))
		}
		if ran != len(calls) || slices.IsSorted(position) {
			t.Fatalf("seed %d: %d of %d calls ran; in order of arrival: %v", seed, ran, len(calls), slices.IsSorted(position))
		}
		for j, later := range calls {
			for i, earlier := range calls[:j] {
				sameFlow := name.Base(earlier.client) == name.Base(later.client)
				ordered := sameFlow || earlier.ordering != inFlow || later.ordering == barrier
				if ordered && position[i] > position[j] {
					t.Fatalf("seed %d: call %d (%+v) overtook call %d (%+v)", seed, j, later, i, earlier)
				}
			}
		}
	}
}

// whileBlocked makes calls while the Engine cannot run any, and then lets it run them all.
func (fx *fixture) whileBlocked(calls func()) {
	release := make(chan struct{})
	fx.submit(func() { <-release })
	calls()
	close(release)
	synctest.Wait()
}

// sendAs enqueues an empty message for a client, and does not wait.
func (fx *fixture) sendAs(client, to string, done func(*wire.Failure)) {
	fx.lastID++
	m, _ := NewMessage(client, to, wire.MessageID(1, fx.lastID), nil, time.Now())
	fx.Enqueue(&Batch{Client: client, Chain: to, ID: fx.lastID, Messages: []*Message{m}}, done)
}

func TestASendOvertakesAnotherClientsBurstButAQueryDoesNot(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const burst = 5000
		answered, answeredBefore, listed := 0, -1, uint64(0)
		fx.whileBlocked(func() {
			for range burst {
				fx.sendAs("bulk", "queue:bulk", func(*wire.Failure) { answered++ })
			}
			fx.sendAs("bystander", "queue:own", func(*wire.Failure) { answeredBefore = answered })
			fx.List(Query{Queue: "queue:bulk", Done: func(page *wire.QueuePage, _ *wire.Failure) { listed = page.Queues[0].Messages }})
		})
		if answeredBefore < 0 || answeredBefore > quantum || listed != burst {
			fx.Errorf("the send came after %d of the burst, and the query after %d", answeredBefore, listed)
		}
	})
}

func TestJoinAndLeaveTakeEffectBeforeOtherClientsLaterSends(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const client = "busy/~1"
		temporary := name.Temporary(name.Queue, client, 1)
		var codes []wire.Code
		record := func(failure *wire.Failure) { codes = append(codes, failure.GetCode()) }
		burst := func() {
			for range 10 * quantum {
				fx.sendAs(client, "queue:q", func(*wire.Failure) {})
			}
		}
		fx.whileBlocked(func() {
			burst()
			fx.Join(ClientOptions{Client: client, Mailbox: true, Sink: func([]byte) {}})
			fx.sendAs("other", "busy", record)
			burst()
			fx.Leave(client, true)
			fx.sendAs("other", temporary, record)
		})
		if want := []wire.Code{0, wire.Code_CODE_NOBODY}; !slices.Equal(codes, want) {
			fx.Errorf("the sends were answered with %v, want %v", codes, want)
		}
	})
}

// consumeSlowly starts a consumer whose deliveries each take the given time, and returns the count of those deliveries.
func (fx *fixture) consumeSlowly(dest string, deliveryTime time.Duration) *atomic.Int64 {
	received := new(atomic.Int64)
	fx.Join(ClientOptions{Client: "worker", Sink: func([]byte) {
		received.Add(1)
		time.Sleep(deliveryTime)
	}})
	fx.Subscribe("worker", &wire.Subscribe{Id: 1, To: dest, Kept: wire.MaxPrefetch}, nil, func(*wire.Answer) {})
	return received
}

func TestABacklogIsDeliveredBetweenRestsAndASparseSenderDuringThem(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const backlog, deliveryTime = wire.MaxPrefetch, 10 * time.Microsecond
		fx.calls.submit(noClient, barrier, func() { fx.calls.restFactor = maxRestFactor }) // whatever this machine has
		fx.together("queue:backlog", bodies(backlog, 0)...)
		fx.grant("queue:own", 1, "", 10)
		for range 20 {
			fx.send("queue:idle", nil) // The budget shrinks.
		}
		received := fx.consumeSlowly("queue:backlog", deliveryTime)
		var before int64
		for received.Load() == 0 || received.Load() > before { // until the deliveries pause
			before = received.Load()
			time.Sleep(2 * deliveryTime)
			synctest.Wait()
		}

		fx.send("queue:own", nil)
		if after := received.Load(); len(fx.delivered) != 1 || after != before || after == backlog {
			fx.Errorf("%d own deliveries during a rest; the backlog went from %d to %d", len(fx.delivered), before, after)
		}
		time.Sleep((1 + maxRestFactor) * backlog * deliveryTime)
		synctest.Wait()
		if received.Load() != backlog {
			fx.Errorf("%d of %d were delivered in their share of the time", received.Load(), backlog)
		}
	})
}

func TestBulkWorkRestsOnlyIfBulkYieldsIsOn(t *testing.T) {
	for _, yields := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			const backlog, deliveryTime = wire.MaxPrefetch, 10 * time.Microsecond
			settings := DefaultSettings()
			settings.BulkYields = yields
			fx := newFixture(t, settings)
			fx.calls.submit(noClient, barrier, func() { fx.calls.restFactor = maxRestFactor }) // whatever this machine has
			fx.together("queue:backlog", bodies(backlog, 0)...)
			fx.send("queue:idle", nil)
			received := fx.consumeSlowly("queue:backlog", deliveryTime)

			time.Sleep(backlog * deliveryTime)
			synctest.Wait()
			if rested := received.Load() < backlog; rested != yields {
				t.Errorf("with bulk-yields %v, %d of %d were delivered in the time that all take", yields, received.Load(), backlog)
			}
			time.Sleep(maxRestFactor * backlog * deliveryTime) // The Sink must not be asleep when the test ends.
		})
	}
}
