package messaging

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster/partition"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// move does what `mooring migrate` does. It is interrupted once it has published so many bytes, unless that is 0.
func (s *site) move(dir string, interruptAt uint64) (queue.Totals, error) {
	from, err := store.OpenToMove(store.Options{Dir: dir})
	if err != nil {
		return queue.Totals{}, err
	}
	defer from.Close()
	scratch, err := store.OpenScratch(store.Options{Dir: s.TempDir()})
	rig.Check(s, err)
	defer scratch.Close()
	member := natsrig.Join(s, s.cluster)
	ctx, interrupt := context.WithCancel(s.ctx)
	defer interrupt()
	go func() {
		for ; interruptAt > 0 && ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if member.Conn.Stats().OutBytes > interruptAt {
				interrupt()
			}
		}
	}()
	return partition.Move(ctx, from, member, scratch)
}

func (s *site) expectRefusal(dir, text string) {
	s.Helper()
	if _, err := s.move(dir, 0); err == nil || !strings.Contains(err.Error(), text) {
		s.Fatalf("the move ended with %v, want %q", err, text)
	}
}

func TestAnEmbeddedStoreMovesIntoAClusterWhole(t *testing.T) {
	s := embedded.newSite(t)
	dir, future := s.nodes[0].dir, newCluster(t)
	future.Lease = time.Second
	s.cluster.Partitions = future.Partitions
	queues, topics := s.spread("queue:q"), s.spread("topic:t")

	line := rig.NewLine(t, s.address)
	a, holder, resender := s.connect("admin", nil, at(s.nodes[0])), s.connect("holder", nil), s.connect("resender", nil, via(line))
	s.connect("cam", nil).Close()
	s.send(a, "cam", "mail")
	stolen := s.config(&wire.Claims{Name: "thief"})
	rig.Check(t, a.Revoke(s.ctx, "thief"))
	line.Stall()
	var held []*agent.Subscription
	var unanswered []*agent.Receipt
	for i, q := range queues {
		held = append(held, s.subscribe(holder, q, agent.SubscribeOptions{Ack: agent.ClientAck, Selector: "JMSType = 'held'"}))
		rig.Check(t, s.trySend(a, q, &agent.Message{Type: "held", Body: []byte("held")}))
		s.expect(held[i], "held")
		receipt, err := resender.Send(s.ctx, q, agent.Text("once"))
		rig.Check(t, errors.Join(err, s.subscribe(a, topics[i], agent.SubscribeOptions{Durable: topics[i][6:]}).Close(s.ctx)))
		unanswered = append(unanswered, receipt)
		s.send(a, topics[i], "before")
		rig.Eventually(t, "it is kept", func() bool { return len(s.browse(a, q, "")) == 2 })
	}
	for range 12 {
		s.send(a, "queue:bulk", strings.Repeat("x", 1<<20))
	}
	line.SetDown(true)

	s.cluster = future
	s.expectRefusal(dir, "stop the other gateway")
	s.expectRefusal(t.TempDir(), "there is no store")
	s.stop()
	if _, err := s.move(dir, 2<<20); err == nil || !strings.Contains(err.Error(), "run the same command again") {
		t.Fatalf("the interrupted move: %v", err)
	}
	if _, err := store.Open(store.Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "mooring migrate") {
		t.Fatalf("the moved store opens with %v", err)
	}
	if moved, err := s.move(dir, 0); err != nil || moved.Messages != 1+3*3+12 {
		t.Fatalf("Move = %+v, %v", moved, err)
	}

	s.nodes = append(s.nodes, &node{dir: t.TempDir() + "/1"}, &node{dir: t.TempDir() + "/2"})
	s.start()
	line.SetDown(false)
	stolen.Gateways = []string{s.nodes[2].address}
	_, refusal := agent.Connect(s.ctx, stolen)
	s.expectErr(refusal, agent.ErrRefused)
	for i := range queues {
		rig.Check(t, errors.Join(unanswered[i].Wait(s.ctx), held[i].Ack(s.ctx)))
	}
	_, err := s.move(dir, 0) // a repeat must not bring back what has been consumed
	rig.Check(t, err)
	for i, q := range queues {
		s.expectHolds(a, q, "once")
		s.send(a, topics[i], "after")
		s.expect(s.subscribe(a, topics[i], agent.SubscribeOptions{Durable: topics[i][6:]}), "before", "after")
	}
	if cam, err := a.Who(s.ctx, "cam"); err != nil || cam.Sequence != 2 || len(s.browse(a, "queue:bulk", "")) != 12 {
		t.Errorf("who cam = %v, %v; or the bulk is not whole", cam, err)
	}
	s.expect(s.subscribe(s.connect("cam", nil), "cam", byClient), "mail")
}

func TestAMoveRefusesAClusterThatIsInUse(t *testing.T) {
	s := clustered.newSite(t)
	dir := t.TempDir()
	db, err := store.Open(store.Options{Dir: dir})
	rig.Check(t, errors.Join(err, db.Close()))
	s.expectRefusal(dir, "stop them all")
	s.send(s.connect("a", nil), "queue:q", "x")
	s.stop()
	s.expectRefusal(dir, "is not empty")
	if store.Moved(dir) {
		t.Error("a move that was refused has marked the store")
	}
}
