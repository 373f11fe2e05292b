package conformance

import (
	"cmp"
	"context"
	"errors"
	"net"
	"testing"

	"github.com/mooring/mooring/internal/testkit/conformance"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

func TestNative(t *testing.T) {
	t.Parallel()
	conformance.Run(t, conformance.FrontEnd{Can: conformance.FullBroker, Listener: "gateway", Connect: connectAgent})
}

// An agentClient is an Agent that the suite sees as a single connection.
type agentClient struct {
	d     *testbed.Deployment
	agent *agent.Agent
	lost  context.Context // ends, with the reason as its cause, when the first connection fails
	inbox chan conformance.Delivery
}

func connectAgent(d *testbed.Deployment, login conformance.Login) (conformance.Client, error) {
	lost, lose := context.WithCancelCause(d.Ctx)
	c := &agentClient{d: d, lost: lost, inbox: make(chan conformance.Delivery)}
	config := d.TokenConfig(login.Token, testbed.At(login.Address), testbed.Handling(c.handle))
	config.OnChange = func(status agent.Status) {
		if status.Err != nil {
			lose(status.Err)
		}
	}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if lost.Err() != nil {
			return nil, errors.New("the suite's clients do not reconnect")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	a, err := agent.Connect(lost, config)
	if err != nil {
		return nil, cmp.Or(context.Cause(lost), err)
	}
	d.Cleanup(a.Close)
	c.agent = a
	return c, nil
}

func (c *agentClient) Close() { c.agent.Close() }

func (c *agentClient) AwaitClose() error {
	<-c.lost.Done()
	c.d.Check(c.d.Ctx.Err())
	return context.Cause(c.lost)
}

func (c *agentClient) Inbox() (conformance.Source, error) {
	return func() (conformance.Delivery, error) { return rig.Next(c.d, c.inbox), nil }, nil
}

// handle passes a message to the inbox, and returns only once the suite has settled it.
func (c *agentClient) handle(ctx context.Context, m *agent.Message) (*agent.Message, error) {
	delivery := handledDelivery{m, make(chan error, 1)}
	select {
	case c.inbox <- delivery:
	case <-ctx.Done():
	}
	select {
	case err := <-delivery.result:
		return agent.Text("ok"), err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *agentClient) Subscribe(to string, o conformance.SubscribeOptions) (conformance.Source, error) {
	options := agent.SubscribeOptions{Ack: agent.ClientAck, Prefetch: o.Prefetch, Selector: o.Selector, Durable: o.Durable}
	sub, err := c.agent.Subscribe(c.d.Ctx, to, options)
	return func() (conformance.Delivery, error) {
		m, err := sub.Receive(c.d.Ctx)
		return agentDelivery{c.d.Ctx, m}, err
	}, err
}

func (c *agentClient) Send(to string, m *agent.Message) error { return c.d.TrySend(c.agent, to, m) }

func (c *agentClient) SendAll(to string, messages []*agent.Message) error {
	var receipts []*agent.Receipt
	for _, m := range messages {
		receipt, err := c.agent.Send(c.d.Ctx, to, m)
		if err != nil {
			return err
		}
		receipts = append(receipts, receipt)
	}
	var err error
	for _, receipt := range receipts {
		err = errors.Join(err, receipt.Wait(c.d.Ctx))
	}
	return err
}

func (c *agentClient) Request(to string, m *agent.Message) (*agent.Message, error) {
	return c.agent.Request(c.d.Ctx, to, m)
}

func (c *agentClient) Notify(to string, m *agent.Message) error {
	return c.agent.Notify(c.d.Ctx, to, m)
}

func (c *agentClient) Begin() (conformance.Transaction, error) {
	return agentTransaction{c.d.Ctx, c.agent.Begin()}, nil
}

// A handledDelivery is settled by what its handler returns.
type handledDelivery struct {
	m      *agent.Message
	result chan error
}

func (d handledDelivery) Message() *agent.Message { return d.m }
func (d handledDelivery) Ack() error              { return d.finish(nil) }
func (d handledDelivery) Confirm() error          { return d.finish(nil) }
func (d handledDelivery) Reject() error           { return d.finish(errors.New("rejected")) }

func (d handledDelivery) finish(result error) error {
	d.result <- result
	return nil
}

// An agentDelivery comes from a subscription.
type agentDelivery struct {
	ctx context.Context
	m   *agent.Message
}

func (d agentDelivery) Message() *agent.Message { return d.m }
func (d agentDelivery) Ack() error              { return d.m.Ack(d.ctx) }
func (d agentDelivery) Confirm() error          { return d.m.Reply(d.ctx, agent.Text("ok")) }

func (d agentDelivery) Reject() error {
	d.m.Reject()
	return nil
}

type agentTransaction struct {
	ctx context.Context
	tx  *agent.Tx
}

func (t agentTransaction) Send(to string, m *agent.Message) error { return t.tx.Send(to, m) }
func (t agentTransaction) Ack(d conformance.Delivery) error       { return t.tx.Ack(d.Message()) }
func (t agentTransaction) Commit() error                          { return t.tx.Commit(t.ctx) }

func (t agentTransaction) Abort() error {
	t.tx.Rollback()
	return nil
}
