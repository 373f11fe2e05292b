package openwire

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mooring/mooring/internal/testkit/javarig"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

func TestFailoverClientsLoseAndDoubleNothing(t *testing.T) {
	skipIfShort(t)
	if runtime.GOOS == "windows" {
		t.Skip("this test sends Unix signals")
	}
	t.Parallel()
	javarig.Need(t)
	for name, signal := range map[string]os.Signal{"killed": os.Kill, "stopped": syscall.SIGTERM} {
		t.Run("one gateway is "+name, func(t *testing.T) {
			t.Parallel()
			d := testbed.New(t)
			restartUnderLoad(d, signal, startGatewayProcess(d))
		})
		t.Run("gateways of a cluster are "+name, func(t *testing.T) {
			t.Parallel()
			d := testbed.New(t)
			nats := natsrig.New(t, 1).Settings(4).NATS[0]
			flags := []string{"--cluster.nats", nats, "--cluster.replicas=1", "--cluster.partitions=4", "--cluster.lease=2s"}
			restartUnderLoad(d, signal, startGatewayProcess(d, flags...), startGatewayProcess(d, flags...))
		})
	}
}

// startGatewayProcess runs `mooring up`. Its OpenWire port stays the same when it is started again.
func startGatewayProcess(d *testbed.Deployment, flags ...string) *rig.Process {
	d.Helper()
	up := []string{
		"up", "--host", rig.Loopback(), "--data", d.TempDir(), "--queues.disk-reserve=1MiB", "--queues.grace=1s",
		"--balancer.port=0", "--login.port=0", "--gateway.port=0", "--http.listen=0", "--openwire.tls=false",
	}
	gateway := d.Command("mooring", slices.Concat(up, flags, []string{"--openwire.listen", "0"})...)
	gateway.Log = d.Logs
	_, port, err := net.SplitHostPort(gateway.Start().Ready["openwire"])
	d.Check(err)
	gateway.Args[len(gateway.Args)-1] = port
	return gateway
}

// restartUnderLoad ends each gateway in turn with the signal while Load.java runs, and then checks what became of its messages.
func restartUnderLoad(d *testbed.Deployment, signal os.Signal, gateways ...*rig.Process) {
	var urls []string
	for _, gateway := range gateways {
		urls = append(urls, "tcp://"+gateway.Ready["openwire"])
	}
	// Without randomize, all clients start on the first gateway, so each round hits the one that they are on.
	load := startProgram(d, "Load", "failover:("+strings.Join(urls, ",")+")?randomize=false")
	history := newLoadHistory()
	var reader sync.WaitGroup
	reader.Go(func() { history.read(load.output) })

	rounds := 2
	if rig.IsLong() {
		rounds = 4
	}
	awaitProgress(d, history)
	for round := range rounds {
		gateway := gateways[round%len(gateways)]
		status := gateway.Stop(signal)
		if signal != os.Kill && status != 0 {
			d.Errorf("the gateway ended with the status %d", status)
		}
		if len(gateways) > 1 {
			awaitProgress(d, history) // The clients must move, because their gateway is still down.
		}
		gateway.Start()
		awaitProgress(d, history)
	}

	load.writeLine("stop")
	rig.Eventually(d, "the producers have stopped", func() bool {
		_, stopped := history.progress(d)
		return stopped
	})
	d.Gateways = []string{gateways[0].Ready["gateway"]}
	d.Admin = d.ConnectAs(testbed.Admin("go"), nil)
	awaitConsumed(d, history)
	d.Check(load.input.Close())
	reader.Wait()
	d.Check(load.cmd.Wait())

	history.checkDeliveries(d)
	history.checkStoredOnce(d, "calls", "queue:charges", d.Bodies(d.Admin, "queue:charges", ""))
	history.checkStoredOnce(d, "copies", "queue:left", d.Bodies(d.Admin, "queue:left", ""))
	history.checkStoredOnce(d, "copies", "queue:right", d.Bodies(d.Admin, "queue:right", ""))
	archive := d.Bodies(d.Admin, "queue:archive", "")
	history.checkStoredOnce(d, "archive", "queue:archive", archive)
	if !slices.Equal(archive, history.sent["archive"]) {
		d.Error("queue:archive does not hold the messages in the order of their sending")
	}
	history.checkDeadLetters(d, d.Browse(d.Admin, "queue:dead-letters", ""))
}

// awaitProgress waits until every client has sent or received a further batch of messages.
func awaitProgress(d *testbed.Deployment, history *loadHistory) {
	d.Helper()
	const batch = 100
	before, _ := history.progress(d)
	for _, client := range loadClients {
		rig.Eventually(d, fmt.Sprintf("%s has got past %d messages", client, before[client]+batch), func() bool {
			now, _ := history.progress(d)
			return now[client] >= before[client]+batch
		})
	}
}

// awaitConsumed waits until the queues that have consumers are empty. A message counts until it is acknowledged.
func awaitConsumed(d *testbed.Deployment, history *loadHistory) {
	d.Helper()
	rig.Eventually(d, "the consumers have acknowledged everything", func() bool {
		history.progress(d)
		empty := 0
		for q, err := range d.Admin.Queues(d.Ctx) {
			hasConsumers := err == nil && (q.Name == "queue:jobs" || q.Name == "queue:calls" || q.Topic == "topic:news")
			if hasConsumers && q.Messages == 0 {
				empty++
			}
		}
		return empty == 3
	})
}
