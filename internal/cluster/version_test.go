package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// A disguise is a dialer through which real servers announce another version, while it holds one.
type disguise struct{ version atomic.Pointer[string] }

func (d *disguise) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	version := d.version.Load()
	if err != nil || version == nil {
		return conn, err
	}
	greeting := make([]byte, 4096)
	n, err := conn.Read(greeting)
	greeting = regexp.MustCompile(`"version":"[^"]*"`).ReplaceAll(greeting[:n], fmt.Appendf(nil, `"version":%q`, *version))
	return disguisedConn{conn, bytes.NewBuffer(greeting)}, err
}

type disguisedConn struct {
	net.Conn
	greeting *bytes.Buffer
}

// Read gives the greeting in pieces, as a network may.
func (c disguisedConn) Read(p []byte) (int, error) {
	if c.greeting.Len() > 0 {
		return c.greeting.Read(p[:min(len(p), 50)])
	}
	return c.Conn.Read(p)
}

func TestAnOldServerIsRefusedByNameAtTheStart(t *testing.T) {
	t.Parallel()
	settings := natsrig.New(t, 1).Settings(1)
	for version, refused := range map[string]bool{
		"1.4.1": true, "2.9.25": true, "2.10.27": true, "2.10.7-beta": true,
		cluster.MinServerVersion: false, "2.100.0": false, "3.0.0-dev": false, "custom": false,
	} {
		var dialer disguise
		dialer.version.Store(&version)
		node, err := cluster.Connect(rig.Context(t), settings, nil, nats.SetCustomDialer(&dialer))
		if err == nil {
			node.Close()
		}
		if refused != (err != nil) {
			t.Errorf("version %s: %v", version, err)
		}
		for _, word := range []string{settings.NATS[0], version, cluster.MinServerVersion, "upgrade"} {
			if err != nil && !strings.Contains(err.Error(), word) {
				t.Errorf("version %s: %q lacks %q", version, err, word)
			}
		}
	}
}

func TestAReconnectionRefusesAnOldServerUntilItIsUpgraded(t *testing.T) {
	t.Parallel()
	settings := natsrig.New(t, 1).Settings(1)
	line := rig.NewProxy(t, settings.NATS[0])
	settings.NATS, settings.Lease = []string{line.Addr()}, time.Second
	var dialer disguise
	node, err := cluster.Connect(rig.Context(t), settings, nil, nats.SetCustomDialer(&dialer))
	rig.Check(t, err)
	defer node.Close()
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- node.Run(ctx) }()
	defer func() {
		stop()
		rig.Check(t, <-ended)
	}()

	dialer.version.Store(new("2.10.27"))
	line.Cut()
	rig.Eventually(t, "it is not ready, and says why", func() bool {
		if node.Conn.ConnectedServerVersion() == "2.10.27" {
			t.Fatal("it has joined the old server")
		}
		return strings.Contains(fmt.Sprint(node.Ready()), "2.10.27")
	})
	dialer.version.Store(nil)
	rig.Eventually(t, "it is back", func() bool { return node.Ready() == nil && node.Connected() })
}

func TestTheLeastVersionIsTheOneThatIsTestedAndDocumented(t *testing.T) {
	for file, want := range map[string]string{
		"../../tools/oldest-nats/go.mod": "nats-server/v2 v" + cluster.MinServerVersion + " ",
		"../../docs/cluster.md":          "nats-server " + cluster.MinServerVersion + " or later",
	} {
		if !strings.Contains(string(rig.Must(os.ReadFile(file))), want) {
			t.Errorf("%s lacks %q", file, want)
		}
	}
}
