package cli

import (
	"testing"

	"github.com/mooring/mooring/internal/testkit/natsrig"
)

func TestMigrateMovesWhatUpHasKept(t *testing.T) {
	sh, alone := up(t)
	cluster := []string{"--cluster.nats", natsrig.New(t, 1).Settings(1).NATS[0], "--cluster.replicas", "1", "--cluster.partitions", "2", "--cluster.lease", "1s"}
	migrate := append([]string{"migrate"}, cluster...)
	sh.run(0, "send", "queue:q", "kept")
	sh.run(2, "migrate").says("cluster.nats is empty")
	sh.run(1, migrate...).says("locked")
	alone.terminate()

	sh.run(0, migrate...).shows("moved 1 message and 1 queue into the cluster mooring")
	sh.run(1, "up").says("has moved it into a cluster")
	sh.serve(append([]string{"mooring", "up"}, cluster...)...)
	sh.run(0, "receive", "queue:q", "--count", "1").shows("kept")
}
