package store

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/common/await"
)

// spaceReadTimeout is how long CheckSpace waits for a new reading of the free space. A working disk needs microseconds.
const spaceReadTimeout = 250 * time.Millisecond

// Space is the last reading of a store's disk.
type Space struct {
	Free, Reserve int64 // bytes
	Err           error // set if the store should get no new message
}

// CheckSpace returns an error while the disk has less free space than the reserve, and while the store is
// unhealthy. Acknowledgements and compaction write too, so new messages must stop well
// before the disk is full. On a disk that does not answer promptly, CheckSpace uses the last reading.
func (s *Store) CheckSpace() error {
	s.gauge.refresh()
	return s.lastSpace().Err
}

// Space returns the last reading at once, and requests a new one for the next call.
func (s *Store) Space() Space {
	s.gauge.wanted.Notify()
	return s.lastSpace()
}

func (s *Store) lastSpace() Space {
	free, err := s.gauge.last()
	if err != nil {
		err = fmt.Errorf("the free space of the gateway's disk cannot be read: %w", err)
	} else if free < s.options.Reserve {
		err = fmt.Errorf("the gateway's disk has %d MiB free, under the reserve of %d MiB; "+
			"consume messages, free some space, or lower queues.disk-reserve",
			free>>20, s.options.Reserve>>20)
	}
	return Space{Free: free, Reserve: s.options.Reserve, Err: cmp.Or(s.Err(), err, s.files.shortage(), s.Health())}
}

func (s *Store) readFreeSpace() (int64, error) {
	defer s.watchdog.end(s.watchdog.begin("a query for its free space"))
	usage, err := s.options.FS.GetDiskUsage(s.options.Dir)
	return int64(min(usage.AvailBytes, math.MaxInt64)), err
}

// A spaceGauge reads the free space on a goroutine of its own, because the system
// call hangs along with the disk and cannot be interrupted.
type spaceGauge struct {
	read    func() (free int64, err error)
	wanted  await.Signal
	stopped chan struct{}

	mu   sync.Mutex
	next chan struct{} // closed after the next reading to begin, or nil if nobody waits for one
	slow bool          // a caller has timed out, and no reading has been prompt since
	free int64
	err  error
}

// run takes the readings that are asked for, until ctx ends.
func (g *spaceGauge) run(ctx context.Context) {
	defer close(g.stopped)
	for await.Receive(ctx, g.wanted) {
		g.measure()
	}
}

// measure takes one reading, and wakes the callers that were waiting when it began.
func (g *spaceGauge) measure() {
	g.mu.Lock()
	done := g.next
	g.next = nil
	g.mu.Unlock()

	began := time.Now()
	free, err := g.read()

	g.mu.Lock()
	defer g.mu.Unlock()
	g.free = free
	g.err = err
	g.slow = time.Since(began) >= spaceReadTimeout
	if done != nil {
		close(done)
	}
}

// refresh waits for a reading that begins after the call, unless the disk is known to be slow.
func (g *spaceGauge) refresh() {
	g.mu.Lock()
	if g.next == nil {
		g.next = make(chan struct{})
	}
	done, slow := g.next, g.slow
	g.mu.Unlock()
	g.wanted.Notify()
	if slow {
		return
	}
	select {
	case <-done:
	case <-g.stopped:
	case <-time.After(spaceReadTimeout):
		g.markSlow(done)
	}
}

// markSlow spares later callers the wait, unless the reading has come meanwhile.
func (g *spaceGauge) markSlow(done <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-done:
	default:
		g.slow = true
	}
}

func (g *spaceGauge) last() (free int64, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.free, g.err
}
