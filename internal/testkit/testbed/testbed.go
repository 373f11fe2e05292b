// Package testbed starts a Mooring deployment for a test, and acts as its users would: it issues
// tokens, connects Agents, sends and expects messages, and reads metrics.
//
//	d := testbed.Start(t)
//	a := d.Connect("a", nil)
//	d.SendText(a, "queue:q", "hello")
//	d.Restart()
//
// New prepares a deployment, and one of three methods runs it:
//
//   - Start runs all three tiers in the test's process. With Clustered and AddGateway, several
//     such servers form a cluster.
//   - StartUp runs `mooring up` as a process.
//   - StartTiers runs the balancer, the gateway and two login servers as separate processes.
//
// A test that must build its gateways itself calls only New, and sets Gateways. Everything
// that a deployment starts is stopped when the test ends.
package testbed

import (
	"context"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// A Deployment is the servers of one test, and the means to use them. Its methods fail the test
// instead of returning an error, unless their name starts with Try. It embeds the test, so a
// helper needs no other argument.
type Deployment struct {
	testing.TB
	Ctx  context.Context // ends with the test, or after rig.Timeout
	Key  *token.Key      // issues the tokens
	Logs *rig.Buffer     // what the server of Start or StartUp has logged, across restarts

	// A test may change these before a start or a restart. Processes are configured by flags,
	// and take only the data folder from Settings.
	Settings     server.Settings
	Protocols    []*device.Protocol // tracker protocols beside the built-in ones
	AdminClaims  *wire.Claims       // if set, Start connects Admin with these
	AdminHandler agent.Handler      // the handler of Admin, if any

	// Addr has the address of each listener, under its name in the program's ready line:
	// "balancer", "gateway", "http", "stomp", "openwire", or a tracker protocol such as "gt06".
	Addr map[string]string
	// Gateways are the addresses that new Agents are given, one each, in turn. While there are
	// none, Agents log in and learn the gateways from the servers, as they do in the field.
	Gateways []string

	// Start sets these.
	Server *server.Server
	Admin  *agent.Agent

	Processes

	stop   func()
	agents *atomic.Int64 // counts the Agents that have been configured
}

// An Option changes the settings before the first start.
type Option = func(*server.Settings)

// New returns a deployment that has not started, with a new key and the settings of the function Settings.
func New(t testing.TB, options ...Option) *Deployment {
	key := token.NewKey()
	d := &Deployment{
		TB: t, Ctx: rig.Context(t), Key: key, Logs: new(rig.Buffer),
		Settings: Settings(t, key), agents: new(atomic.Int64),
	}
	t.Cleanup(d.showLogsOnFailure)
	d.Apply(options...)
	return d
}

// Start returns a deployment that runs in this process.
func Start(t testing.TB, options ...Option) *Deployment {
	t.Helper()
	return New(t, options...).Start()
}

// Settings returns the defaults with free ports, a new data folder, and a disk reserve that any machine has.
func Settings(t testing.TB, key *token.Key) server.Settings {
	s := server.DefaultSettings()
	s.Data = t.TempDir()
	s.Key = key.Text()
	s.Queues.DiskReserve = 1 << 20
	s.HTTP.Listen = "0"
	s.Balancer.Port, s.Login.Port, s.Gateway.Port = 0, 0, 0
	return s
}

// Clustered starts a NATS server, and returns the option that makes a gateway the first of a new cluster on it.
func Clustered(t testing.TB, partitions int) Option {
	cluster := natsrig.New(t, 1).Settings(partitions)
	return func(s *server.Settings) { s.Cluster = cluster }
}

// Apply changes the settings for the next start.
func (d *Deployment) Apply(options ...Option) {
	for _, option := range options {
		option(&d.Settings)
	}
}

// UseKey makes key the one that issues tokens, and the one that the next start runs with.
func (d *Deployment) UseKey(key *token.Key) {
	d.Key = key
	d.Settings.Key = key.Text()
}

// Start runs all three tiers in this process, and returns d once they are ready.
func (d *Deployment) Start() *Deployment {
	d.Helper()
	d.Server, d.stop = Serve(d, d.Settings, server.All, slog.New(slog.NewTextHandler(d.Logs, nil)), d.Protocols...)
	d.Addr = addresses(d.Server.Addresses(), d.Settings.Devices)
	d.Gateways = []string{d.Addr["gateway"]}
	rig.Eventually(d, "the server is ready", func() bool { return d.Server.Ready() == nil })
	if d.AdminClaims != nil {
		d.Admin = d.ConnectAs(d.AdminClaims, d.AdminHandler)
	}
	return d
}

// Stop closes Admin and shuts down what Start began, in good order.
func (d *Deployment) Stop() {
	if d.Admin != nil {
		d.Admin.Close()
	}
	d.stop()
}

// Restart stops the server and starts it again on the same data. It gets new ports, so other Agents do not follow it.
func (d *Deployment) Restart() {
	d.Helper()
	d.Stop()
	d.Start()
}

// AddGateway starts a further server of a Clustered deployment, with a data folder of its own.
// Clients of the returned deployment connect to that server.
func (d *Deployment) AddGateway(options ...Option) *Deployment {
	d.Helper()
	other := *d
	other.Logs = new(rig.Buffer)
	other.Settings.Data = d.TempDir()
	d.Cleanup(other.showLogsOnFailure)
	other.Apply(options...)
	return other.Start()
}

// Serve runs some tiers in this process until stop is called or the test ends, and returns once they
// serve. It is for tests of the wiring itself; others use Start. The logger may be nil.
func Serve(
	t testing.TB, settings server.Settings, tiers server.Tiers, log *slog.Logger, protocols ...*device.Protocol,
) (_ *server.Server, stop func()) {
	t.Helper()
	s, err := server.New(settings, tiers, log, protocols...)
	rig.Check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := s.Run(ctx); err != nil {
			t.Errorf("the server ended with %v", err)
		}
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		<-ended
	})
	t.Cleanup(stop)
	select {
	case <-s.Started():
	case <-ended:
		t.Fatal("the server ended before it served")
	}
	return s, stop
}

// addresses names each bound address after its field, so that the listener of a new front end needs no change here.
func addresses(bound server.Addresses, trackers []server.Listener) map[string]string {
	named := make(map[string]string)
	for field, value := range reflect.ValueOf(bound).Fields() {
		if address, ok := reflect.TypeAssert[netip.AddrPort](value); ok && address.IsValid() {
			named[strings.ToLower(field.Name)] = address.String()
		}
	}
	for i, listener := range slices.Backward(trackers) { // The first listener of a protocol wins.
		named[listener.Name()] = bound.Devices[i].String()
	}
	return named
}

// Check fails the test on an error.
func (d *Deployment) Check(err error) {
	d.Helper()
	rig.Check(d, err)
}

// Metric returns the value of one of the gateway's series, written as /metrics writes it. A missing series fails the test.
func (d *Deployment) Metric(series string) float64 {
	d.Helper()
	return rig.Metric(d, d.Addr["http"], series)
}

// AwaitMetric waits until one of the gateway's series has the value.
func (d *Deployment) AwaitMetric(series string, want float64) {
	d.Helper()
	rig.Eventually(d, series+" has the expected value", func() bool {
		_, page := rig.Get(d, "http://"+d.Addr["http"]+"/metrics")
		value, found := rig.FindMetric(page, series)
		return found && value == want
	})
}

func (d *Deployment) showLogsOnFailure() {
	if logs := d.Logs.String(); d.Failed() && logs != "" {
		d.Logf("the server's log:\n%.20000s", logs)
	}
}
