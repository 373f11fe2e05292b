package messaging

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// These tests are about more work than the store takes: a paused NATS, or a stalled disk.

// A gate holds up whoever passes it, while it is shut.
type gate struct {
	mu   sync.Mutex
	open chan struct{} // nil unless it is shut
}

// shut returns the function that opens it again, as the end of the test does.
func (g *gate) shut(t *testing.T) (open func()) {
	opened := make(chan struct{})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open = opened
	open = sync.OnceFunc(func() { close(opened) })
	t.Cleanup(open)
	return open
}

func (g *gate) pass() {
	g.mu.Lock()
	open := g.open
	g.mu.Unlock()
	if open != nil {
		<-open
	}
}

// A stallingFS has every sync of its new files wait at a gate.
type stallingFS struct {
	vfs.FS
	gate *gate
}

type stallingFile struct {
	vfs.File
	gate *gate
}

func (fs stallingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	return stallingFile{file, fs.gate}, err
}

func (fs stallingFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.ReuseForWrite(from, to, category)
	return stallingFile{file, fs.gate}, err
}

func (f stallingFile) Sync() error {
	f.gate.pass()
	return f.File.Sync()
}

func (f stallingFile) SyncData() error {
	f.gate.pass()
	return f.File.SyncData()
}

func stallingAt(g *gate) func(*fixture) {
	return func(d *fixture) { d.disk.FS = stallingFS{vfs.Default, g} }
}

// within fails the test unless work ends. It gives up sooner than rig.Timeout, since the store stays stalled meanwhile.
func within(t *testing.T, what string, work func() error) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		rig.Check(t, err)
	case <-time.After(time.Minute):
		t.Fatalf("%s waits for the store", what)
	}
}

func TestAStalledDiskHoldsUpOnlyPersistentMessages(t *testing.T) {
	var syncs gate
	d := embedded.start(t, stallingAt(&syncs))
	sender, admin := d.Connect("sender", nil), d.ConnectAs(testbed.Admin("admin"), nil)
	d.SendText(sender, "queue:q", "before")
	resume := syncs.shut(t)
	const count = 10_000 // More calls than the queues take at once.
	var last *agent.Receipt
	for range count {
		last = rig.Must(sender.Send(d.Ctx, "queue:q", nil))
	}
	rig.Eventually(t, "the gateway has taken many", func() bool { return d.metric("mooring_gateway_messages_total", "send") > 1024 })

	config := d.Config(&wire.Claims{Name: "newcomer"})
	config.Handlers = map[string]agent.Handler{"*": testbed.Echo}
	within(t, "a new Agent with a handler", func() error {
		newcomer, err := agent.Connect(d.Ctx, config)
		if err == nil {
			t.Cleanup(newcomer.Close)
		}
		return err
	})
	within(t, "a request to it", func() error {
		_, err := admin.Request(d.Ctx, "newcomer", nil)
		return err
	})
	within(t, "who", func() error {
		_, err := admin.Who(d.Ctx, "newcomer")
		return err
	})
	within(t, "the metrics", func() error {
		_, err := d.nodes[0].metrics.Gather()
		return err
	})
	select {
	case <-last.Done():
		t.Fatalf("a send was answered while the disk was stalled: %v", last.Wait(d.Ctx))
	default:
	}

	resume()
	rig.Check(t, last.Wait(d.Ctx))
	d.SendText(sender, "newcomer", "its mailbox has been made")
	if held := len(d.Bodies(admin, "queue:q", "")); held != count+1 {
		t.Errorf("the queue holds %d messages", held)
	}
}

// A flood is Agents that each send a window's worth to a queue of their own.
type flood struct {
	*fixture
	agents   []*agent.Agent
	receipts [][]*agent.Receipt
}

func (d *fixture) newFlood(agents int, adjust ...func(*agent.Config)) *flood {
	f := &flood{fixture: d, receipts: make([][]*agent.Receipt, agents)}
	for i := range agents {
		f.agents = append(f.agents, d.Connect(fmt.Sprint("sender-", i), nil, adjust...))
	}
	return f
}

func (f *flood) send(count, size int) {
	body := make([]byte, size)
	for range count {
		for i, a := range f.agents {
			m := &agent.Message{Type: strconv.Itoa(len(f.receipts[i])), Body: body}
			f.receipts[i] = append(f.receipts[i], rig.Must(a.Send(f.Ctx, fmt.Sprint("queue:", i), m)))
		}
	}
}

// check waits for every answer, and returns how many sends were refused as busy. Each other one must be in its queue, once.
func (f *flood) check(reader *agent.Agent) (busy int) {
	f.Helper()
	for i, receipts := range f.receipts {
		results := make([]error, len(receipts))
		for n, receipt := range receipts {
			results[n] = receipt.Wait(f.Ctx)
		}
		stored := make(map[string]int)
		for m, err := range reader.Browse(f.Ctx, fmt.Sprint("queue:", i), "") {
			rig.Check(f, err)
			stored[m.Type]++
		}
		for n, err := range results {
			switch copies := stored[strconv.Itoa(n)]; {
			case errors.Is(err, context.DeadlineExceeded):
				f.Fatalf("send %d of Agent %d was never answered", n, i)
			case errors.Is(err, agent.ErrBusy) && copies == 0:
				busy++
			case err != nil || copies != 1:
				f.Fatalf("send %d of Agent %d was answered with %v, and is stored %d times", n, i, err, copies)
			}
		}
	}
	return busy
}

func TestEverySendIsAnsweredTruthfullyWhenTheStoreIsSwamped(t *testing.T) {
	onEach(t, func(t *testing.T, on backend) {
		var syncs gate
		var proxy *rig.Proxy
		d := on.start(t, stallingAt(&syncs), func(d *fixture) {
			d.Settings.Gateway.TotalPending = 256 << 10
			if on == clustered {
				proxy = rig.NewProxy(t, d.Settings.Cluster.NATS[0])
				d.nodes[0].nats = []string{proxy.Addr()}
			}
		})
		f, admin := d.newFlood(8, at(d.nodes[0])), d.ConnectAs(testbed.Admin("admin"), nil, at(d.nodes[len(d.nodes)-1]))
		var resume func()
		if on == clustered {
			proxy.Stall()
			resume = func() { proxy.Cut() }
		} else {
			resume = syncs.shut(t)
		}
		f.send(16, 16<<10)
		rig.Eventually(t, "sends are being refused", func() bool { return d.metric("mooring_gateway_sends_busy_total", "") > 0 })
		resume()
		if f.check(admin) == 0 {
			t.Error("no send was refused")
		}
		d.awaitBalance(d.nodes...)
		rig.Eventually(t, "the gateway is ready", func() bool { return d.nodes[0].gateway.Ready() == nil })
		f.send(1, 1)
		for _, receipts := range f.receipts {
			rig.Check(t, receipts[len(receipts)-1].Wait(d.Ctx))
		}
	})
}
