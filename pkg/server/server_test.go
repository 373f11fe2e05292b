package server_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var key = token.NewKey()

func settings(t *testing.T) server.Settings { return testbed.Settings(t, key) }

type running struct {
	*server.Server
	stop func()
}

func start(t *testing.T, s server.Settings, tiers server.Tiers) running {
	t.Helper()
	srv, stop := testbed.Serve(t, s, tiers, nil)
	return running{srv, stop}
}

func (r running) get(t *testing.T, path string) (int, string) {
	t.Helper()
	return rig.Get(t, "http://"+r.Addresses().HTTP.String()+path)
}

func tokenOf(t *testing.T, name string) string {
	t.Helper()
	issued, err := key.Issue(&wire.Claims{Name: name, Admin: true}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return issued.Text()
}

func connect(t *testing.T, name string, config agent.Config) *agent.Agent {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	config.Token = tokenOf(t, name)
	a, err := agent.Connect(ctx, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	return a
}

func awaitSession(t *testing.T, a *agent.Agent) {
	t.Helper()
	rig.Eventually(t, "the gateway knows the session of "+a.Name(), func() bool {
		terminal, err := a.Who(t.Context(), a.Name())
		return err == nil && terminal.Session != nil
	})
}

func TestLoginServesWithoutAGatewayAndJoinsOneLater(t *testing.T) {
	t.Parallel()
	s := settings(t)
	s.Balancers = []string{start(t, s, server.Balancer).Addresses().Balancer.String()}
	login := start(t, s, server.Login)
	rig.Eventually(t, "the login server is ready", func() bool { return login.Ready() == nil })

	loggedIn := make(chan struct{})
	signal := sync.OnceFunc(func() { close(loggedIn) })
	var gateway sync.WaitGroup
	gateway.Go(func() {
		<-loggedIn
		start(t, s, server.Gateway)
	})
	a := connect(t, "early", agent.Config{Server: s.Balancers[0], OnChange: func(status agent.Status) {
		if status.State == agent.Heartbeating {
			signal()
		}
	}})
	gateway.Wait()
	awaitSession(t, a)
}

func TestLoginReachesAGatewayThatAdvertisesWhatItCannotReach(t *testing.T) {
	t.Parallel()
	s := settings(t)
	s.Balancers = []string{start(t, s, server.Balancer).Addresses().Balancer.String()}
	hidden := s
	hidden.Advertise = "127.0.0.2" // where it does not listen
	s.Gateways = []string{start(t, hidden, server.Gateway).Addresses().Gateway.String()}
	start(t, s, server.Login)
	awaitSession(t, connect(t, "inside", agent.Config{Server: s.Balancers[0], Gateways: s.Gateways}))
}

func TestAllTiersWorkBehindANATThatDoesNotLoopBack(t *testing.T) {
	t.Parallel()
	s := settings(t)
	s.Advertise = "127.0.0.2" // where nothing listens
	up := start(t, s, server.All)
	local, ok := config.Settings(s).ReadLocal()
	if !ok {
		t.Fatal("it left no word for local commands")
	}
	a := connect(t, "local", agent.Config{Server: local.Balancer, Gateways: []string{local.Gateway}})
	awaitSession(t, a)
	servers, err := a.Servers(t.Context())
	if err != nil || len(servers) != 2 {
		t.Fatalf("Servers = %v, %v", servers, err)
	}
	for _, listed := range servers {
		if !strings.HasPrefix(listed.Address, "127.0.0.2:") {
			t.Errorf("%v does not advertise", listed)
		}
	}
	up.stop()
	if _, ok := config.Settings(s).ReadLocal(); ok {
		t.Error("its word for local commands outlives it")
	}
}

func TestReadinessSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	silent, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	s := settings(t)
	s.Balancers = []string{silent.LocalAddr().String()}
	s.Queues.DiskReserve = 1 << 60
	gateway := start(t, s, server.Gateway)
	if status, body := gateway.get(t, "/readyz"); status != http.StatusServiceUnavailable ||
		!strings.Contains(body, s.Balancers[0]) || !strings.Contains(body, "disk") {
		t.Errorf("/readyz: %d %s; want the balancer's address and the disk", status, body)
	}
	if status, body := gateway.get(t, "/healthz"); status != http.StatusOK {
		t.Errorf("/healthz: %d %s", status, body)
	}
}

func TestLoginFindsTheGatewayWhileOneBalancerIsDown(t *testing.T) {
	t.Parallel()
	down, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer down.Close()
	s := settings(t)
	s.Balancers = []string{down.Addr().String(), start(t, s, server.Balancer).Addresses().Balancer.String()}
	start(t, s, server.Gateway)
	start(t, s, server.Login)
	awaitSession(t, connect(t, "door", agent.Config{Server: s.Balancers[1]}))
}

func TestDrainFailsReadinessAndFinishesRequests(t *testing.T) {
	t.Parallel()
	s := settings(t)
	s.Gateway.Drain = time.Minute
	up := start(t, s, server.All)
	asked, mayAnswer := make(chan struct{}), make(chan struct{})
	config := agent.Config{Server: up.Addresses().Balancer.String(), Handlers: map[string]agent.Handler{
		"*": func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
			close(asked)
			select {
			case <-mayAnswer:
			case <-ctx.Done():
			}
			return agent.Text("done"), nil
		},
	}}
	caller := connect(t, "caller", config)
	connect(t, "worker", config)

	var work sync.WaitGroup
	defer work.Wait()
	defer close(mayAnswer)
	work.Go(func() {
		if reply, err := caller.Request(t.Context(), "worker", nil); err != nil || reply.Text() != "done" {
			t.Errorf("Request = %v, %v", reply, err)
		}
	})
	<-asked
	work.Go(up.stop)
	rig.Eventually(t, "the gateway takes no more connections", func() bool {
		conn, err := net.Dial("tcp", up.Addresses().Gateway.String())
		if err == nil {
			conn.Close()
		}
		return err != nil
	})
	if status, body := up.get(t, "/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz: %d %s", status, body)
	}
}

func TestFailedStartFreesAllThatItTook(t *testing.T) {
	t.Parallel()
	taken, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	s := settings(t)
	s.Login.Port = taken.LocalAddr().(*net.UDPAddr).Port // the last to be bound
	if _, err := server.New(s, server.All, nil); err == nil || !strings.Contains(err.Error(), "login.port") {
		t.Fatalf("New = %v, want the key of the port that is taken", err)
	}
	s.Login.Port = 0
	start(t, s, server.All)
}

func TestCloseMayFollowRunAndItself(t *testing.T) {
	t.Parallel()
	s := settings(t)
	ran := start(t, s, server.All)
	ran.stop()
	next := start(t, s, server.All)
	rig.Check(t, errors.Join(ran.Close(), ran.Close()))
	if local, _ := config.Settings(s).ReadLocal(); local.Gateway != next.Addresses().Gateway.String() {
		t.Errorf("a late Close has taken its successor's word for commands: %+v", local)
	}
}

func TestOnlyAllTiersMakeAKeyAndOnlyInTheDataFolder(t *testing.T) {
	t.Parallel()
	s := settings(t)
	s.Key, s.Balancer.Port = "", 1
	named := s
	named.KeyFile = s.Data + "/slip.key"
	for tiers, s := range map[server.Tiers]server.Settings{server.Gateway: s, server.All: named} {
		if _, err := server.New(s, tiers, nil); err == nil || !strings.Contains(err.Error(), "no cluster key") {
			t.Errorf("tiers %d: New = %v", tiers, err)
		}
	}
	s.Balancer.Port = 0
	var texts [2]string
	for i := range texts {
		start(t, s, server.All).stop()
		content, err := os.ReadFile(config.Settings(s).KeyPath())
		if err != nil {
			t.Fatal(err)
		}
		texts[i] = string(content)
	}
	if texts[0] != texts[1] {
		t.Error("a restart changed the key")
	}
}

func Example() {
	settings := server.DefaultSettings()
	settings.Data = "/var/lib/mooring"
	s, err := server.New(settings, server.All, nil)
	if err == nil {
		err = s.Run(context.Background())
	}
	fmt.Println(err)
}
