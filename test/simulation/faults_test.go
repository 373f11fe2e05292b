package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mooring/mooring/pkg/agent"
)

// A faultKind is one thing that can go wrong.
type faultKind struct {
	name  string
	needs topology
	// inject starts the fault. It returns nil if the fault finds nothing to act on, such as a
	// crash of a gateway that is down. Otherwise it returns what it hit, and how to end it.
	inject func(w *world, random *rand.Rand) *injected
}

type injected struct {
	target string
	undo   func()
}

// A topology is the kind of world that a fault applies to.
type topology int

const (
	anyTopology topology = iota
	clustered
	embedded
)

var faultKinds = []faultKind{
	{"gateway killed", anyTopology, killGateway},
	{"gateway loses power", anyTopology, cutPower},
	{"gateway stopped", anyTopology, stopGateway},
	{"gateway paused", anyTopology, pauseGateway},
	{"clock stepped", anyTopology, stepClock},
	{"clock stepped across a restart", anyTopology, stepClockAcrossRestart},
	{"disk full", anyTopology, fillDisk},
	{"disk stalled", embedded, stallDisk},
	{"gateway killed on a stalled disk", embedded, killOnStalledDisk},

	{"gateway cut off from NATS", clustered, cutOffFromNATS},
	{"gateway separated from the others", clustered, separateGateway},
	{"NATS paused", clustered, pauseNATS},
	{"NATS restarted", clustered, restartNATS},
	{"NATS drops messages", clustered, inNATS(func(s *natsServer) *condition { return &s.dropping })},
	{"answers to appends lost", clustered, inNATS(func(s *natsServer) *condition { return &s.losingAnswers })},
	{"answers to appends late", clustered, inNATS(func(s *natsServer) *condition { return &s.delayingAnswers })},
	{"appends late", clustered, inNATS(func(s *natsServer) *condition { return &s.delayingAppends })},
	{"JetStream without a leader", clustered, inNATS(func(s *natsServer) *condition { return &s.leaderless })},
	{"JetStream replica behind", clustered, inNATS(func(s *natsServer) *condition { return &s.lagging })},
	{"JetStream full", clustered, inNATS(func(s *natsServer) *condition { return &s.full })},

	{"link reset", anyTopology, onConnection(resetLink)},
	{"link black-holed", anyTopology, onConnection(blackHoleConnection)},
	{"link stalled one way", anyTopology, onConnection(stallLink)},
	{"link reset with its frames arriving late", anyTopology, onConnection(delayLastFrames)},
	{"Agent goes offline and moves", anyTopology, moveAgent},
	{"transaction outlasts the grace", anyTopology, outlastGrace},
	{"Agent crashes", anyTopology, crashAgent},
	{"Agent closes and restarts", anyTopology, closeAgent},

	{"burst of large messages", anyTopology, overload},
	{"queue filled", anyTopology, fillQueue},
	{"slow consumer", anyTopology, slowConsumer},
	{"greedy consumer", anyTopology, greedyConsumer},
}

// both returns a function that calls first and then second.
func both(first, second func()) func() {
	return func() {
		first()
		second()
	}
}

// takeDown keeps a gateway from restarting until the fault ends, if end finds a process to end.
func takeDown(g *gatewayMachine, end func() bool) *injected {
	restart := g.down.begin()
	if !end() {
		restart()
		return nil
	}
	return &injected{g.name, restart}
}

// crashGateway usually loses the gateway's last half second of output to its Agents. Much is then
// committed but not answered, which a crash at a random moment would seldom bring about.
func crashGateway(w *world, g *gatewayMachine, powerLoss bool, random *rand.Rand) *injected {
	if random.IntN(4) == 0 {
		return takeDown(g, func() bool { return g.crash(powerLoss, random) })
	}
	toAgents := func(from, to *conn) bool {
		return from.host.machine == g.machine && (w.nats == nil || to.host.machine != w.nats.machine)
	}
	release := w.network.hold(toAgents)
	defer release()
	time.Sleep(500 * time.Millisecond)
	fault := takeDown(g, func() bool { return g.crash(powerLoss, random) })
	w.network.discard(toAgents)
	return fault
}

func killGateway(w *world, random *rand.Rand) *injected {
	return crashGateway(w, pick(random, w.gateways), false, random)
}

func cutPower(w *world, random *rand.Rand) *injected {
	g := pick(random, w.gateways)
	fault := crashGateway(w, g, true, random)
	if fault != nil {
		fault.undo = both(w.network.isolate(g.machine), fault.undo)
	}
	return fault
}

func stopGateway(w *world, random *rand.Rand) *injected {
	g := pick(random, w.gateways)
	return takeDown(g, g.terminate)
}

// pauseGateway holds all of a gateway's input and output. Goroutines cannot be suspended, so its timers still run.
func pauseGateway(w *world, random *rand.Rand) *injected {
	g := pick(random, w.gateways)
	return &injected{g.name, both(w.network.isolate(g.machine), g.disk.stalled.begin())}
}

const day = 24 * time.Hour

// stepClock sets a gateway's clock, and sets it right again when the fault ends.
func stepClock(w *world, random *rand.Rand) *injected {
	g := pick(random, w.gateways)
	by := pick(random, []time.Duration{10 * time.Second, -10 * time.Second, time.Hour, -time.Hour, 2 * day, -2 * day})
	g.clock.step(by)
	return &injected{g.name + " by " + by.String(), func() { g.clock.step(-by) }}
}

// stepClockAcrossRestart kills a gateway, which comes back with a clock that stays wrong.
func stepClockAcrossRestart(w *world, random *rand.Rand) *injected {
	g := pick(random, w.gateways)
	by := pick(random, []time.Duration{2 * day, 30 * day, -2 * day})
	fault := crashGateway(w, g, false, random)
	if fault != nil {
		g.clock.step(by)
		fault.target += " by " + by.String()
	}
	return fault
}

func fillDisk(w *world, random *rand.Rand) *injected {
	g := pick(random, w.gateways)
	return &injected{g.name, g.disk.full.begin()}
}

func stallDisk(w *world, random *rand.Rand) *injected {
	g := pick(random, w.gateways)
	return &injected{g.name, g.disk.stalled.begin()}
}

// killOnStalledDisk crashes a gateway that has many calls unanswered.
func killOnStalledDisk(w *world, random *rand.Rand) *injected {
	fault := stallDisk(w, random)
	fault.undo = both(func() { w.gateways[0].crash(true, random) }, fault.undo)
	return fault
}

// cutOffFromNATS holds the traffic between one gateway and NATS, in one direction or in both.
func cutOffFromNATS(w *world, random *rand.Rand) *injected {
	g := pick(random, w.gateways)
	direction := pick(random, []string{"both ways", "both ways", "outbound", "inbound"})
	return &injected{g.name + " " + direction, w.network.hold(func(from, to *conn) bool {
		outbound := from.host.machine == g.machine && to.host.machine == w.nats.machine
		inbound := from.host.machine == w.nats.machine && to.host.machine == g.machine
		return outbound && direction != "inbound" || inbound && direction != "outbound"
	})}
}

// separateGateway lasts longer than a lease, so that two gateways each take themselves for
// a partition's owner, and both can write to its log. Only the fence keeps them apart.
func separateGateway(w *world, random *rand.Rand) *injected {
	g := pick(random, w.gateways)
	rejoin := w.nats.separate(g.machine)
	time.Sleep(w.cluster.Lease)
	return &injected{g.name, rejoin}
}

func pauseNATS(w *world, _ *rand.Rand) *injected {
	return &injected{"nats", w.network.isolate(w.nats.machine)}
}

// restartNATS loses all that is on its way to or from NATS. The logs survive.
func restartNATS(w *world, random *rand.Rand) *injected {
	fault := pauseNATS(w, random)
	for _, c := range w.network.connsOf(w.nats.machine) {
		w.network.reset(c, c.peer)
	}
	return fault
}

// inNATS returns the fault that keeps one of the NATS server's conditions active.
func inNATS(field func(*natsServer) *condition) func(*world, *rand.Rand) *injected {
	return func(w *world, _ *rand.Rand) *injected { return &injected{"nats", field(w.nats).begin()} }
}

// onConnection returns the fault that applies act to the Agent's end of one client's connection.
func onConnection(act func(n *network, link *conn, random *rand.Rand) (undo func())) func(*world, *rand.Rand) *injected {
	return func(w *world, random *rand.Rand) *injected {
		c := pick(random, w.clients())
		conns := w.network.connsOf(c.machine)
		if len(conns) == 0 {
			return nil
		}
		return &injected{c.name, act(w.network, conns[0], random)}
	}
}

func resetLink(n *network, link *conn, _ *rand.Rand) (undo func()) {
	n.reset(link, link.peer)
	return func() {}
}

// blackHoleConnection lets nothing through, and resets the connection when the fault ends.
func blackHoleConnection(n *network, link *conn, _ *rand.Rand) (undo func()) {
	release := n.hold(func(from, to *conn) bool { return from == link || to == link })
	return both(func() { n.reset(link, link.peer) }, release)
}

func stallLink(n *network, link *conn, random *rand.Rand) (undo func()) {
	stalled := pick(random, []*conn{link, link.peer})
	return n.hold(func(from, _ *conn) bool { return from == stalled })
}

// delayLastFrames has the Agent lose its connection while its last frames are held up. The
// old gateway reads them when the fault ends, after the Agent has sent them again elsewhere.
func delayLastFrames(n *network, link *conn, _ *rand.Rand) (undo func()) {
	release := n.hold(func(from, _ *conn) bool { return from == link })
	time.Sleep(500 * time.Millisecond)
	n.reset(link)
	return release
}

// moveAgent takes an Agent offline. When it comes back, it tries its last gateway last.
func moveAgent(w *world, random *rand.Rand) *injected { return takeOffline(pick(random, w.clients())) }

// outlastGrace takes a worker offline with a transaction open, until its jobs have gone to the other worker.
func outlastGrace(w *world, random *rand.Rand) *injected {
	worker := pick(random, w.workers)
	resume := worker.stuck.begin()
	defer resume()
	time.Sleep(time.Second) // It gets a job meanwhile.
	fault := takeOffline(worker)
	if fault != nil {
		time.Sleep(w.queues.Grace)
	}
	return fault
}

func takeOffline(c *client) *injected {
	var a *agent.Agent
	p := c.current()
	if p != nil {
		a = p.online.Load()
	}
	if a == nil {
		return nil
	}
	a.SetOnline(false)
	return &injected{p.id, func() { a.SetOnline(true) }}
}

func crashAgent(w *world, random *rand.Rand) *injected {
	p := pick(random, w.clients()).current()
	if p == nil {
		return nil
	}
	restart := p.down.begin()
	p.crash(random.IntN(2) == 0)
	return &injected{p.id, restart}
}

func closeAgent(w *world, random *rand.Rand) *injected {
	candidates := slices.DeleteFunc(w.clients(), func(c *client) bool { return c.role.competes })
	p := pick(random, candidates).current()
	if p == nil {
		return nil
	}
	restart := p.down.begin()
	p.stop()
	return &injected{p.id, restart}
}

// orderBurst reports whether the sender took the order. It takes none while another is waiting.
func orderBurst(sender *client, b burst) bool {
	select {
	case sender.bursts <- b:
		return true
	default:
		return false
	}
}

// overload has all the senders send a few MiB to one destination at once.
func overload(w *world, random *rand.Rand) *injected {
	b := burst{flow: pick(random, flows), count: 4 + random.IntN(8), size: 128 << 10}
	ordered := false
	for _, sender := range w.senders {
		ordered = orderBurst(sender, b) || ordered
	}
	if !ordered {
		return nil
	}
	return &injected{b.flow, func() {}}
}

// fillQueue stops the consumers, and sends more to one destination than it can hold.
func fillQueue(w *world, random *rand.Rand) *injected {
	flow := pick(random, flows)
	if !orderBurst(pick(random, w.senders), burst{flow: flow, count: queueLimit + 10, size: 20}) {
		return nil
	}
	resume := func() {}
	for _, c := range w.consumers {
		resume = both(resume, c.stuck.begin())
	}
	return &injected{flow, resume}
}

func slowConsumer(w *world, random *rand.Rand) *injected {
	c := pick(random, slices.Concat(w.consumers, w.workers))
	return &injected{c.name, c.slow.begin()}
}

// greedyConsumer runs a client that acknowledges nothing, and crashes it when the fault ends.
func greedyConsumer(w *world, random *rand.Rand) *injected {
	m := *w.greedyMachine
	m.name = fmt.Sprint("greedy-", w.greedyRuns.Add(1)) // Two of one name would replace each other.
	c := &client{machine: &m, world: w, role: greedyRole}
	p := c.newProcess(context.Background(), 1, random)
	w.clientGroup.Go(p.run)
	return &injected{p.id, func() { p.crash(random.IntN(2) == 0) }}
}
