package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// These tests are about what only a cluster has: partitions, and changes of their owners.

func at(n *node) func(*agent.Config) {
	return func(c *agent.Config) { c.Gateways = []string{n.address} }
}

// spread returns one name with the prefix for each partition, in their order.
func (s *site) spread(prefix string) []string {
	names := make([]string, s.cluster.Partitions)
	for i := 0; slices.Contains(names, ""); i++ {
		names[cluster.PartitionOf(s.cluster, prefix+strconv.Itoa(i))] = prefix + strconv.Itoa(i)
	}
	return names
}

// cuttable has the last gateway reach NATS by a line, shortens the lease, and replicates the logs.
func cuttable(line **rig.Line) func(*site) {
	return func(s *site) {
		*line = rig.NewLine(s.T, s.cluster.NATS[0])
		s.nodes[2].nats, s.cluster.Lease, s.cluster.Replicas = []string{(*line).Addr()}, 2*time.Second, 3
	}
}

// Messages pass by transactions from a queue in each partition to one in the next, while
// owners drain, return and are cut off. The Agents' own gateway stays, so they notice nothing.
func TestOwnersChangeUnderLoadWithoutTheAgentsHelp(t *testing.T) {
	var line *rig.Line
	s := clustered.newSite(t, cuttable(&line))
	ins, outs, home := s.spread("queue:in"), s.spread("queue:out"), at(s.nodes[0])
	sender, worker, reader := s.connect("sender", nil, home), s.connect("worker", nil, home), s.connect("admin", nil, home)

	var received [3]atomic.Int64
	for i, in := range ins {
		s.subscribe(worker, in, agent.SubscribeOptions{Prefetch: 8, Handler: func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			tx := worker.Begin()
			if err := cmp.Or(tx.Ack(m), tx.Send(outs[(i+1)%3], agent.Text(m.Text())), tx.Commit(ctx)); err != nil || m.Redelivered {
				t.Errorf("%s from %s: redelivered %v, error %v", m.Text(), in, m.Redelivered, err)
			}
			return nil, nil
		}})
		s.subscribe(reader, outs[(i+1)%3], agent.SubscribeOptions{Prefetch: 8, Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			if want := received[i].Add(1); m.Text() != fmt.Sprint(want) || m.Redelivered {
				t.Errorf("by way of %s came %s, redelivered %v; want %d", in, m.Text(), m.Redelivered, want)
			}
			return nil, nil
		}})
	}
	var sent int64
	var receipts []*agent.Receipt
	during := func(change func()) {
		for range 50 {
			sent++
			for _, in := range ins {
				receipt, err := sender.Send(s.ctx, in, agent.Text(fmt.Sprint(sent)))
				rig.Check(t, err)
				receipts = append(receipts, receipt)
			}
		}
		change()
		rig.Eventually(t, "all have come through", func() bool {
			return t.Failed() || min(received[0].Load(), received[1].Load(), received[2].Load()) >= sent
		})
	}
	during(s.nodes[1].stop)
	during(func() { s.run(s.nodes[1]); s.settle(s.nodes...) })
	during(line.Stall) // its commits go through, and it hears nothing
	during(func() { line.Cut(); s.settle(s.nodes...) })
	during(func() { line.SetDown(true) })
	for _, receipt := range receipts {
		rig.Check(t, receipt.Wait(s.ctx))
	}
	rig.Eventually(t, "the queues are empty", func() bool {
		return !slices.ContainsFunc(slices.Concat(ins, outs), func(q string) bool { return len(s.browse(reader, q, "")) > 0 })
	})
	if opened := s.metricOf(s.nodes[0], "mooring_gateway_links_opened_total", ""); opened != 3 {
		t.Errorf("three Agents have opened %v links", opened)
	}
}

func TestAGatewayWithoutNATSRefusesSendsAndServesLiveMessages(t *testing.T) {
	var line *rig.Line
	s := clustered.newSite(t, cuttable(&line))
	lonely, queues := s.nodes[2], s.spread("queue:q")
	a, other := s.connect("a", nil, at(lonely)), s.connect("admin", nil, at(s.nodes[0]))
	operator, purged := s.connect("operator", nil, at(lonely), func(c *agent.Config) {
		c.Token = s.config(&wire.Claims{Name: "operator", Admin: true}).Token
	}), make(chan error, 1)
	line.SetDown(true)
	began := time.Now()
	go func() {
		_, err := operator.Purge(s.ctx, queues[0])
		purged <- err
	}()
	var inFlight []*agent.Receipt
	for _, q := range queues { // one of which is its own
		receipt, err := a.Send(s.ctx, q, agent.Text("in flight"))
		rig.Check(t, err)
		inFlight = append(inFlight, receipt)
	}
	rig.Eventually(t, "it is not ready", func() bool { return lonely.gateway.Ready() != nil })
	if err := s.trySend(a, "queue:other", nil); !errors.Is(err, agent.ErrBusy) || !strings.Contains(err.Error(), "NATS") {
		t.Errorf("a send: %v", err)
	}
	s.connect("newcomer", echo, at(lonely))
	_, err := a.Request(s.ctx, "newcomer", nil)
	rig.Check(t, err)

	for i, q := range queues {
		s.send(other, q, "meanwhile")
		select {
		case <-inFlight[i].Done():
			t.Errorf("without NATS, the send to %s was answered: %v", q, inFlight[i].Wait(s.ctx))
		default:
		}
	}
	time.Sleep(time.Until(began.Add(2*s.cluster.Lease + time.Second))) // the purge has had its time, and must not come later
	line.SetDown(false)
	_ = rig.Next(t, purged) // it succeeds only if the queue was that gateway's own, and empty
	for i, q := range queues {
		rig.Check(t, inFlight[i].Wait(s.ctx))
		s.expectHolds(other, q, "meanwhile", "in flight")
	}
	rig.Eventually(t, "the newcomer has its mailbox", func() bool { return s.trySend(other, "newcomer", nil) == nil })
}

func TestAResendThatCannotBeCheckedIsNotSaidToBeRefused(t *testing.T) {
	var toNATS *rig.Line
	s := clustered.newSite(t, cuttable(&toNATS))
	line := rig.NewLine(t, s.nodes[2].address)
	a := s.connect("a", nil, via(line))
	line.Stall()
	receipt, err := a.Send(s.ctx, "queue:q", nil)
	rig.Check(t, err)
	rig.Eventually(t, "it is kept", func() bool { return s.metric("mooring_queue_kept_total", "") == 1 })
	s.send(s.connect("b", nil, at(s.nodes[2])), "queue:q", "its gateway has had the answer by now")
	toNATS.SetDown(true)
	rig.Eventually(t, "the gateway is not ready", func() bool { return s.nodes[2].gateway.Ready() != nil })
	line.Cut()
	if err := receipt.Wait(s.ctx); !errors.Is(err, agent.ErrTimeout) || errors.Is(err, agent.ErrBusy) {
		t.Errorf("the receipt: %v", err)
	}
}

func TestAGatewayWithAFullDiskGivesItsPartitionsAway(t *testing.T) {
	s := clustered.newSite(t, func(s *site) { s.nodes[2].disk = &disk{FS: s.disk.FS} })
	s.nodes[2].disk.full.Store(true)
	rig.Eventually(t, "it has none", func() bool { return s.metricOf(s.nodes[2], "mooring_partition_owned", "") == 0 })
	a := s.connect("a", nil, at(s.nodes[2]))
	for _, q := range s.spread("queue:q") {
		s.send(a, q, "x")
	}
}

func TestATransactionSpansAllPartitions(t *testing.T) {
	s := clustered.newSite(t)
	a, ins, outs := s.connect("admin", nil), s.spread("queue:in"), s.spread("queue:out")
	var subs []*agent.Subscription
	for _, in := range ins {
		s.send(a, in, "job")
		subs = append(subs, s.subscribe(a, in, byClient))
	}
	work := func(body string, dests ...string) error {
		tx := a.Begin()
		for _, sub := range subs {
			rig.Check(t, tx.Ack(s.expect(sub, body)))
		}
		for _, dest := range dests {
			rig.Check(t, tx.Send(dest, agent.Text("done")))
		}
		return tx.Commit(s.ctx)
	}
	s.expectErr(work("job", append(outs, "never-seen")...), agent.ErrNobody)
	rig.Check(t, work("job!", outs...))
	for i := range ins {
		s.expectHolds(a, ins[i])
		s.expectHolds(a, outs[i], "done")
	}
}

func TestDeadLettersComeFromEveryPartitionAndGoBack(t *testing.T) {
	s := clustered.newSite(t, func(s *site) { s.queues.Tries = 1 })
	a, queues, topics := s.connect("admin", nil), s.spread("queue:q"), s.spread("topic:t")
	var subs []*agent.Subscription
	for i := range queues {
		subs = append(subs, s.subscribe(a, queues[i], byClient),
			s.subscribe(a, topics[i], agent.SubscribeOptions{Durable: fmt.Sprint(i), Ack: agent.ClientAck}))
	}
	for i := range queues {
		s.send(a, queues[i], "poison")
		s.send(a, topics[i], "poison")
	}
	tx := a.Begin()
	for _, sub := range subs {
		rig.Check(t, tx.Ack(s.expect(sub, "poison")))
	}
	tx.Rollback()
	s.expectHolds(a, "queue:dead-letters", slices.Repeat([]string{"poison"}, len(subs))...)
	if n, err := a.Replay(s.ctx, "", ""); n != len(subs) || err != nil {
		t.Errorf("Replay = %d, %v", n, err)
	}
	for _, sub := range subs {
		s.expect(sub, "poison")
	}
	s.expectHolds(a, "queue:dead-letters")
}

func TestADurableSubscriptionTakesItsMessagesToItsNewTopic(t *testing.T) {
	onEach(t, func(t *testing.T, on backing) {
		s := on.newSite(t, func(s *site) { s.cluster.Partitions = 3 })
		a, topics, durable := s.connect("admin", nil), s.spread("topic:t"), agent.SubscribeOptions{Durable: "d", Ack: agent.ClientAck}
		sub := s.subscribe(a, topics[0], durable)
		var want []string
		for i := range 1200 { // several turns' worth
			want = append(want, strconv.Itoa(i))
			_, err := a.Send(s.ctx, topics[0], agent.Text(want[i]))
			rig.Check(t, err)
		}
		s.send(a, topics[0], "last")
		s.expect(sub, "0")
		rig.Check(t, sub.Close(s.ctx))

		sub = s.subscribe(a, topics[1], durable)
		s.send(a, topics[0], "old topic")
		s.send(a, topics[1], "new topic")
		want[0] = "0!"
		s.expect(sub, append(want, "last", "new topic")...)
		if n, err := a.Purge(s.ctx, "durable:admin:d"); n != len(want)+2 || err != nil {
			t.Errorf("Purge = %d, %v", n, err)
		}
	})
}

func TestTheListAndTheLimitsCoverAllPartitions(t *testing.T) {
	const count = 6000 // more than a page in each
	s := clustered.newSite(t, func(s *site) { s.queues.TotalMessages, s.cluster.Lease = count, 2*time.Second })
	a := s.connect("admin", nil)
	var want, got []string
	var receipts []*agent.Receipt
	for i := range count {
		want = append(want, fmt.Sprintf("queue:%0128d", i))
		receipt, err := a.Send(s.ctx, want[i], nil)
		rig.Check(t, err)
		receipts = append(receipts, receipt)
	}
	for _, receipt := range receipts {
		rig.Check(t, receipt.Wait(s.ctx))
	}
	for q, err := range a.Queues(s.ctx) {
		rig.Check(t, err)
		got = append(got, q.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%d queues are listed, want %d in order", len(got), count)
	}
	tries := 0
	rig.Eventually(t, "the limit holds", func() bool {
		time.Sleep(cluster.Beat(s.cluster))
		tries++
		return errors.Is(s.trySend(a, want[0], nil), agent.ErrQueueFull)
	})
	if tries > count/10 {
		t.Errorf("it took %d more messages", tries)
	}
}
