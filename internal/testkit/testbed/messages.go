package testbed

import (
	"errors"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// TrySend sends a persistent message, and returns nil once it is stored or else why it was refused.
func (d *Deployment) TrySend(a *agent.Agent, to string, m *agent.Message) error {
	receipt, err := a.Send(d.Ctx, to, m)
	if err != nil {
		return err
	}
	return receipt.Wait(d.Ctx)
}

// Send sends a persistent message, and returns its id once it is stored.
func (d *Deployment) Send(a *agent.Agent, to string, m *agent.Message) (id string) {
	d.Helper()
	receipt, err := a.Send(d.Ctx, to, m)
	d.Check(err)
	d.Check(receipt.Wait(d.Ctx))
	return receipt.ID()
}

// SendText sends a text message for each body, and waits for each receipt in turn.
func (d *Deployment) SendText(a *agent.Agent, to string, bodies ...string) {
	d.Helper()
	for _, body := range bodies {
		d.Send(a, to, agent.Text(body))
	}
}

// StartRequest makes a request in the background, so that the test can play the side that answers.
func (d *Deployment) StartRequest(a *agent.Agent, to string, m *agent.Message) (wait func() (*agent.Message, error)) {
	var reply *agent.Message
	done := make(chan error, 1)
	go func() {
		var err error
		reply, err = a.Request(d.Ctx, to, m)
		done <- err
	}()
	return func() (*agent.Message, error) {
		err := rig.Next(d, done)
		return reply, err
	}
}

// Subscribe returns a new subscription.
func (d *Deployment) Subscribe(a *agent.Agent, to string, options agent.SubscribeOptions) *agent.Subscription {
	d.Helper()
	sub, err := a.Subscribe(d.Ctx, to, options)
	d.Check(err)
	return sub
}

// Receive returns the subscription's next message.
func (d *Deployment) Receive(sub *agent.Subscription) *agent.Message {
	d.Helper()
	m, err := sub.Receive(d.Ctx)
	d.Check(err)
	return m
}

// Expect receives one message for each body, checks each with ExpectBody, and returns the last.
func (d *Deployment) Expect(sub *agent.Subscription, bodies ...string) (last *agent.Message) {
	d.Helper()
	for _, want := range bodies {
		last = d.Receive(sub)
		d.ExpectBody(last, want)
	}
	return last
}

// ExpectBody checks a message's body. A trailing "!" in want stands for the redelivered flag, which must otherwise be clear.
func (d *Deployment) ExpectBody(m *agent.Message, want string) {
	d.Helper()
	got := m.Text()
	if m.Redelivered {
		got += "!"
	}
	if got != want {
		d.Fatalf("received %.200q in delivery %d, want %.200q", got, m.Deliveries, want)
	}
}

// Browse returns the messages in a queue or a mailbox that match the selector, without consuming them.
func (d *Deployment) Browse(a *agent.Agent, queue, selector string) (messages []*agent.Message) {
	d.Helper()
	for m, err := range a.Browse(d.Ctx, queue, selector) {
		d.Check(err)
		messages = append(messages, m)
	}
	return messages
}

// Bodies is Browse for the bodies alone.
func (d *Deployment) Bodies(a *agent.Agent, queue, selector string) (bodies []string) {
	d.Helper()
	for _, m := range d.Browse(a, queue, selector) {
		bodies = append(bodies, m.Text())
	}
	return bodies
}

// ExpectStored checks that a queue or a mailbox holds exactly these bodies, in this order.
func (d *Deployment) ExpectStored(a *agent.Agent, queue string, want ...string) {
	d.Helper()
	if got := d.Bodies(a, queue, ""); !slices.Equal(got, want) {
		d.Fatalf("%s holds %q, want %q", queue, got, want)
	}
}

// Queue returns the figures of a queue, a mailbox or a durable subscription, or nil if the gateway does not list it.
func (d *Deployment) Queue(admin *agent.Agent, name string) *wire.Queue {
	d.Helper()
	for q, err := range admin.Queues(d.Ctx) {
		d.Check(err)
		if q.Name == name {
			return q
		}
	}
	return nil
}

// AwaitWho waits until what the gateway tells Admin about a name meets a condition, which what describes.
func (d *Deployment) AwaitWho(name, what string, holds func(*wire.Terminal) bool) {
	d.Helper()
	rig.Eventually(d, name+" "+what, func() bool {
		terminal, err := d.Admin.Who(d.Ctx, name)
		return err == nil && holds(terminal)
	})
}

// ExpectError checks an error with errors.Is.
func (d *Deployment) ExpectError(got, want error) {
	d.Helper()
	if !errors.Is(got, want) {
		d.Fatalf("got error %v, want %v", got, want)
	}
}

// ExpectErrorText checks that there is an error, and that its text contains part.
func (d *Deployment) ExpectErrorText(err error, part string) {
	d.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		d.Errorf("got error %v, want one with %q", err, part)
	}
}
