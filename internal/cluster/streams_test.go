package cluster_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

type onWrite func(line string)

func (f onWrite) Write(b []byte) (int, error) {
	f(string(b))
	return len(b), nil
}

func TestALostStreamIsNotMadeAnew(t *testing.T) {
	for _, suffix := range []string{"_log_0", "_log_1", "_revoked"} {
		t.Run(suffix, func(t *testing.T) {
			t.Parallel()
			settings, ctx := natsrig.New(t, 1).Settings(2), rig.Context(t)
			first := natsrig.Join(t, settings)
			for partition := range 2 {
				rig.Must(first.JetStream.Publish(ctx, first.LogSubject(partition), nil))
			}
			config := rig.Must(first.JetStream.Stream(ctx, first.Name+suffix)).CachedInfo().Config
			rig.Check(t, first.JetStream.DeleteStream(ctx, config.Name))

			waiting, giveUp := context.WithCancel(ctx)
			defer giveUp()
			var said string
			log := slog.New(slog.NewTextHandler(onWrite(func(line string) {
				if strings.Contains(line, "waiting for NATS") {
					said = line
					giveUp()
				}
			}), nil))
			if node, err := cluster.Connect(waiting, settings, log); err == nil {
				node.Close()
				t.Fatal("a gateway started")
			}
			if want := fmt.Sprintf("the stream %s is missing", config.Name); !strings.Contains(said, want) {
				t.Errorf("it said %q", said)
			}
			rig.Must(first.JetStream.CreateStream(ctx, config))
			natsrig.Join(t, settings)
		})
	}
}
