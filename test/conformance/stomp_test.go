package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/testkit/conformance"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestSTOMP(t *testing.T) {
	t.Parallel()
	for _, transport := range []struct {
		name string
		tls  bool
		dial func(d *testbed.Deployment, address string) net.Conn
	}{
		{"TCP", false, (*testbed.Deployment).DialAddress},
		{"TLS", true, (*testbed.Deployment).DialTLS},
		{"WebSocket", true, dialWebSocket},
	} {
		t.Run(transport.name, func(t *testing.T) {
			t.Parallel()
			conformance.Run(t, conformance.FrontEnd{
				Can:      conformance.FullBroker,
				Listener: "stomp",
				Configure: func(c *server.Settings) {
					c.STOMP.Listen = "0"
					c.STOMP.TLS = transport.tls
				},
				Connect: func(d *testbed.Deployment, login conformance.Login) (conformance.Client, error) {
					return connectSTOMP(d, transport.dial(d, login.Address), login)
				},
			})
		})
	}
}

func dialWebSocket(d *testbed.Deployment, address string) net.Conn {
	options := &websocket.DialOptions{
		HTTPClient:   &http.Client{Transport: &http.Transport{TLSClientConfig: d.ClientTLS()}},
		Subprotocols: []string{"v12.stomp"},
	}
	ws, _, err := websocket.Dial(d.Ctx, "wss://"+address, options) //nolint:bodyclose // Dial does
	d.Check(err)
	d.Cleanup(func() { _ = ws.CloseNow() })
	return websocket.NetConn(d.Ctx, ws, websocket.MessageText)
}

// A stompClient speaks STOMP 1.2. It reads only while the suite waits for something.
type stompClient struct {
	d        *testbed.Deployment
	name     string
	conn     net.Conn
	parser   frame.Parser
	lastID   int                       // of receipts, subscriptions and transactions
	messages map[string][]*frame.Frame // read and not yet asked for, by subscription
}

func connectSTOMP(d *testbed.Deployment, conn net.Conn, login conformance.Login) (conformance.Client, error) {
	c := &stompClient{
		d: d, name: login.Name, conn: conn, messages: make(map[string][]*frame.Frame),
		parser: frame.Parser{Version: frame.V12, MaxHead: 1 << 20, MaxBody: wire.MaxBody},
	}
	if err := c.write(stompFrame("CONNECT").Add("accept-version", "1.2").Add("passcode", login.Token)); err != nil {
		return nil, err
	}
	_, err := c.read()
	return c, err
}

func stompFrame(name string) *frame.Frame { return &frame.Frame{Command: name} }

func (c *stompClient) newID() string {
	c.lastID++
	return strconv.Itoa(c.lastID)
}

func (c *stompClient) write(f *frame.Frame) error {
	_, err := c.conn.Write(f.Append(nil, frame.V12))
	return err
}

// read returns the next frame. It files a MESSAGE under its subscription, and turns an ERROR into an error.
func (c *stompClient) read() (*frame.Frame, error) {
	for buf := make([]byte, 4<<10); ; {
		f, err := c.parser.Next()
		switch {
		case err != nil:
			return nil, err
		case f == nil:
			n, err := c.conn.Read(buf)
			if n == 0 && err != nil {
				return nil, err
			}
			c.parser.Feed(buf[:n])
			continue
		case f.Command == "ERROR":
			c.conn.Close()
			return nil, stompError(f)
		case f.Command == "MESSAGE":
			id := f.Get("subscription")
			c.messages[id] = append(c.messages[id], f)
		}
		return f, nil
	}
}

// stompErrors has the meaning of each value of the header mooring.error.
var stompErrors = map[string]error{
	"refused": agent.ErrRefused, "replaced": agent.ErrReplaced, "forbidden": agent.ErrForbidden,
	"nobody": agent.ErrNobody, "handler": agent.ErrHandler, "selector": agent.ErrSelector,
	"too_large": agent.ErrTooLarge, "queue_full": agent.ErrQueueFull,
}

func stompError(f *frame.Frame) error {
	code := f.Get("mooring.error")
	return fmt.Errorf("%w: %s", cmp.Or(stompErrors[code], errors.New(code)), f.Body)
}

// do writes the frames, and waits for the receipt of the last, which vouches for all before it.
func (c *stompClient) do(frames ...*frame.Frame) error {
	receipt := c.newID()
	frames[len(frames)-1].Add("receipt", receipt)
	for _, f := range frames {
		if err := c.write(f); err != nil {
			return err
		}
	}
	for {
		if f, err := c.read(); err != nil || f.Get("receipt-id") == receipt {
			return err
		}
	}
}

func (c *stompClient) Close() {
	_ = c.do(stompFrame("DISCONNECT")) // An ERROR may have closed the connection already.
	c.conn.Close()
}

func (c *stompClient) AwaitClose() error {
	for {
		if _, err := c.read(); err != nil {
			c.d.Check(c.d.Ctx.Err())
			return err
		}
	}
}

// stompDestination returns STOMP's name for one of Mooring's.
func stompDestination(name string) string {
	if kind, rest, ok := strings.Cut(name, ":"); ok {
		return "/" + kind + "/" + rest
	}
	if name == "" {
		return ""
	}
	return "/agent/" + name
}

func sendFrame(to string, m *agent.Message) *frame.Frame {
	f := stompFrame("SEND").Add("destination", stompDestination(to)).Add("type", m.Type)
	f.Add("correlation-id", m.CorrelationID).Add("reply-to", stompDestination(m.ReplyTo))
	for name, value := range m.Properties {
		f.Add(name, fmt.Sprint(value))
	}
	f.Body = m.Body
	return f
}

func (c *stompClient) Send(to string, m *agent.Message) error { return c.do(sendFrame(to, m)) }

func (c *stompClient) SendAll(to string, messages []*agent.Message) error {
	var frames []*frame.Frame
	for _, m := range messages {
		frames = append(frames, sendFrame(to, m))
	}
	return c.do(frames...)
}

func (c *stompClient) Notify(to string, m *agent.Message) error {
	return c.do(sendFrame(to, m).Add("mooring.call", "notify"))
}

func (c *stompClient) Request(to string, m *agent.Message) (*agent.Message, error) {
	id := c.newID()
	replyTo := "/temp-queue/" + id
	if err := c.do(
		stompFrame("SUBSCRIBE").Add("id", id).Add("destination", replyTo),
		sendFrame(to, m).Add("mooring.call", "request").Add("reply-to", replyTo),
	); err != nil {
		return nil, err
	}
	reply, err := c.receive(id)
	if err != nil {
		return nil, err
	}
	if reply.frame.Get("mooring.error") != "" {
		return nil, stompError(reply.frame)
	}
	return reply.Message(), nil
}

func (c *stompClient) Inbox() (conformance.Source, error) {
	return c.Subscribe(c.name, conformance.SubscribeOptions{})
}

func (c *stompClient) Subscribe(to string, o conformance.SubscribeOptions) (conformance.Source, error) {
	id := c.newID()
	f := stompFrame("SUBSCRIBE").Add("id", id).Add("destination", stompDestination(to)).Add("ack", "client-individual")
	f.Add("selector", o.Selector).Add("activemq.subscriptionName", o.Durable)
	if o.Prefetch > 0 {
		f.Add("activemq.prefetchSize", strconv.Itoa(o.Prefetch))
	}
	return func() (conformance.Delivery, error) { return c.receive(id) }, c.do(f)
}

func (c *stompClient) receive(subscription string) (stompDelivery, error) {
	for len(c.messages[subscription]) == 0 {
		if _, err := c.read(); err != nil {
			return stompDelivery{}, err
		}
	}
	f := c.messages[subscription][0]
	c.messages[subscription] = c.messages[subscription][1:]
	return stompDelivery{c, f}, nil
}

func (c *stompClient) Begin() (conformance.Transaction, error) {
	tx := stompTransaction{c, c.newID()}
	return tx, tx.do(stompFrame("BEGIN"))
}

type stompDelivery struct {
	client *stompClient
	frame  *frame.Frame
}

func (d stompDelivery) Message() *agent.Message {
	f := d.frame
	m := &agent.Message{
		Body: f.Body, Type: f.Get("type"), CorrelationID: f.Get("correlation-id"), From: f.Get("JMSXUserID"),
		ReplyTo:     strings.Replace(f.Get("reply-to"), "/queue/", "queue:", 1),
		Redelivered: f.Get("redelivered") == "true", Properties: make(map[string]any),
	}
	for _, header := range f.Headers {
		m.Properties[header.Name] = header.Value
	}
	return m
}

// settlement returns the ACK or the NACK of the message.
func (d stompDelivery) settlement(name string) *frame.Frame {
	return stompFrame(name).Add("id", d.frame.Get("ack"))
}

func (d stompDelivery) Ack() error    { return d.client.do(d.settlement("ACK")) }
func (d stompDelivery) Reject() error { return d.client.do(d.settlement("NACK")) }

func (d stompDelivery) Confirm() error {
	reply := stompFrame("SEND").Add("destination", d.frame.Get("reply-to"))
	reply.Body = []byte("ok")
	return d.client.do(reply)
}

type stompTransaction struct {
	client *stompClient
	id     string
}

func (t stompTransaction) do(f *frame.Frame) error { return t.client.do(f.Add("transaction", t.id)) }

func (t stompTransaction) Send(to string, m *agent.Message) error { return t.do(sendFrame(to, m)) }
func (t stompTransaction) Ack(d conformance.Delivery) error {
	return t.do(d.(stompDelivery).settlement("ACK"))
}
func (t stompTransaction) Commit() error { return t.do(stompFrame("COMMIT")) }
func (t stompTransaction) Abort() error  { return t.do(stompFrame("ABORT")) }
