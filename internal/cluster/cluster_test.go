package cluster_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestAMismatchStopsTheStartWithItsRemedy(t *testing.T) {
	for remedy, c := range map[string]struct {
		server  func(*server.Options)
		gateway func(*testing.T, *cluster.Settings)
	}{
		"max_payload: 1MB":               {server: func(o *server.Options) { o.MaxPayload = 64 << 10 }},
		"jetstream block":                {server: func(o *server.Options) { o.JetStream = false }},
		"set 1 for a trial":              {gateway: func(_ *testing.T, s *cluster.Settings) { s.Replicas = 3 }},
		"check cluster.ca-file":          {gateway: func(_ *testing.T, s *cluster.Settings) { s.NATS[0] = "tls://" + s.NATS[0] }},
		"check cluster.credentials-file": {gateway: func(t *testing.T, s *cluster.Settings) { s.CAFile = t.TempDir() + "/absent" }},
		"set cluster.user": {
			server:  func(o *server.Options) { o.Username, o.Password = "gateway", "right" },
			gateway: func(_ *testing.T, s *cluster.Settings) { s.User, s.Password = "gateway", "hunter2" },
		},
		"was made with 2": {
			server: func(o *server.Options) { o.Authorization = "hunter2" },
			gateway: func(t *testing.T, s *cluster.Settings) {
				s.Password = "hunter2"
				natsrig.Join(t, *s)
				s.Partitions = 3
			},
		},
	} {
		t.Run(remedy, func(t *testing.T) {
			t.Parallel()
			if c.server == nil {
				c.server = func(*server.Options) {}
			}
			settings := natsrig.New(t, 1, c.server).Settings(2)
			if c.gateway != nil {
				c.gateway(t, &settings)
			}
			ctx := rig.Context(t)
			_, err := cluster.Connect(ctx, settings, nil)
			if err == nil || ctx.Err() != nil || !strings.Contains(err.Error(), remedy) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("Connect = %v", err)
			}
		})
	}
}

func TestAStreamThatNATSWouldTrimIsRefused(t *testing.T) {
	t.Parallel()
	servers, ctx := natsrig.New(t, 1), rig.Context(t)
	for limit, edit := range map[string]func(*jetstream.StreamConfig){
		"age":         func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"bytes":       func(c *jetstream.StreamConfig) { c.Discard, c.MaxBytes = jetstream.DiscardOld, 1<<20 },
		"per subject": func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 1000 },
		"interest":    func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
	} {
		node := natsrig.Join(t, servers.Settings(1))
		rig.Must(node.Revocations(ctx))
		for _, stream := range []string{node.Stream(0), node.Name + "_revoked"} {
			config := rig.Must(node.JetStream.Stream(ctx, stream)).CachedInfo().Config
			edit(&config)
			rig.Must(node.JetStream.UpdateStream(ctx, config))
		}
		_, ofLog := cluster.Connect(ctx, node.Settings, nil)
		_, ofLedger := node.Revocations(ctx)
		for _, err := range []error{ofLog, ofLedger} {
			if err == nil || !strings.Contains(err.Error(), "would drop records") {
				t.Errorf("with a limit by %s, the error is %v", limit, err)
			}
		}
	}
}

func TestRoomEndsAtHalfOfAnAccountsLimit(t *testing.T) {
	t.Parallel()
	for _, tier := range []string{"", "R1"} {
		t.Run("tier="+tier, func(t *testing.T) {
			t.Parallel()
			servers := natsrig.New(t, 1)
			limits := map[string]server.JetStreamAccountLimits{tier: {MaxStore: 512 << 10, MaxStreams: -1}}
			rig.Check(t, servers.Server(0).GlobalAccount().UpdateJetStreamLimits(limits))
			settings := servers.Settings(1)
			settings.Lease = 500 * time.Millisecond
			node := natsrig.Join(t, settings)
			rig.Must(node.JetStream.Publish(rig.Context(t), node.LogSubject(0), make([]byte, 300<<10)))
			rig.Eventually(t, "there is no room", func() bool { return node.CheckSpace() != nil })
			rig.Check(t, rig.Must(node.JetStream.Stream(rig.Context(t), node.Stream(0))).Purge(rig.Context(t)))
			rig.Eventually(t, "there is room again", func() bool { return node.CheckSpace() == nil })
		})
	}
}

func TestAServerThatHangsInTheTLSHandshakeIsWaitedFor(t *testing.T) {
	t.Parallel()
	listener := rig.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, `INFO {"tls_required":true}`, "\r\n")
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	settings := cluster.DefaultSettings()
	settings.NATS = []string{"tls://" + listener.Addr().String()}
	once, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := cluster.Connect(once, settings, nil); err == nil || !strings.Contains(err.Error(), "start NATS") {
		t.Errorf("Connect = %v", err)
	}
}

func TestReadinessFollowsNATS(t *testing.T) {
	servers := natsrig.New(t, 1)
	settings := servers.Settings(1)
	settings.Lease = 500 * time.Millisecond
	node := natsrig.Join(t, settings)
	servers.Stop(0)
	rig.Eventually(t, "it is unready", func() bool { return node.Ready() != nil && !node.Connected() })

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := cluster.Connect(ended, settings, nil); err == nil || !strings.Contains(err.Error(), "start NATS") {
		t.Errorf("Connect = %v", err)
	}
	rig.Check(t, servers.Restart(0))
	rig.Eventually(t, "it is ready", func() bool { return node.Ready() == nil && node.Connected() })
}

func TestValidate(t *testing.T) {
	for key, spoil := range map[string]func(*cluster.Settings){
		"nats[0]":          func(s *cluster.Settings) { s.NATS = []string{"nats://me:hunter2@localhost"} },
		"nats[1]":          func(s *cluster.Settings) { s.NATS = []string{" localhost:4222 ", "http://localhost"} },
		"name":             func(s *cluster.Settings) { s.Name = "a.*" },
		"partitions":       func(s *cluster.Settings) { s.Partitions = 0 },
		"replicas":         func(s *cluster.Settings) { s.Replicas = 2 },
		"lease":            func(s *cluster.Settings) { s.Lease = 5 },
		"cert-file":        func(s *cluster.Settings) { s.CertKeyFile = "key.pem" },
		"credentials-file": func(s *cluster.Settings) { s.CredentialsFile, s.Password = "a.creds", "hunter2" },
	} {
		settings := cluster.DefaultSettings()
		spoil(&settings)
		if err := settings.Validate(); err == nil || !strings.HasPrefix(err.Error(), "cluster."+key) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a bad %s: %v", key, err)
		}
	}
}

func TestPartitionsAreEvenAndKeepAnOwnersThingsTogether(t *testing.T) {
	settings, counts := cluster.DefaultSettings(), make(map[int]int)
	for i := range 16_000 {
		terminal := fmt.Sprint("cam-", i)
		home, instance := cluster.PartitionOf(settings, terminal), name.Instance(terminal, 7)
		if cluster.PartitionOf(settings, instance) != home || cluster.PartitionOf(settings, name.Temporary(name.Queue, instance, 1)) != home {
			t.Fatalf("what is temporary has strayed from %s", terminal)
		}
		counts[home]++
	}
	for partition := range 16 {
		if n := counts[partition]; n < 850 || n > 1150 {
			t.Errorf("partition %d has %d of 16,000 names", partition, n)
		}
	}
}
