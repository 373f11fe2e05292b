//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// A client is an Agent of an episode. Only one goroutine at a time may send through it.
type client struct {
	*agent.Agent
	episode *episode
	network *faultyNetwork
	sent    map[string]int // by destination
}

func (c *client) close() {
	c.network.resume()
	c.Close()
}

// send sends a numbered message of about the given size, which must arrive at each of the
// places if it is stored. It records the call and, when that comes, the answer.
func (c *client) send(to string, size int, places ...string) *agent.Receipt {
	return c.sendWith(nil, to, size, places...)
}

// sendWith is send for a message with properties.
func (c *client) sendWith(properties map[string]any, to string, size int, places ...string) *agent.Receipt {
	e := c.episode
	c.sent[to]++
	event := Event{What: Called, Sender: c.Name(), Flow: to, N: c.sent[to]}
	m := message("kept", event)
	m.Properties = properties
	m.Body = append(m.Body, bytes.Repeat([]byte(" "), max(size-len(m.Body), 0))...) // JSON ignores the padding.

	ctx, cancel := context.WithTimeout(e.Context(), stepTimeout)
	defer cancel()
	receipt, err := c.Send(ctx, to, m)
	rig.Check(e, err)
	e.record(event)
	e.background.Go(func() {
		err := receipt.Wait(context.Background()) // Closing the Agent ends this wait.
		switch {
		case errors.Is(err, agent.ErrClosed):
			return // The episode is over, and no gateway has answered.
		case err != nil:
			event.What = Refused
			e.cluster.observe(err.Error())
		default:
			event.What = Kept
		}
		event.Places = places
		e.record(event)
	})
	return receipt
}

// outcome returns a receipt's answer, or an error if that takes longer than the limit.
func (e *episode) outcome(receipt *agent.Receipt, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(e.Context(), limit)
	defer cancel()
	return receipt.Wait(ctx)
}

// fill sends messages to a queue, one at a time, all of which must be stored.
func (c *client) fill(queue string, count, size int) {
	c.episode.Helper()
	for range count {
		rig.Check(c.episode, c.episode.outcome(c.send(queue, size, queue), stepTimeout))
	}
}

// trySubscribe notes the branch that a refusal tells of.
func (c *client) trySubscribe(to string, options agent.SubscribeOptions) (*agent.Subscription, error) {
	ctx, cancel := context.WithTimeout(c.episode.Context(), stepTimeout)
	defer cancel()
	sub, err := c.Subscribe(ctx, to, options)
	if err != nil {
		c.episode.cluster.observe(err.Error())
	}
	return sub, err
}

func (c *client) subscribe(to string, options agent.SubscribeOptions) *agent.Subscription {
	c.episode.Helper()
	sub, err := c.trySubscribe(to, options)
	rig.Check(c.episode, err)
	return sub
}

// forget makes a durable subscription, and leaves it without a consumer.
func (c *client) forget(topic string, options agent.SubscribeOptions) {
	c.episode.Helper()
	rig.Check(c.episode, c.subscribe(topic, options).Close(c.episode.Context()))
}

// recorder returns a handler that records each message as having arrived at a place.
func (c *client) recorder(place string) agent.Handler {
	return func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		c.episode.record(arrival(m, Received, c.Name(), place))
		return nil, nil
	}
}

// consume records and acknowledges all that a queue delivers from now on.
func (c *client) consume(queue string) {
	c.episode.Helper()
	c.subscribe(queue, agent.SubscribeOptions{Handler: c.recorder(queue)})
}

// notifyLarge sends a large non-persistent message, unless the destination has no credit for it.
func (c *client) notifyLarge(to string) {
	ctx, cancel := context.WithTimeout(c.episode.Context(), 20*time.Millisecond)
	defer cancel()
	_ = c.Notify(ctx, to, &agent.Message{Body: make([]byte, largeBody/2)}) // Waiting for credit is one of the expected outcomes.
}

// ask makes a request in the background, and records that it returned.
func (c *client) ask(to string, size int) {
	e, flow := c.episode, "ask "+to
	c.sent[flow]++
	event := Event{What: Called, Sender: c.Name(), Flow: flow, N: c.sent[flow]}
	e.record(event)
	e.background.Go(func() {
		ctx, cancel := context.WithTimeout(e.Context(), 10*time.Second)
		defer cancel()
		if _, err := c.Request(ctx, to, &agent.Message{Body: make([]byte, size)}); err != nil {
			e.cluster.observe(err.Error())
		}
		event.What = Answered
		e.record(event)
	})
}

// ignore is a handler that does nothing.
func ignore(context.Context, *agent.Message) (*agent.Message, error) { return nil, nil }

// flush returns once the gateway has handled all that the client has sent so far.
func (c *client) flush() {
	c.episode.Helper()
	ctx, cancel := context.WithTimeout(c.episode.Context(), stepTimeout)
	defer cancel()
	// A connection's frames are handled in order, and the gateway answers this one by itself.
	if _, err := c.Request(ctx, "nobody", nil); !errors.Is(err, agent.ErrNobody) {
		c.episode.Fatalf("a request to nobody ended with %v", err)
	}
}
