package soak

import (
	"bufio"
	"context"
	crand "crypto/rand"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/app/simulator"
	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// kinds are what a load counts, each when it has worked from end to end.
var kinds = []string{"links", "lossy logins", "notifications", "requests", "mail", "topic messages", "jobs", "durable messages", "positions", "STOMP visits"}

const (
	agents        = 40
	lossy         = 40
	meanLife      = 6 * time.Second
	attemptWithin = 5 * time.Second
)

// A load is the clients. Servers restart and connections are cut, so any call may fail;
// but a persistent message that has its receipt must arrive.
type load struct {
	t       *testing.T
	servers *testbed.Deployment
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu   sync.Mutex
	done map[string]int
	owed map[string]bool // persistent messages that are sent and not yet consumed
}

func startLoad(t *testing.T, d *testbed.Deployment) *load {
	l := &load{t: t, servers: d, done: make(map[string]int), owed: make(map[string]bool)}
	l.ctx, l.stop = context.WithCancel(t.Context())
	proxy := rig.NewProxy(t, d.Addr["gateway"])
	l.startServices(proxy.Addr())
	t.Cleanup(l.workers.Wait)
	l.every(7*time.Second, func(context.Context) { proxy.Cut() })
	for i := range agents {
		l.live(func(ctx context.Context) { l.runAgent(ctx, i, proxy.Addr()) })
	}
	for i := range lossy {
		l.live(func(ctx context.Context) { l.runLossy(ctx, i) })
	}
	for _, protocol := range []string{"jt808", "gt06"} {
		l.live(func(ctx context.Context) {
			config := simulator.VehicleConfig{Protocol: protocol, Address: d.Addr[protocol], Count: 10, Every: time.Second}
			_ = rig.Must(simulator.NewVehicleFleet(config)).Run(ctx)
		})
	}
	return l
}

// every repeats an attempt until the load stops.
func (l *load) every(pause time.Duration, attempt func(context.Context)) {
	l.workers.Go(func() {
		for ; l.ctx.Err() == nil; time.Sleep(pause) {
			ctx, cancel := context.WithTimeout(l.ctx, attemptWithin)
			attempt(ctx)
			cancel()
		}
	})
}

// live runs a client for one random life after another.
func (l *load) live(run func(context.Context)) {
	l.workers.Go(func() {
		for l.ctx.Err() == nil {
			ctx, cancel := context.WithTimeout(l.ctx, rand.N(2*meanLife))
			run(ctx)
			<-ctx.Done()
			cancel()
		}
	})
}

func (l *load) count(kind string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.done[kind]++
}

func (l *load) counts() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.done)
}

func (l *load) owe(id string, owed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.owed[id] = true
	if !owed {
		delete(l.owed, id)
	}
}

func (l *load) finish() {
	l.stop()
	l.workers.Wait()
	rig.Eventually(l.t, "all that has a receipt is consumed", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.owed) == 0
	})
}

// counting returns a handler that counts what it gets, and answers requests.
func (l *load) counting(kind string) agent.Handler {
	return func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		l.count(kind)
		l.owe(m.CorrelationID, false)
		return agent.Text("done"), nil
	}
}

// startServices starts the Agents that stay: a worker, whose connection is cut, and an office that sends.
func (l *load) startServices(proxy string) {
	config := l.servers.Config(&wire.Claims{Name: "worker"})
	config.Gateways, config.Handlers = []string{proxy}, map[string]agent.Handler{"*": l.counting("notifications")}
	worker, office := l.servers.ConnectWith(config), l.servers.ConnectWith(l.servers.Config(&wire.Claims{Name: "office"}))
	for dest, options := range map[string]agent.SubscribeOptions{
		"queue:jobs":   {Handler: l.counting("jobs")},
		"topic:news":   {Handler: l.counting("durable messages"), Durable: "archive"},
		name.Positions: {Handler: l.counting("positions"), Durable: "tracks"},
	} {
		_, err := worker.Subscribe(l.ctx, dest, options)
		rig.Check(l.t, err)
	}

	send := func(ctx context.Context, to string, m *agent.Message) {
		l.owe(m.CorrelationID, m.CorrelationID != "")
		receipt, err := office.Send(ctx, to, m)
		if err != nil || receipt.Wait(ctx) != nil {
			l.owe(m.CorrelationID, false)
		}
	}
	anyone := func() string { return fmt.Sprint("terminal-", rand.N(agents)) }
	l.every(40*time.Millisecond, func(ctx context.Context) {
		body := make([]byte, rand.N(24<<10)) // enough to take the store through its logs and tables again and again
		crand.Read(body)
		send(ctx, "queue:jobs", &agent.Message{Body: body, CorrelationID: crand.Text(), Priority: new(rand.N(10)), Delay: rand.N(time.Second)})
	})
	l.every(200*time.Millisecond, func(ctx context.Context) {
		send(ctx, "topic:news", &agent.Message{CorrelationID: crand.Text(), Properties: map[string]any{"rank": rand.N(10)}})
		send(ctx, anyone(), &agent.Message{TTL: 10 * time.Second})
		send(ctx, "queue:unread", &agent.Message{TTL: 10 * time.Second})
	})
	l.every(50*time.Millisecond, func(ctx context.Context) {
		if _, err := office.Request(ctx, anyone(), &agent.Message{Type: "ask"}); err == nil {
			l.count("requests")
		}
	})
	l.every(500*time.Millisecond, l.visitBySTOMP)
}

// runAgent is one life of a terminal. Every other one has a new, temporary name each time, and every third a connection that is cut.
func (l *load) runAgent(ctx context.Context, i int, proxy string) {
	config := l.servers.Config(&wire.Claims{Name: fmt.Sprint("terminal-", i), Shared: i%2 == 0})
	config.Handlers = map[string]agent.Handler{"*": l.counting("mail"), "ask": testbed.Echo}
	if i%3 == 0 {
		config.Gateways = []string{proxy}
	}
	a, err := agent.Connect(ctx, config)
	if err != nil {
		return
	}
	defer a.Close()
	l.count("links")
	_, _ = a.Subscribe(ctx, "topic:news", agent.SubscribeOptions{Selector: fmt.Sprint("rank > ", rand.N(10)), Handler: func(context.Context, *agent.Message) (*agent.Message, error) {
		l.count("topic messages")
		return nil, nil
	}})
	_, _ = a.Subscribe(ctx, a.TemporaryQueue(), agent.SubscribeOptions{})
	for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
		_ = a.Notify(ctx, "worker", agent.Text("reading"))
	}
}

// runLossy is one life of a login session that loses a quarter of its datagrams each way, at times its logout too.
func (l *load) runLossy(ctx context.Context, i int) {
	arrive := sync.OnceFunc(func() { l.count("lossy logins") })
	_ = rig.Must(loginclient.New(loginclient.Config{
		Server: l.servers.Addr["balancer"], Token: l.servers.Issue(&wire.Claims{Name: fmt.Sprint("lossy-", i), Shared: i%2 == 0}),
		Instance: rand.Uint64(), Network: lossyNetwork{},
		OnChange: func(s loginstate.Status) {
			if s.State.LoggedIn() {
				arrive()
			}
		},
	})).Run(ctx)
}

type (
	lossyNetwork struct{ socket.OS }
	lossyConn    struct{ socket.Conn }
)

func (n lossyNetwork) ListenUDP(address netip.AddrPort) (socket.Conn, error) {
	conn, err := n.OS.ListenUDP(address)
	return lossyConn{conn}, err
}

func (c lossyConn) Write(b []byte, path socket.Path) error {
	if rand.N(4) == 0 {
		return nil
	}
	return c.Conn.Write(b, path)
}

func (c lossyConn) Read(b []byte) (int, socket.Path, error) {
	for {
		if n, path, err := c.Conn.Read(b); err != nil || rand.N(4) != 0 {
			return n, path, err
		}
	}
}

// visitBySTOMP sends itself a message in a transaction, and hangs up with that unacknowledged and another transaction open.
func (l *load) visitBySTOMP(ctx context.Context) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.servers.Addr["stomp"])
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, err = fmt.Fprint(conn, strings.Join([]string{
		"CONNECT\naccept-version:1.2\nheart-beat:0,1000\npasscode:" + l.servers.Token(&wire.Claims{Name: "stomp", Shared: true}),
		"SUBSCRIBE\nid:1\ndestination:/temp-queue/own\nack:client",
		"BEGIN\ntransaction:a", "SEND\ntransaction:a\ndestination:/temp-queue/own", "COMMIT\ntransaction:a",
		"BEGIN\ntransaction:b", "SEND\ntransaction:b\ndestination:/queue/jobs", "",
	}, "\n\n\x00"))
	for proxies := bufio.NewScanner(conn); err == nil && proxies.Scan(); {
		if strings.HasSuffix(proxies.Text(), "MESSAGE") {
			l.count("STOMP visits")
			return
		}
	}
}
