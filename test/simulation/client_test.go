package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
	"github.com/mooring/mooring/test/faults"
)

// A client is an application with one token. It runs one process after another.
type client struct {
	*machine
	world *world
	role  role

	down    condition  // no process starts while it is active
	slow    condition  // its handlers take half a second each
	stuck   condition  // its handlers do not return
	bursts  chan burst // for a sender
	started atomic.Bool

	mu      sync.Mutex
	process *clientProcess // nil while none runs
}

// A role is what a client's processes do.
type role struct {
	// hasMailbox gives the Agent handlers for what is sent to its name.
	hasMailbox bool
	// competes says that it shares a queue with another consumer. Such a client only ever
	// crashes: Close would hand its prefetched messages back unmarked, and the other consumer
	// would rightly get them after later ones, which the checker takes for a swap.
	competes bool
	// start subscribes, and starts the process's goroutines.
	start func(*clientProcess)
}

// A clientProcess is one run of a client, with one Agent.
type clientProcess struct {
	*client
	id      string // names it in the history
	host    *host
	agent   *agent.Agent // set before the role starts
	online  atomic.Pointer[agent.Agent]
	random  *rand.Rand // for the role's start, and then for one of its goroutines
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	crashed atomic.Bool
	calls   atomic.Int64
}

// supervise keeps a process running whenever the client is not down, until ctx ends.
func (c *client) supervise(ctx context.Context, random *rand.Rand) {
	// A process that has crashed closes its Agent in the background, without a network.
	var processes sync.WaitGroup
	defer processes.Wait()
	for run := 1; ctx.Err() == nil; run++ {
		c.down.waitOut(ctx)
		p := c.newProcess(ctx, run, random)
		exited := make(chan struct{})
		processes.Go(func() {
			defer close(exited)
			p.run()
		})
		<-p.ctx.Done()
		if !p.crashed.Load() {
			<-exited
		}
	}
}

func (c *client) newProcess(ctx context.Context, run int, random *rand.Rand) *clientProcess {
	p := &clientProcess{
		client: c, id: fmt.Sprintf("%s#%d", c.name, run), random: split(random),
		host: &host{network: c.world.network, machine: c.machine},
	}
	p.ctx, p.stop = context.WithCancel(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.process = p
	return p
}

// current returns the process that runs, or nil.
func (c *client) current() *clientProcess {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil || c.process.ctx.Err() != nil {
		return nil
	}
	return c.process
}

// crash ends the process without telling its gateway, which may or may not see the connection close.
func (p *clientProcess) crash(closeSockets bool) {
	p.host.kill(closeSockets)
	p.crashed.Store(true)
	p.stop()
}

func (p *clientProcess) run() {
	defer p.host.kill(true)
	err := p.connect()
	if err != nil {
		p.check("connect", err)
		<-p.ctx.Done()
		return
	}
	p.online.Store(p.agent)
	p.role.start(p)
	p.started.Store(true)
	select {
	case <-p.agent.Done():
		p.check("stay connected", p.agent.Status().Err)
		<-p.ctx.Done()
	case <-p.ctx.Done():
	}
	p.agent.Close()
	p.workers.Wait()
}

func (p *clientProcess) connect() error {
	w := p.world
	token, err := w.key.Issue(&wire.Claims{Name: p.name}, time.Now())
	if err != nil {
		return err
	}
	var addresses []string
	for _, g := range w.gateways {
		addresses = append(addresses, g.address().String())
	}
	first := p.random.IntN(len(addresses))
	config := agent.Config{
		Token: token.Text(), NoLogin: true, NoTLS: !w.settings.TLS, Dial: p.host.dialGateway,
		Gateways: slices.Concat(addresses[first:], addresses[:first]), Logger: w.recorder.logger(p.ctx, p.id),
	}
	if p.role.hasMailbox {
		config.Handlers = p.mailboxHandlers()
	}
	return p.call("connect", func() (err error) {
		p.agent, err = agent.Connect(p.ctx, config)
		return err
	})
}

// call makes a call that has no deadline, and records it so that the checker can tell if it never returns.
func (p *clientProcess) call(what string, call func() error) error {
	e := faults.Event{What: faults.Called, Sender: p.id, Flow: what, N: int(p.calls.Add(1))}
	p.world.recorder.record(e)
	err := call()
	e.What = faults.Answered
	p.world.recorder.record(e)
	return err
}

// check fails the run on an error that no fault excuses, unless the process is ending.
func (p *clientProcess) check(what string, err error) {
	if err != nil && p.ctx.Err() == nil {
		p.world.recorder.failf("%s could not %s: %v", p.id, what, err)
	}
}
