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
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// These tests are about what only a cluster has: partitions, and changes of their owners.

func at(n *node) testbed.AgentOption { return testbed.At(n.address) }

// spread returns one name with the prefix for each partition, in their order.
func (d *fixture) spread(prefix string) []string {
	names := make([]string, d.Settings.Cluster.Partitions)
	for i := 0; slices.Contains(names, ""); i++ {
		names[cluster.PartitionOf(d.Settings.Cluster, prefix+strconv.Itoa(i))] = prefix + strconv.Itoa(i)
	}
	return names
}

// withProxyToNATS has the last gateway reach NATS through a proxy, shortens the lease, and replicates the logs.
func withProxyToNATS(proxy **rig.Proxy) func(*fixture) {
	return func(d *fixture) {
		*proxy = rig.NewProxy(d, d.Settings.Cluster.NATS[0])
		d.nodes[2].nats, d.Settings.Cluster.Lease, d.Settings.Cluster.Replicas = []string{(*proxy).Addr()}, 2*time.Second, 3
	}
}

// Messages pass by transactions from a queue in each partition to one in the next, while
// owners drain, return and are cut off. The Agents' own gateway stays, so they notice nothing.
func TestOwnersChangeUnderLoadWithoutTheAgentsHelp(t *testing.T) {
	var proxy *rig.Proxy
	d := clustered.start(t, withProxyToNATS(&proxy))
	ins, outs, home := d.spread("queue:in"), d.spread("queue:out"), at(d.nodes[0])
	sender, worker, reader := d.Connect("sender", nil, home), d.Connect("worker", nil, home), d.ConnectAs(testbed.Admin("admin"), nil, home)

	var received [3]atomic.Int64
	for i, in := range ins {
		d.Subscribe(worker, in, agent.SubscribeOptions{Prefetch: 8, Handler: func(ctx context.Context, m *agent.Message) (*agent.Message, error) {
			tx := worker.Begin()
			if err := cmp.Or(tx.Ack(m), tx.Send(outs[(i+1)%3], agent.Text(m.Text())), tx.Commit(ctx)); err != nil || m.Redelivered {
				t.Errorf("%s from %s: redelivered %v, error %v", m.Text(), in, m.Redelivered, err)
			}
			return nil, nil
		}})
		d.Subscribe(reader, outs[(i+1)%3], agent.SubscribeOptions{Prefetch: 8, Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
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
				receipt, err := sender.Send(d.Ctx, in, agent.Text(fmt.Sprint(sent)))
				rig.Check(t, err)
				receipts = append(receipts, receipt)
			}
		}
		change()
		rig.Eventually(t, "all have come through", func() bool {
			return t.Failed() || min(received[0].Load(), received[1].Load(), received[2].Load()) >= sent
		})
		d.Ctx = rig.Context(t) // On a busy machine with the race detector, each change can take a minute.
	}
	during(d.nodes[1].stop)
	during(func() { d.run(d.nodes[1]); d.awaitBalance(d.nodes...) })
	during(proxy.Stall) // its commits go through, and it hears nothing
	during(func() { proxy.Cut(); d.awaitBalance(d.nodes...) })
	during(func() { proxy.SetDown(true) })
	for _, receipt := range receipts {
		rig.Check(t, receipt.Wait(d.Ctx))
	}
	for _, q := range slices.Concat(ins, outs) {
		var left []string
		// A failure must tell a message that was left behind from a query that was never answered.
		defer func() { t.Logf("%s was last seen with %q", q, left) }()
		rig.Eventually(t, q+" is empty", func() bool {
			left = d.Bodies(reader, q, "")
			return len(left) == 0
		})
	}
	if opened := d.metricOf(d.nodes[0], "mooring_gateway_links_opened_total", ""); opened != 3 {
		t.Errorf("three Agents have opened %v links", opened)
	}
}

func TestAGatewayWithoutNATSRefusesSendsAndServesNonPersistentMessages(t *testing.T) {
	var proxy *rig.Proxy
	d := clustered.start(t, withProxyToNATS(&proxy))
	isolated, queues := d.nodes[2], d.spread("queue:q")
	a, other := d.Connect("a", nil, at(isolated)), d.ConnectAs(testbed.Admin("admin"), nil, at(d.nodes[0]))
	operator, purged := d.Connect("operator", nil, at(isolated), func(c *agent.Config) {
		c.Token = d.Config(&wire.Claims{Name: "operator", Admin: true}).Token
	}), make(chan error, 1)
	proxy.SetDown(true)
	began := time.Now()
	go func() {
		_, err := operator.Purge(d.Ctx, queues[0])
		purged <- err
	}()
	var inFlight []*agent.Receipt
	for _, q := range queues { // one of which is its own
		receipt, err := a.Send(d.Ctx, q, agent.Text("in flight"))
		rig.Check(t, err)
		inFlight = append(inFlight, receipt)
	}
	rig.Eventually(t, "it is not ready", func() bool { return isolated.gateway.Ready() != nil })
	if err := d.TrySend(a, "queue:other", nil); !errors.Is(err, agent.ErrBusy) || !strings.Contains(err.Error(), "NATS") {
		t.Errorf("a send: %v", err)
	}
	d.Connect("newcomer", testbed.Echo, at(isolated))
	_, err := a.Request(d.Ctx, "newcomer", nil)
	rig.Check(t, err)

	for i, q := range queues {
		d.SendText(other, q, "meanwhile")
		select {
		case <-inFlight[i].Done():
			t.Errorf("without NATS, the send to %s was answered: %v", q, inFlight[i].Wait(d.Ctx))
		default:
		}
	}
	time.Sleep(time.Until(began.Add(2*d.Settings.Cluster.Lease + time.Second))) // the purge has had its time, and must not come later
	proxy.SetDown(false)
	_ = rig.Next(t, purged) // it succeeds only if the queue was that gateway's own, and empty
	for i, q := range queues {
		rig.Check(t, inFlight[i].Wait(d.Ctx))
		d.ExpectStored(other, q, "meanwhile", "in flight")
	}
	rig.Eventually(t, "the newcomer has its mailbox", func() bool { return d.TrySend(other, "newcomer", nil) == nil })
}

func TestAResendThatCannotBeCheckedIsNotSaidToBeRefused(t *testing.T) {
	var toNATS *rig.Proxy
	d := clustered.start(t, withProxyToNATS(&toNATS))
	proxy := rig.NewProxy(t, d.nodes[2].address)
	a := d.Connect("a", nil, testbed.Via(proxy))
	proxy.Stall()
	receipt, err := a.Send(d.Ctx, "queue:q", nil)
	rig.Check(t, err)
	rig.Eventually(t, "it is kept", func() bool { return d.metric("mooring_queue_kept_total", "") == 1 })
	d.SendText(d.Connect("b", nil, at(d.nodes[2])), "queue:q", "its gateway has had the answer by now")
	toNATS.SetDown(true)
	rig.Eventually(t, "the gateway is not ready", func() bool { return d.nodes[2].gateway.Ready() != nil })
	proxy.Cut()
	if err := receipt.Wait(d.Ctx); !errors.Is(err, agent.ErrTimeout) || errors.Is(err, agent.ErrBusy) {
		t.Errorf("the receipt: %v", err)
	}
}

func TestAGatewayWithAFullDiskGivesItsPartitionsAway(t *testing.T) {
	d := clustered.start(t, func(d *fixture) { d.nodes[2].disk = &disk{FS: d.disk.FS} })
	d.nodes[2].disk.full.Store(true)
	rig.Eventually(t, "it has none", func() bool { return d.metricOf(d.nodes[2], "mooring_partition_owned", "") == 0 })
	a := d.Connect("a", nil, at(d.nodes[2]))
	for _, q := range d.spread("queue:q") {
		d.SendText(a, q, "x")
	}
}

func TestATransactionSpansAllPartitions(t *testing.T) {
	d := clustered.start(t)
	a, ins, outs := d.ConnectAs(testbed.Admin("admin"), nil), d.spread("queue:in"), d.spread("queue:out")
	var subs []*agent.Subscription
	for _, in := range ins {
		d.SendText(a, in, "job")
		subs = append(subs, d.Subscribe(a, in, byClient))
	}
	work := func(body string, dests ...string) error {
		tx := a.Begin()
		for _, sub := range subs {
			rig.Check(t, tx.Ack(d.Expect(sub, body)))
		}
		for _, dest := range dests {
			rig.Check(t, tx.Send(dest, agent.Text("done")))
		}
		return tx.Commit(d.Ctx)
	}
	d.ExpectError(work("job", append(outs, "never-seen")...), agent.ErrNobody)
	rig.Check(t, work("job!", outs...))
	for i := range ins {
		d.ExpectStored(a, ins[i])
		d.ExpectStored(a, outs[i], "done")
	}
}

func TestDeadLettersComeFromEveryPartitionAndGoBack(t *testing.T) {
	d := clustered.start(t, func(d *fixture) { d.Settings.Queues.Tries = 1 })
	a, queues, topics := d.ConnectAs(testbed.Admin("admin"), nil), d.spread("queue:q"), d.spread("topic:t")
	var subs []*agent.Subscription
	for i := range queues {
		subs = append(subs, d.Subscribe(a, queues[i], byClient),
			d.Subscribe(a, topics[i], agent.SubscribeOptions{Durable: fmt.Sprint(i), Ack: agent.ClientAck}))
	}
	for i := range queues {
		d.SendText(a, queues[i], "poison")
		d.SendText(a, topics[i], "poison")
	}
	tx := a.Begin()
	for _, sub := range subs {
		rig.Check(t, tx.Ack(d.Expect(sub, "poison")))
	}
	tx.Rollback()
	d.ExpectStored(a, "queue:dead-letters", slices.Repeat([]string{"poison"}, len(subs))...)
	if n, err := a.Replay(d.Ctx, "", ""); n != len(subs) || err != nil {
		t.Errorf("Replay = %d, %v", n, err)
	}
	for _, sub := range subs {
		d.Expect(sub, "poison")
	}
	d.ExpectStored(a, "queue:dead-letters")
}

func TestADurableSubscriptionTakesItsMessagesToItsNewTopic(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		d := on.start(t, func(d *fixture) { d.Settings.Cluster.Partitions = 3 })
		a, topics, durable := d.ConnectAs(testbed.Admin("admin"), nil), d.spread("topic:t"), agent.SubscribeOptions{Durable: "d", Ack: agent.ClientAck}
		sub := d.Subscribe(a, topics[0], durable)
		var want []string
		for i := range 1200 { // several turns' worth
			want = append(want, strconv.Itoa(i))
			_, err := a.Send(d.Ctx, topics[0], agent.Text(want[i]))
			rig.Check(t, err)
		}
		d.SendText(a, topics[0], "last")
		d.Expect(sub, "0")
		rig.Check(t, sub.Close(d.Ctx))

		sub = d.Subscribe(a, topics[1], durable)
		d.SendText(a, topics[0], "old topic")
		d.SendText(a, topics[1], "new topic")
		want[0] = "0!"
		d.Expect(sub, append(want, "last", "new topic")...)
		if n, err := a.Purge(d.Ctx, "durable:admin:d"); n != len(want)+2 || err != nil {
			t.Errorf("Purge = %d, %v", n, err)
		}
	})
}

func TestTheListAndTheLimitsCoverAllPartitions(t *testing.T) {
	const count = 6000 // more than a page in each
	d := clustered.start(t, func(d *fixture) { d.Settings.Queues.TotalMessages, d.Settings.Cluster.Lease = count, 2*time.Second })
	a := d.ConnectAs(testbed.Admin("admin"), nil)
	var want, got []string
	var receipts []*agent.Receipt
	for i := range count {
		want = append(want, fmt.Sprintf("queue:%0128d", i))
		receipt, err := a.Send(d.Ctx, want[i], nil)
		rig.Check(t, err)
		receipts = append(receipts, receipt)
	}
	for _, receipt := range receipts {
		rig.Check(t, receipt.Wait(d.Ctx))
	}
	for q, err := range a.Queues(d.Ctx) {
		rig.Check(t, err)
		got = append(got, q.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%d queues are listed, want %d in order", len(got), count)
	}
	tries := 0
	rig.Eventually(t, "the limit holds", func() bool {
		time.Sleep(cluster.Beat(d.Settings.Cluster))
		tries++
		return errors.Is(d.TrySend(a, want[0], nil), agent.ErrQueueFull)
	})
	if tries > count/10 {
		t.Errorf("it took %d more messages", tries)
	}
}
