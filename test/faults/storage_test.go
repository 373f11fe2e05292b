//go:build linux

package faults

import (
	"errors"
	"syscall"

	"github.com/mooring/mooring/pkg/agent"
)

// exhaustStorage restarts a gateway with a cluster.storage that the logs already exceed, and
// sends until one of its partitions refuses. Those drop presence events as well, so this
// is for when the ordinary load has ended.
func (s *labCluster) exhaustStorage() {
	p := s.gateways[1]
	s.logf("%s finds JetStream full", p.name)
	p.stop(syscall.SIGTERM)
	p.args = append(p.args, "--cluster.storage=1KiB")
	p.start()
	s.episode("full storage", func(e *episode) {
		sender := e.connect("sender", p)
		n := 0
		e.await("a send is refused", func() bool {
			n++
			queue := e.name("queue:spread-%d", n)
			err := e.outcome(sender.send(queue, 0), stepTimeout)
			_, _ = e.admin.DeleteQueue(e.Context(), queue) // This only keeps the sender within its quota.
			return errors.Is(err, agent.ErrDiskFull)
		})
	})
}
