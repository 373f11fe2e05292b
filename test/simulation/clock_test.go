package simulation

import (
	"sync"
	"time"

	"github.com/mooring/mooring/internal/testkit/wallclock"
)

// A wallClock is a machine's clock, which can be set. It outlives the machine's processes.
type wallClock struct {
	mu     sync.Mutex
	offset time.Duration // from the simulation's time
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
}

// correct sets the clock to the true time.
func (c *wallClock) correct() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset = 0
}
