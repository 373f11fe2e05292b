package messaging

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster/partition"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// move does what `mooring migrate` does. It is interrupted once it has published so many bytes, unless that is 0.
func (d *fixture) move(dir string, interruptAt uint64) (queue.Totals, error) {
	from, err := store.OpenToMove(store.Options{Dir: dir})
	if err != nil {
		return queue.Totals{}, err
	}
	defer from.Close()
	scratch, err := store.OpenScratch(store.Options{Dir: d.TempDir()})
	rig.Check(d, err)
	defer scratch.Close()
	member := natsrig.Join(d, d.Settings.Cluster)
	ctx, interrupt := context.WithCancel(d.Ctx)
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

func (d *fixture) expectRefusal(dir, text string) {
	d.Helper()
	if _, err := d.move(dir, 0); err == nil || !strings.Contains(err.Error(), text) {
		d.Fatalf("the move ended with %v, want %q", err, text)
	}
}

func TestAnEmbeddedStoreMovesIntoAClusterWhole(t *testing.T) {
	d := embedded.start(t)
	dir, future := d.nodes[0].dir, newCluster(t)
	future.Lease = time.Second
	d.Settings.Cluster.Partitions = future.Partitions
	queues, topics := d.spread("queue:q"), d.spread("topic:t")

	proxy := rig.NewProxy(t, d.Gateways[0])
	a, holder, resender := d.ConnectAs(testbed.Admin("admin"), nil, at(d.nodes[0])), d.Connect("holder", nil), d.Connect("resender", nil, testbed.Via(proxy))
	d.Connect("cam", nil).Close()
	d.SendText(a, "cam", "mail")
	rig.Must(a.Register(d.Ctx, &wire.Registration{Name: "cam", Labels: map[string]string{"site": "north"}}))
	stolen := d.Config(&wire.Claims{Name: "thief"})
	rig.Check(t, a.Revoke(d.Ctx, "thief"))
	proxy.Stall()
	var held []*agent.Subscription
	var unanswered []*agent.Receipt
	for i, q := range queues {
		held = append(held, d.Subscribe(holder, q, agent.SubscribeOptions{Ack: agent.ClientAck, Selector: "JMSType = 'held'"}))
		rig.Check(t, d.TrySend(a, q, &agent.Message{Type: "held", Body: []byte("held")}))
		d.Expect(held[i], "held")
		receipt, err := resender.Send(d.Ctx, q, agent.Text("once"))
		rig.Check(t, errors.Join(err, d.Subscribe(a, topics[i], agent.SubscribeOptions{Durable: topics[i][6:]}).Close(d.Ctx)))
		unanswered = append(unanswered, receipt)
		d.SendText(a, topics[i], "before")
		rig.Eventually(t, "it is kept", func() bool { return len(d.Bodies(a, q, "")) == 2 })
	}
	for range 12 {
		d.SendText(a, "queue:bulk", strings.Repeat("x", 1<<20))
	}
	proxy.SetDown(true)

	d.Settings.Cluster = future
	d.expectRefusal(dir, "stop the other gateway")
	d.expectRefusal(t.TempDir(), "there is no store")
	d.stop()
	if _, err := d.move(dir, 2<<20); err == nil || !strings.Contains(err.Error(), "run the same command again") {
		t.Fatalf("the interrupted move: %v", err)
	}
	if _, err := store.Open(store.Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "mooring migrate") {
		t.Fatalf("the moved store opens with %v", err)
	}
	if moved, err := d.move(dir, 0); err != nil || moved.Messages != 1+3*3+12 {
		t.Fatalf("Move = %+v, %v", moved, err)
	}

	d.nodes = append(d.nodes, &node{dir: t.TempDir() + "/1"}, &node{dir: t.TempDir() + "/2"})
	d.startAll()
	proxy.SetDown(false)
	stolen.Gateways = []string{d.nodes[2].address}
	_, refusal := agent.Connect(d.Ctx, stolen)
	d.ExpectError(refusal, agent.ErrRefused)
	for i := range queues {
		rig.Check(t, errors.Join(unanswered[i].Wait(d.Ctx), held[i].Ack(d.Ctx)))
	}
	_, err := d.move(dir, 0) // a repeat must not bring back what has been consumed
	rig.Check(t, err)
	for i, q := range queues {
		d.ExpectStored(a, q, "once")
		d.SendText(a, topics[i], "after")
		d.Expect(d.Subscribe(a, topics[i], agent.SubscribeOptions{Durable: topics[i][6:]}), "before", "after")
	}
	if cam, err := a.Who(d.Ctx, "cam"); err != nil || cam.Sequence != 2 || cam.Labels["site"] != "north" || len(d.Bodies(a, "queue:bulk", "")) != 12 {
		t.Errorf("who cam = %v, %v; or the bulk is not whole", cam, err)
	}
	var history []string
	for record, err := range a.History(d.Ctx, &wire.HistoryQuery{Name: "cam", Kinds: []wire.HistoryKind{wire.HistoryKind_HISTORY_KIND_PRESENCE}}) {
		rig.Check(t, err)
		history = append(history, record.Type)
	}
	if got := strings.Join(history, " "); got != "unlinked linked" {
		t.Errorf("cam's history is %q", got)
	}
	d.Expect(d.Subscribe(d.Connect("cam", nil), "cam", byClient), "mail")
}

func TestPatternsRetainedValuesAndGroupsMoveIntoACluster(t *testing.T) {
	d := embedded.start(t)
	dir, future := d.nodes[0].dir, newCluster(t)
	d.Settings.Cluster.Partitions = future.Partitions
	topics := d.spread("topic:t")
	a := d.ConnectAs(testbed.Admin("admin"), nil, at(d.nodes[0]))
	all := agent.SubscribeOptions{Durable: "all"}
	d.Check(d.Subscribe(a, "topic:t*", all).Close(d.Ctx))
	for i, topic := range topics { // Only their group keeps these in order.
		d.Send(a, topic, &agent.Message{Body: []byte(strconv.Itoa(i)), Retain: true, Group: "g", Priority: new(i)})
	}
	d.Send(a, topics[0], &agent.Message{Retain: true, Group: "g"})

	d.Settings.Cluster = future
	d.stop()
	if moved, err := d.move(dir, 0); err != nil || moved.Retained != 2 {
		t.Fatalf("Move = %+v, %v", moved, err)
	}
	d.startAll()
	d.expectRetained(a, "topic:*", "1", "2")
	for _, topic := range topics {
		d.Send(a, topic, &agent.Message{Body: []byte("after"), Group: "g"})
	}
	d.Expect(d.Subscribe(a, "topic:t*", all), "0", "1", "2", "", "after", "after", "after")
}

func TestAMoveRefusesAClusterThatIsInUse(t *testing.T) {
	d := clustered.start(t)
	dir := t.TempDir()
	db, err := store.Open(store.Options{Dir: dir})
	rig.Check(t, errors.Join(err, db.Close()))
	d.expectRefusal(dir, "stop them all")
	d.SendText(d.Connect("a", nil), "queue:q", "x")
	d.stop()
	d.expectRefusal(dir, "is not empty")
	if store.Moved(dir) {
		t.Error("a move that was refused has marked the store")
	}
}
