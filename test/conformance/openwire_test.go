package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/openwire/jms"
	"github.com/mooring/mooring/internal/testkit/conformance"
	"github.com/mooring/mooring/internal/testkit/openwirerig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestOpenWire(t *testing.T) {
	t.Parallel()
	for name, useTLS := range map[string]bool{"TCP": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conformance.Run(t, conformance.FrontEnd{
				// JMS has no calls, its clients try a message again by themselves, and a second connection is refused.
				Can:      conformance.FullBroker &^ (conformance.Calls | conformance.Rejects | conformance.Takeover),
				Listener: "openwire",
				ClientID: openWireID,
				Configure: func(c *server.Settings) {
					c.OpenWire.Listen = "0"
					c.OpenWire.TLS = useTLS
				},
				Connect: func(d *testbed.Deployment, login conformance.Login) (conformance.Client, error) {
					if useTLS {
						return connectOpenWire(d, d.DialTLS(login.Address), login)
					}
					return connectOpenWire(d, d.DialAddress(login.Address), login)
				},
			})
		})
	}
}

const openWireID = "program"

type openWireClient struct {
	*openwirerig.Client
	d      *testbed.Deployment
	names  jms.Names
	lastID int64 // of consumers and transactions
}

// connectOpenWire gives all connections of a name the same id, as one program would that reconnects. So the suite need not close one first.
func connectOpenWire(d *testbed.Deployment, conn net.Conn, login conformance.Login) (conformance.Client, error) {
	c := &openWireClient{Client: openwirerig.New(conn, openWireID), d: d, names: jms.Names{Token: login.Name}}
	err := openWireError(c.LogIn(login.Token))
	if err != nil {
		conn.Close()
	}
	return c, err
}

// openWireErrors has the meanings of each class of exception, without its package.
var openWireErrors = map[string]error{
	"SecurityException":              errors.Join(agent.ErrRefused, agent.ErrForbidden),
	"InvalidDestinationException":    agent.ErrNobody,
	"InvalidSelectorException":       agent.ErrSelector,
	"MessageFormatException":         agent.ErrTooLarge,
	"ResourceAllocationException":    agent.ErrQueueFull,
	"TransactionRolledBackException": agent.ErrNobody, // Every failed commit has this class, and the suite causes only this kind.
}

func openWireError(err error) error {
	if e, isException := errors.AsType[*command.Exception](err); isException && e != nil {
		return fmt.Errorf("%w: %s", cmp.Or(openWireErrors[e.Class[strings.LastIndex(e.Class, ".")+1:]], err), e.Text)
	}
	return err
}

func (c *openWireClient) do(commands ...command.Command) error {
	return openWireError(c.Do(commands...))
}

func (c *openWireClient) Close() { _ = c.LogOut() } // The gateway may have closed the connection already.

func (c *openWireClient) AwaitClose() error {
	reason := c.Client.AwaitClose()
	c.d.Check(c.d.Ctx.Err())
	if reason == nil {
		return net.ErrClosed
	}
	return openWireError(reason)
}

func (c *openWireClient) message(to string, m *agent.Message) *command.Message {
	message := c.Text(c.names.Show(to), m.Text())
	message.JMSType = m.Type
	message.CorrelationID = m.CorrelationID
	message.ReplyTo = c.names.Show(m.ReplyTo)
	properties := make(map[string]*wire.Value)
	for name, value := range m.Properties {
		properties[name] = &wire.Value{Kind: &wire.Value_Text{Text: fmt.Sprint(value)}}
	}
	message.Properties = command.AppendMap(nil, properties, command.ModifiedUTF8)
	return message
}

func (c *openWireClient) Send(to string, m *agent.Message) error { return c.do(c.message(to, m)) }

func (c *openWireClient) SendAll(to string, messages []*agent.Message) error {
	var commands []command.Command
	for _, m := range messages {
		commands = append(commands, c.message(to, m))
	}
	return c.do(commands...)
}

func (c *openWireClient) Inbox() (conformance.Source, error) {
	return c.Subscribe(c.names.Token, conformance.SubscribeOptions{})
}

func (c *openWireClient) Subscribe(to string, o conformance.SubscribeOptions) (conformance.Source, error) {
	c.lastID++
	id := c.lastID
	info := c.Consumer(id, c.names.Show(to), int32(cmp.Or(o.Prefetch, 1000)))
	info.Selector = o.Selector
	info.Subscription = o.Durable
	return func() (conformance.Delivery, error) {
		dispatch, err := c.Receive(id)
		return openWireDelivery{client: c, Dispatch: dispatch}, err
	}, c.do(info)
}

func (c *openWireClient) Begin() (conformance.Transaction, error) {
	c.lastID++
	begin := c.Transaction(c.lastID, command.Begin)
	return openWireTransaction{client: c, id: begin.ID}, c.do(begin)
}

type openWireDelivery struct {
	client *openWireClient
	*command.Dispatch
}

func (d openWireDelivery) Message() *agent.Message {
	sent := d.Dispatch.Message
	content, failure := d.client.names.Read(sent, wire.MaxBody)
	if failure != nil {
		d.client.d.Fatal(failure)
	}
	m := &agent.Message{
		Body: content.Body, Type: content.Type, CorrelationID: content.CorrelationId, ReplyTo: content.ReplyTo,
		From: sent.UserID, Redelivered: d.Redeliveries > 0, Properties: make(map[string]any),
	}
	for name, value := range rig.Must(command.DecodeMap(sent.Properties)) {
		m.Properties[name] = value.Any()
	}
	return m
}

func (d openWireDelivery) Ack() error {
	return d.client.do(openwirerig.Ack(d.Dispatch, command.AckIndividual))
}

func (d openWireDelivery) Reject() error { return errors.ErrUnsupported }

func (d openWireDelivery) Confirm() error {
	return d.client.do(d.client.Text(d.Dispatch.Message.ReplyTo, "ok"))
}

type openWireTransaction struct {
	client *openWireClient
	id     *command.TransactionID
}

func (t openWireTransaction) Send(to string, m *agent.Message) error {
	message := t.client.message(to, m)
	message.Transaction = t.id
	return t.client.do(message)
}

func (t openWireTransaction) Ack(d conformance.Delivery) error {
	ack := openwirerig.Ack(d.(openWireDelivery).Dispatch, command.AckStandard)
	ack.Transaction = t.id
	return t.client.do(ack)
}

func (t openWireTransaction) Commit() error {
	return t.client.do(t.client.Transaction(t.id.Number, command.Commit))
}

func (t openWireTransaction) Abort() error {
	return t.client.do(t.client.Transaction(t.id.Number, command.Rollback))
}
