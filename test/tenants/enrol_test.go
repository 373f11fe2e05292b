package tenants

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// surplus is how many more names than its limit each customer tries to enrol.
	surplus = 10
	// atOnce is how many terminals are being switched on at any time.
	atOnce = 200
)

func TestTwoCustomersEnrolThroughCutsAndACrash(t *testing.T) {
	limit := 1000
	if testing.Short() {
		limit = 100
	}
	d := testbed.New(t).StartTiers(testbed.Tiers{Gateway: []string{"--queues.disk-reserve=1MiB"}})
	r := newRollout(d, limit, d.Gateway)
	r.enrolAll(func() {
		d.Gateway.Stop(os.Kill)
		d.Gateway.Start()
	})
	r.check()
}

func TestTwoCustomersEnrolWhileAClusterLosesAGateway(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for the leases of a dead gateway to end")
	}
	const partitions = 6
	d := testbed.New(t).StartTiers(testbed.Tiers{Gateway: []string{
		"--queues.disk-reserve=1MiB", "--cluster.nats", natsrig.New(t, 1).Settings(partitions).NATS[0],
		"--cluster.replicas=1", "--cluster.lease=2s", fmt.Sprint("--cluster.partitions=", partitions),
	}})
	gateways := []*rig.Process{d.Gateway}
	for range 2 {
		args := slices.Concat(d.Gateway.Args, []string{"--data", t.TempDir()}) // The last of a repeated flag counts.
		gateways = append(gateways, testbed.StartOnFreePort(d.Command("gateway", args...), "gateway"))
	}
	rig.Eventually(t, "each gateway owns a third of the partitions", func() bool {
		return !slices.ContainsFunc(gateways, func(p *rig.Process) bool { return p.Metric("mooring_partition_owned") != partitions/3 })
	})
	r := newRollout(d, 200, gateways...)
	r.enrolAll(func() { d.Gateway.Stop(os.Kill) })
	r.check()
}

// A mishap is what happens to a terminal on its first boot, beside the crash of the gateway.
type mishap int

const (
	noMishap          mishap = iota
	cutAtRandom              // Its connections go through a proxy that stalls and cuts them.
	answerLost               // The answer to one of its writes arrives, but the connection breaks before it is read.
	crashBeforeSaving        // It gets a token, and starts again without it.
	crashAfterSaving         // It saves its token, and starts again before it has told the gateway.
	rivals                   // Two more terminals ask for its name at the same time.
	mishaps                  // their number
)

// A terminal is one name, and what the devices that asked for it have got.
type terminal struct {
	name     string
	number   int
	customer *customer
	mishap   mishap
	secret   []byte // nil for every other terminal

	mu       sync.Mutex
	received []string // every token that a device was sent
	enrolled []string // the tokens with which Enrol succeeded
}

// A rollout is the first boot of all the terminals of two customers.
type rollout struct {
	*testbed.Deployment
	limit     int
	admin     *agent.Agent
	customers []*customer
	terminals []*terminal
	proxies   map[string]*rig.Proxy // by the address of their gateway
}

// newRollout issues the customers' tokens. Their operators then label each name, and send it mail.
func newRollout(d *testbed.Deployment, limit int, gateways ...*rig.Process) *rollout {
	r := &rollout{Deployment: d, limit: limit, admin: d.ConnectToken(bootstrap(d)), proxies: make(map[string]*rig.Proxy)}
	r.customers = newCustomers(d, r.admin, limit)
	for _, gateway := range gateways {
		r.proxies[gateway.Ready["gateway"]] = rig.NewProxy(d, gateway.Ready["gateway"])
	}
	for n := range limit + surplus {
		for _, c := range r.customers {
			t := &terminal{name: fmt.Sprintf("%s/door-%04d", c.name, n), number: n, customer: c, mishap: mishap(n/2) % mishaps}
			if n%2 == 0 {
				t.secret = []byte("the serial number of " + t.name)
			}
			r.terminals = append(r.terminals, t)
		}
	}
	for _, c := range r.customers {
		operator := d.ConnectToken(c.operator)
		var registrations []*wire.Registration
		for _, t := range r.terminalsOf(c) {
			registrations = append(registrations, &wire.Registration{Name: t.name, Labels: t.labels()})
		}
		_, err := operator.Register(d.Ctx, registrations...)
		d.Check(err)
		r.forEach(r.terminalsOf(c), func(t *terminal) error { return d.TrySend(operator, t.name, agent.Text(t.mail())) })
		operator.Close()
	}
	return r
}

func (t *terminal) labels() map[string]string {
	return map[string]string{"floor": fmt.Sprint(t.number % 7), "owner": t.customer.name}
}

func (t *terminal) mail() string { return "welcome, " + t.name }

func (r *rollout) terminalsOf(c *customer) []*terminal {
	return slices.DeleteFunc(slices.Clone(r.terminals), func(t *terminal) bool { return t.customer != c })
}

// tryEach calls do for atOnce terminals at a time, and returns their errors.
func tryEach(terminals []*terminal, do func(*terminal) error) error {
	errs := make([]error, len(terminals))
	slots := make(chan struct{}, atOnce)
	var running sync.WaitGroup
	for i, t := range terminals {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			if err := do(t); err != nil {
				errs[i] = fmt.Errorf("%s: %w", t.name, err)
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

// forEach is tryEach that fails the test.
func (r *rollout) forEach(terminals []*terminal, do func(*terminal) error) {
	r.Helper()
	if err := tryEach(terminals, do); err != nil {
		r.Fatalf("%.3000v", err)
	}
}

// enrolAll switches all terminals on, and calls crash once half of them have enrolled.
func (r *rollout) enrolAll(crash func()) {
	ctx, stop := context.WithCancel(r.Ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var cuts, finished atomic.Int64
	running.Go(func() { cuts.Store(int64(r.keepCutting(ctx))) })

	halfway := make(chan struct{})
	result := make(chan error, 1)
	running.Go(func() {
		result <- tryEach(r.terminals, func(t *terminal) error {
			err := r.firstBoot(ctx, t)
			if finished.Add(1) == int64(len(r.terminals)/2) {
				close(halfway)
			}
			return err
		})
	})
	rig.Next(r, halfway)
	crash()
	if err := rig.Next(r, result); err != nil {
		r.Fatalf("%.3000v", err)
	}
	stop()
	running.Wait()
	if cuts.Load() == 0 {
		r.Error("the proxies have cut no connection")
	}
}

// keepCutting has the proxies hold back the gateways' answers and then cut, again and again. It returns how many connections they have cut.
func (r *rollout) keepCutting(ctx context.Context) (cuts int) {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for tick := 0; ctx.Err() == nil || tick%10 == 1; tick++ { // It does not end between a stall and its cut.
		<-ticker.C
		for _, proxy := range r.proxies {
			switch tick % 10 {
			case 0:
				proxy.Stall()
			case 1:
				cuts += proxy.Cut()
			}
		}
	}
	return cuts
}

var errCrashed = errors.New("the terminal has crashed")

// firstBoot enrols a terminal through its mishap. A refusal is no error here, since check counts those.
func (r *rollout) firstBoot(ctx context.Context, t *terminal) error {
	config := r.enrolConfig(t, t.secret)
	save := config.SaveToken
	switch t.mishap {
	case cutAtRandom:
		config.Dial = func(ctx context.Context, network, gateway string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, r.proxies[gateway].Addr())
		}
	case answerLost:
		config.Dial = loseAnswer(1 + t.number/2/int(mishaps)%maxWrites)
	case crashBeforeSaving:
		crashing := config
		crashing.SaveToken = func(token string) error { return errors.Join(save(token), errCrashed) }
		if err := t.enrol(ctx, crashing); !errors.Is(err, errCrashed) {
			return err
		}
	case crashAfterSaving:
		var crash context.CancelFunc
		ctx, crash = context.WithCancel(ctx)
		defer crash()
		config.SaveToken = func(token string) error {
			crash()
			return save(token)
		}
	case rivals:
		configs := []agent.Config{config, r.enrolConfig(t, nil), r.enrolConfig(t, []byte("the serial number of a rival"))}
		errs := make([]error, len(configs))
		var asking sync.WaitGroup
		for i, config := range configs {
			asking.Go(func() { errs[i] = t.enrol(ctx, config) })
		}
		asking.Wait()
		return errors.Join(errs...)
	case noMishap, mishaps:
	}
	return t.enrol(ctx, config)
}

// enrolConfig returns the configuration in a factory image, for a device that asks for the terminal's name.
func (r *rollout) enrolConfig(t *terminal, secret []byte) agent.Config {
	config := r.TokenConfig(t.customer.enrolment)
	config.Enrolment = &agent.Enrolment{Name: t.name, Secret: secret}
	config.SaveToken = func(token string) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.received = append(t.received, token)
		return nil
	}
	return config
}

func (t *terminal) enrol(ctx context.Context, config agent.Config) error {
	token, err := agent.Enrol(ctx, config)
	if errors.Is(err, agent.ErrForbidden) {
		return nil
	} else if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.enrolled = append(t.enrolled, token)
	return nil
}

// maxWrites is more than the writes of an enrolment, from the start of TLS to the confirmation.
const maxWrites = 7

// loseAnswer returns a Config.Dial whose connection breaks when something arrives after the nth write. Later connections work.
func loseAnswer(nth int) func(context.Context, string, string) (net.Conn, error) {
	var dials atomic.Int64
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil || dials.Add(1) > 1 {
			return conn, err
		}
		return &losingConn{Conn: conn, nth: int64(nth)}, nil
	}
}

type losingConn struct {
	net.Conn
	nth    int64
	writes atomic.Int64
}

func (c *losingConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}

func (c *losingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if c.writes.Load() >= c.nth {
		c.Close()
		return 0, net.ErrClosed
	}
	return n, err
}
