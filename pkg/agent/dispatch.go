package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// This file decides when a subscription's handler runs for each message. The callers of its methods hold Agent.mu, unless noted.

// dispatch passes a message to the application: to Receive, or to the handler through the pool.
func (s *Subscription) dispatch(m *Message) {
	d := m.delivery
	if s.options.Handler == nil {
		s.waiting = append(s.waiting, m)
		s.receivable.broadcast()
		return
	}
	s.handling++
	if s.options.Concurrency > 0 {
		s.concurrent.add(m)
		s.startConcurrent()
		return
	}
	// Requests run concurrently, so each gets a lane of its own. A message that follows one of its group keeps that one's lane.
	if d.lane == (laneKey{}) && !m.IsRequest() {
		d.lane = s.lane(m.From)
	}
	s.submit(d.lane, m)
}

// lane returns the key of the pool's lane that keeps a sender's messages in order.
func (s *Subscription) lane(sender string) laneKey {
	if name.KindOf(s.to) == name.Agent {
		return laneKey{sender: sender} // a mailbox shares its lanes with the inbox
	}
	return laneKey{subscription: s, sender: sender}
}

// submit has the pool run the handler for a message.
func (s *Subscription) submit(lane laneKey, m *Message) {
	a := s.agent
	d := m.delivery
	group := m.Group // The handler may change the message.
	a.pool.submit(lane, func(ctx context.Context) (done bool) {
		a.mu.Lock()
		defer a.mu.Unlock()
		var reply *Message
		var err error
		if !d.settled { // a message that was released while it waited in the pool is skipped
			d.show()
			a.mu.Unlock()
			reply, err = s.runHandler(ctx, m)
			a.mu.Lock()
		}
		d.lane = laneKey{}
		d.finish(reply, err)
		if s.options.Concurrency > 0 {
			s.concurrent.done(group)
			s.startConcurrent()
		}
		s.handled()
		return true
	})
}

// runHandler calls the handler. Past the AckDeadline it stops waiting for that, so that one
// handler which hangs does not hold up the messages behind it. The caller must not hold Agent.mu.
func (s *Subscription) runHandler(ctx context.Context, m *Message) (*Message, error) {
	a := s.agent
	deadline := s.options.AckDeadline
	if deadline == 0 || m.delivery.kind != wire.KindKept {
		return a.runHandler(ctx, s.options.Handler, m)
	}
	result := make(chan error, 1)
	a.pool.workers.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, deadline)
		defer cancel()
		_, err := a.runHandler(ctx, s.options.Handler, m)
		result <- err
	})
	select {
	case err := <-result:
		return nil, err
	case <-time.After(deadline):
		return nil, s.errOverdue()
	}
}

func (s *Subscription) errOverdue() error {
	return fmt.Errorf("%w: the message was not acknowledged within the AckDeadline of %v, so it is delivered again",
		ErrTimeout, s.options.AckDeadline)
}

// handled records that one of the subscription's tasks has finished.
func (s *Subscription) handled() {
	s.handling--
	if s.handling == 0 {
		s.agent.wake()
	}
}

// concurrentMessages are those that wait for a handler of a subscription with a Concurrency.
type concurrentMessages struct {
	running int
	ready   []*Message
	// behind has an entry for each group with a message that is ready or running. It lists the group's later messages.
	behind map[string][]*Message
}

func (c *concurrentMessages) add(m *Message) {
	later, busy := c.behind[m.Group]
	if busy {
		c.behind[m.Group] = append(later, m)
		return
	}
	c.ready = append(c.ready, m)
	if m.Group != "" {
		if c.behind == nil {
			c.behind = make(map[string][]*Message)
		}
		c.behind[m.Group] = nil
	}
}

// done notes that a handler has returned, and makes the next message of its group ready.
func (c *concurrentMessages) done(group string) {
	c.running--
	later := c.behind[group]
	if len(later) == 0 {
		delete(c.behind, group)
		return
	}
	c.ready = append(c.ready, popFront(&later))
	c.behind[group] = later
}

// startConcurrent starts as many handlers as the Concurrency allows.
func (s *Subscription) startConcurrent() {
	for c := &s.concurrent; c.running < s.options.Concurrency && len(c.ready) > 0; c.running++ {
		s.submit(laneKey{}, popFront(&c.ready))
	}
}
