package simulation

import (
	"context"
	"sync"
)

// A condition is a state, such as a full disk, that lasts for as long as any of
// the faults that caused it. The zero value is not active.
type condition struct {
	mu     sync.Mutex
	causes int
	ended  chan struct{} // closed when the last cause ends; nil while there is none
}

// begin adds a cause.
func (c *condition) begin() (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.causes == 0 {
		c.ended = make(chan struct{})
	}
	c.causes++
	return c.end
}

func (c *condition) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.causes--
	if c.causes == 0 {
		close(c.ended)
		c.ended = nil
	}
}

func (c *condition) active() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.causes > 0
}

// waitOut returns once the condition is not active, or ctx has ended.
func (c *condition) waitOut(ctx context.Context) {
	c.mu.Lock()
	ended := c.ended
	c.mu.Unlock()
	if ended != nil {
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
}
