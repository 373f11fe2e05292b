package partition

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// A member is one gateway's Queues, without the gateway.
type member struct {
	testing.TB
	*Queues
	stop func()
}

func start(t testing.TB, settings cluster.Settings) *member {
	m, _ := startOnDisk(t, settings, store.Options{Dir: t.TempDir()})
	rig.Eventually(t, "it is ready", func() bool { return m.Ready() == nil })
	return m
}

// enqueue hands in a message as a tracker does, and returns its answer.
func (m *member) enqueue(to, id string, body []byte) <-chan *wire.Failure {
	content, _ := proto.Marshal(&wire.Content{Body: body})
	message, _ := queue.NewMessage("device", to, id, content, time.Now())
	answer := make(chan *wire.Failure, 1)
	m.Enqueue(&queue.Batch{Messages: []*queue.Message{message}}, func(failure *wire.Failure) { answer <- failure })
	return answer
}

func (m *member) stored(answers ...<-chan *wire.Failure) {
	for _, answer := range answers {
		if failure := rig.Next(m, answer); failure != nil {
			m.Fatal(failure)
		}
	}
}

func (m *member) browse(dest string) (ids []string) {
	pages := make(chan *wire.QueuePage, 1)
	m.Browse(queue.Query{Queue: dest, Done: func(page *wire.QueuePage, _ *wire.Failure) { pages <- page }})
	for _, message := range rig.Next(m, pages).GetMessages() {
		ids = append(ids, message.MessageId)
	}
	return ids
}

// consume connects the client "a/~1", subscribes it to a queue, and returns its deliveries.
func (m *member) consume(dest string) <-chan *wire.Envelope {
	deliveries := make(chan *wire.Envelope, 99)
	m.Join(queue.ClientOptions{Client: "a/~1", Sole: true, Sink: func(envelope []byte) {
		delivery := new(wire.Envelope)
		_ = proto.Unmarshal(envelope, delivery) // the test finds it empty
		deliveries <- delivery
	}})
	answers := make(chan *wire.Answer, 2)
	m.Subscribe("a/~1", &wire.Subscribe{Id: 1, To: dest, Kept: 9}, nil, func(answer *wire.Answer) { answers <- answer })
	rig.Next(m, answers)
	return deliveries
}

func TestTrackersReportsAreStoredOnceThoughTheirAnswersAreLost(t *testing.T) {
	t.Parallel()
	settings := natsrig.New(t, 1).Settings(4)
	settings.Lease = time.Second
	proxy, cuttable := rig.NewProxy(t, settings.NATS[0]), settings
	cuttable.NATS = []string{proxy.Addr()}
	steady, deaf := start(t, settings), start(t, cuttable)

	proxy.Stall()
	var answers []<-chan *wire.Failure
	for i := range 32 {
		answers = append(answers, deaf.enqueue(fmt.Sprint("queue:", i/2), strconv.Itoa(i%2), nil))
	}
	rig.Eventually(t, "the other has taken every partition", func() bool {
		for i := range steady.servers {
			if steady.servers[i].Load() == nil {
				return false
			}
		}
		return true
	})
	proxy.Cut()
	deaf.stored(answers...)
	for i := range 16 {
		if ids := steady.browse(fmt.Sprint("queue:", i)); !slices.Equal(ids, []string{"0", "1"}) {
			t.Errorf("queue:%d holds %q", i, ids)
		}
	}
}

func TestALateLeaveOfTheEarlierConnectionDoesNotCutTheLater(t *testing.T) {
	t.Parallel()
	settings := natsrig.New(t, 1).Settings(1)
	left, current := start(t, settings), start(t, settings)
	stale := left.consume("queue:q")
	fresh := current.consume("queue:q")
	for _, id := range []string{"before", "after"} {
		current.stored(current.enqueue("queue:q", id, nil))
		if m := rig.Next(t, fresh); m.MessageId != id || m.Deliveries != 1 || len(stale) > 0 {
			t.Fatalf("the later link got %v, and the earlier %d messages", m, len(stale))
		}
		left.Leave("a/~1", true)
	}
}

func TestAClientThatWaitsForNothingHasItsCallsInOrder(t *testing.T) {
	t.Parallel()
	m := start(t, natsrig.New(t, 1).Settings(4))
	m.stored(m.enqueue("queue:in", "job", nil))
	ack := &wire.Settle{Subscription: 1, Tags: []uint64{rig.Next(t, m.consume("queue:in")).Id}}
	var answers []<-chan *wire.Failure
	for i, b := range []*queue.Batch{{Chain: queue.CommitChain}, {Chain: "queue:out"}, {Chain: queue.CommitChain, Acks: []*wire.Settle{ack}}, {Chain: "queue:out"}} {
		message, _ := queue.NewMessage("a", "queue:out", strconv.Itoa(i), nil, time.Now())
		answer := make(chan *wire.Failure, 1)
		b.Client, b.ID, b.Messages, answers = "a/~1", uint64(i+1), []*queue.Message{message}, append(answers, answer)
		m.Enqueue(b, func(failure *wire.Failure) { answer <- failure })
	}
	m.Cancel("a/~1", &wire.Cancel{Subscription: 1, After: ack.Tags[0]}, func() {})
	m.Leave("a/~1", true)
	m.stored(answers...)
	if in, out := m.browse("queue:in"), m.browse("queue:out"); len(in) > 0 || !slices.Equal(out, []string{"0", "1", "2", "3"}) {
		t.Errorf("the queues hold %q and %q", in, out)
	}
}

// BenchmarkTakeOver times a gateway from its start to its first receipt, on a partition that
// it has not seen. Its messages have 256 bytes; the history is those that have come and gone.
func BenchmarkTakeOver(b *testing.B) {
	servers := natsrig.New(b, 3, func(o *server.Options) { o.SyncAlways = true })
	body := make([]byte, 256)
	for _, c := range []struct{ backlog, history int }{{0, 0}, {0, 200_000}, {100_000, 0}, {500_000, 0}} {
		b.Run(fmt.Sprintf("backlog=%d,history=%d", c.backlog, c.history), func(b *testing.B) {
			settings := servers.Settings(1)
			m := start(b, settings)
			var answers []<-chan *wire.Failure
			for i := range c.backlog + c.history {
				for j := range body {
					body[j] = byte(rand.Uint32())
				}
				answers = append(answers, m.enqueue("queue:q", strconv.Itoa(i), body))
				if len(answers) < 10_000 {
					continue
				}
				m.stored(answers...)
				answers = nil
				if i < c.history {
					purged := make(chan bool)
					m.Purge(queue.Query{Queue: "queue:q", Done: func(*wire.QueuePage, *wire.Failure) { close(purged) }})
					<-purged
				}
			}
			for b.Loop() {
				b.StopTimer()
				m.stop()
				b.StartTimer()
				m = start(b, settings)
				m.stored(m.enqueue("queue:q", "first", nil))
			}
			b.ReportMetric(float64(m.servers[0].Load().journal.Size())/(1<<20), "log-MiB")
		})
	}
}
