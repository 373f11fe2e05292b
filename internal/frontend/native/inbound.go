package native

import (
	"bytes"
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A connection is one Agent's. As a transport.Handler, in this file, it turns the Agent's frames
// into calls of the broker. As a broker.ClientOutbound, in outbound.go, it does the reverse.
type connection struct {
	*transport.Conn
	server *server
	client *broker.Client // nil until the handshake has succeeded

	// These belong to the Receiver.
	frames wire.Splitter
	run    *notificationRun // set during a read
	staged *broker.Staged   // nil outside a transaction

	// These belong to the Monitor, once the client is registered.
	pongDue      time.Duration // in the Monitor's uptime
	toldIsolated bool
	pinged       atomic.Bool // since the Monitor last looked
}

// A notificationRun is notifications to one destination that follow one another in a read. The broker takes them in one call.
type notificationRun struct {
	to       []byte
	contents [][]byte
}

var runs = sync.Pool{New: func() any { return new(notificationRun) }}

// register is the connection's first task. The Welcome is written first, so that it is the first frame.
// It is flushed last, so that an Agent that has received it can be reached.
func (c *connection) register(claims *wire.Claims, hello *wire.Hello, left *wire.Envelope) {
	b := c.server.broker
	settings := &c.server.settings
	client := b.NewClient(c.Conn, c, broker.ClientOptions{
		Claims:      claims,
		Instance:    hello.Instance,
		Run:         hello.Run,
		Inbox:       true,
		InboxCredit: hello.Live,
		IdleTimeout: settings.IdleTimeout(),
	})
	var will *queue.Message
	if left != nil {
		var failure *wire.Failure
		will, failure = client.NewWill(left.To, left.Content)
		if failure != nil {
			c.refuseWill(claims, failure)
			return
		}
	}
	c.client = client
	c.toldIsolated = b.Isolated()
	c.writeFrame(wire.KindWelcome, &wire.Welcome{
		Name:      c.client.Name(),
		Window:    uint64(settings.Window),
		MaxBody:   uint64(settings.MaxBody),
		PingEvery: uint64(settings.Ping.Milliseconds()),
		RenewIn:   b.Auth().Key.RenewIn(claims, time.Now()),
		Isolated:  c.toldIsolated,
		Model:     wire.Model,
		Registry:  true,
	})
	c.client.Register(hello.SavedKeyId, will, c.Flush)
}

// refuseWill closes the connection. Unless the gateway is only busy, the same will would fail again, so the Agent must not come back.
func (c *connection) refuseWill(claims *wire.Claims, failure *wire.Failure) {
	if failure.Code != wire.Code_CODE_BUSY {
		failure = wire.Fail(wire.Code_CODE_REFUSED, "%s", failure.Text)
	}
	c.server.broker.RecordRefusal(claims.Name, failure.Text)
	c.Close(failure)
}

// Ready is always true. An Agent's credit and the broker's throttle limit what it sends.
func (c *connection) Ready() bool { return true }

// Tick has nothing to do, since the Monitor keeps the time for Agents.
func (c *connection) Tick() error { return nil }

// Read handles the frames that data completes, and then sends all that they have routed.
func (c *connection) Read(data []byte) error {
	c.client.MarkHeard()
	c.run = runs.Get().(*notificationRun)
	held := c.frames.Held()
	err := c.frames.Feed(data, c.handle)
	c.AddBuffered(c.frames.Held() - held)
	err = cmp.Or(c.endRun(), err)
	runs.Put(c.run)
	c.run = nil
	c.client.Flush()
	return protocolError(err)
}

// Closed unregisters the client, and tells the Agent the reason.
func (c *connection) Closed(reason *wire.Failure) {
	if c.client != nil {
		c.client.Close(reason == stream.Bye)
		if reason == stream.Bye { // The Agent's Close waits for the frame below, so its departure is recorded by then.
			c.client.AwaitCluster()
		}
	}
	c.frames = wire.Splitter{} // The memory is not to wait for the socket to close.
	c.staged = nil
	c.WriteLast(func(b []byte) []byte { return wire.AppendFrame(b, wire.KindClose, &wire.Close{Failure: reason}) })
}

func (c *connection) handle(kind wire.Kind, payload []byte) error {
	if kind == wire.KindNotify {
		return c.onNotify(payload)
	}
	if err := c.endRun(); err != nil { // No frame may overtake another.
		return err
	}
	switch kind {
	case wire.KindRequest, wire.KindReply, wire.KindRelay, wire.KindKept, wire.KindStaged:
		return c.onMessage(kind, payload)
	case wire.KindCredit:
		return stream.Handle(payload, c.client.Credit)
	case wire.KindSettle:
		return stream.Handle(payload, c.onSettle)
	case wire.KindCommit:
		return stream.Handle(payload, c.onCommit)
	case wire.KindSubscribe:
		return stream.Handle(payload, c.onSubscribe)
	case wire.KindCancel:
		return stream.Handle(payload, c.onCancel)
	case wire.KindPing:
		c.pinged.Store(true)
		c.Write(0, func(b []byte) []byte { return wire.AppendHeader(b, wire.KindPong, 0) })
		c.FlushInline()
	case wire.KindBlocked:
		c.server.broker.Mesh().UDPBlocked(time.Now(), c.client.Name())
	case wire.KindClose:
		reason := stream.CloseReason(payload)
		if errors.Is(reason, stream.Bye) {
			c.client.Leave()
		}
		return agentsReason(reason)
	}
	return nil // A frame of any other kind is from a later version, and is skipped.
}

func (c *connection) onNotify(payload []byte) error {
	var in codec.Envelope
	if err := in.Parse(payload); err != nil {
		return err
	}
	if !bytes.Equal(in.To, c.run.to) {
		if err := c.endRun(); err != nil {
			return err
		}
	}
	c.run.to = in.To
	c.run.contents = append(c.run.contents, in.Content)
	return nil
}

// endRun passes the current run of notifications to the broker, if there is one.
func (c *connection) endRun() error {
	run := c.run
	if len(run.contents) == 0 {
		return nil
	}
	err := c.client.Notify(run.to, run.contents)
	clear(run.contents)
	*run = notificationRun{contents: run.contents[:0]}
	return err
}

func (c *connection) onMessage(kind wire.Kind, payload []byte) error {
	var in codec.Envelope
	if err := in.Parse(payload); err != nil {
		return err
	}
	switch kind {
	case wire.KindRequest:
		c.client.Request(&in)
	case wire.KindReply:
		c.client.Reply(&in)
	case wire.KindRelay:
		c.client.Relay(&in)
	case wire.KindKept:
		if err := c.checkWindow(); err != nil {
			return err
		}
		id := in.ID
		return c.client.Enqueue(&in, func(failure *wire.Failure) { c.writeAnswer(id, failure) })
	case wire.KindStaged:
		if c.staged == nil {
			c.staged = new(broker.Staged)
		}
		return c.client.Stage(c.staged, &in)
	}
	return nil
}

func (c *connection) checkWindow() error {
	if c.client.UnansweredBytes() >= wire.KeptWindow {
		return wire.Fail(wire.Code_CODE_PROTOCOL, "it sent over %d MiB of persistent messages without waiting for answers", wire.KeptWindow>>20)
	}
	return nil
}

func (c *connection) onCommit(commit *wire.Commit) error {
	if err := c.checkWindow(); err != nil {
		return err
	}
	staged := cmp.Or(c.staged, new(broker.Staged))
	c.staged = nil
	return c.client.Commit(staged, commit, func(failure *wire.Failure) { c.writeAnswer(commit.Id, failure) })
}

func (c *connection) onSettle(settle *wire.Settle) error {
	return c.client.Settle(settle, func() { c.writeAnswer(settle.Id, nil) })
}

func (c *connection) onSubscribe(request *wire.Subscribe) error {
	return c.client.Subscribe(request, func(answer *wire.Answer) {
		c.writeFrame(wire.KindAnswer, answer)
		c.Flush()
	})
}

func (c *connection) onCancel(cancel *wire.Cancel) error {
	return c.client.Cancel(cancel, func() {
		c.writeAnswer(cancel.Id, nil)
		c.Flush()
	})
}
