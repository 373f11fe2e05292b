package simulation

import (
	"sync"
	"time"

	"github.com/mooring/mooring/test/wallclock"
)

// A wallClock is a machine's clock, which can be set. It outlives the machine's processes.
type wallClock struct {
	mu       sync.Mutex
	offset   time.Duration // from the simulation's time
	furthest time.Duration // the greatest offset that it has had
}

func (c *wallClock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return wallclock.Stepped(time.Now(), c.offset)
}

func (c *wallClock) step(by time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset += by
	c.furthest = max(c.furthest, c.offset)
}

// synchronize sets all the clocks to the one that was ever furthest ahead. The time of a
// redelivery is a date, so one that was set by a fast clock would otherwise be days away.
func synchronize(clocks []*wallClock) {
	var furthest time.Duration
	for _, c := range clocks {
		c.mu.Lock()
		furthest = max(furthest, c.furthest)
		c.mu.Unlock()
	}
	for _, c := range clocks {
		c.mu.Lock()
		c.offset = furthest
		c.mu.Unlock()
	}
}
