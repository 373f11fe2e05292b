package broker_test

import (
	"io"
	"net"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// The conformance suite covers what the front ends use of a Session. These tests cover the rest of its options.

// A puppet is a front end without a protocol. The test calls its Session directly.
type puppet struct {
	conn      *transport.Conn
	socket    net.Conn // the client's end
	session   *broker.Session
	failure   *wire.Failure
	delivered []*broker.Delivery
}

func (*puppet) Ready() bool                    { return true }
func (*puppet) Read([]byte) error              { return nil }
func (*puppet) Tick() error                    { return nil }
func (p *puppet) Failed(failure *wire.Failure) { p.done(failure) }

func (p *puppet) Closed(reason *wire.Failure) {
	if p.session != nil {
		p.session.Close(reason)
	}
}

func (p *puppet) Deliver(d *broker.Delivery) bool {
	p.delivered = append(p.delivered, d)
	return true
}

func (p *puppet) done(failure *wire.Failure) {
	if failure != nil {
		p.failure = failure
	}
}

// do runs f on the puppet's Receiver, and waits for all that follows from it.
func (p *puppet) do(f func()) {
	p.conn.Post(f)
	synctest.Wait()
}

func (p *puppet) subscribe(to string) {
	p.do(func() {
		p.session.Subscribe(broker.SubscribeOptions{Name: to, To: to, Ack: broker.AckIndividual, Prefetch: 10}, p.done)
	})
}

func (p *puppet) cut() {
	p.socket.Close()
	synctest.Wait()
}

const maxPuppetBacklog = 8 << 20

// withPuppets gives the test a function that opens a session under one shared token.
func withPuppets(t *testing.T, test func(t *testing.T, open func(broker.SessionOptions) *puppet)) {
	var listener *pipes.Listener
	opened := new(puppet)
	withGateway(t, func(b *harness) {
		test(b.T, func(options broker.SessionOptions) *puppet {
			p := new(puppet)
			opened = p
			p.socket = listener.Dial()
			synctest.Wait()
			claims := &wire.Claims{Name: "pool", Shared: true, Send: []string{"queue:*", "topic:pool*"}}
			p.do(func() { p.session, p.failure = b.gateway.Open(p.conn, claims, options, p) })
			return p
		})
	}, func(b *harness, o *gateway.Options) {
		o.Settings.MaxLinks = 10
		listener = pipes.Listen()
		b.prepare = func() {
			b.gateway.AddListener(&transport.Listener{Socket: listener, MaxBacklog: maxPuppetBacklog, Open: func(conn *transport.Conn, _ io.ReadWriter) transport.Handler {
				opened.conn = conn
				return opened
			}})
		}
	})
}

func TestAWillIsPublishedUnlessTheClientSaysGoodbye(t *testing.T) {
	withPuppets(t, func(t *testing.T, open func(broker.SessionOptions) *puppet) {
		watcher := open(broker.SessionOptions{})
		watcher.subscribe("queue:wills")
		will := func(body string) broker.SessionOptions {
			return broker.SessionOptions{Will: &broker.Message{To: "queue:wills", Content: &wire.Content{Body: []byte(body)}}}
		}
		open(will("polite")).conn.Close(stream.Bye)
		open(will("revoked")).conn.Close(wire.Fail(wire.Code_CODE_REFUSED, "revoked"))
		open(will("cut")).cut()
		if got := watcher.delivered; len(got) != 1 || string(got[0].Content.Body) != "cut" {
			t.Errorf("%d wills were published, want only that of the connection that was cut", len(got))
		}

		forbidden := open(broker.SessionOptions{Will: &broker.Message{To: "topic:secret", Content: new(wire.Content)}})
		if forbidden.failure.GetCode() != wire.Code_CODE_FORBIDDEN {
			t.Errorf("a will beyond the grants: %v", forbidden.failure)
		}
	})
}

func TestMessagesThatWaitForASessionsReceiverCountAsItsBacklog(t *testing.T) {
	withPuppets(t, func(t *testing.T, open func(broker.SessionOptions) *puppet) {
		p := open(broker.SessionOptions{})
		topic := "topic:" + p.session.InstanceName() + "/wide"
		for n := range 64 {
			p.do(func() { p.session.Subscribe(broker.SubscribeOptions{Name: strconv.Itoa(n), To: topic}, p.done) })
		}
		p.do(func() {
			p.done(p.session.Notify(&broker.Message{To: topic, Content: &wire.Content{Body: make([]byte, 1<<20)}}))
		})
		if reason := p.conn.CloseReason(); reason.GetCode() != wire.Code_CODE_SLOW || p.conn.Backlog() > maxPuppetBacklog+2<<20 {
			t.Errorf("%d MiB were copied for it, and it was closed with %v: %v", p.conn.Backlog()>>20, reason, p.failure)
		}
	})
}

func TestASessionThatIsNotWritableIsNotIdle(t *testing.T) {
	withPuppets(t, func(t *testing.T, open func(broker.SessionOptions) *puppet) {
		options := broker.SessionOptions{IdleTimeout: 3 * time.Second}
		open(broker.SessionOptions{}).subscribe("queue:mute")
		silent, waiting := open(options), open(options)
		waiting.do(func() {
			for waiting.session.Writable() {
				request := &broker.Message{To: "queue:mute", Content: new(wire.Content)}
				waiting.done(waiting.session.Request(request, time.Minute, func(*broker.Delivery, *wire.Failure) {}))
			}
		})
		time.Sleep(10 * time.Second)
		if silent.conn.CloseReason().GetCode() != wire.Code_CODE_IDLE || waiting.conn.CloseReason() != nil {
			t.Errorf("the silent one ended with %v, and the waiting one with %v", silent.conn.CloseReason(), waiting.conn.CloseReason())
		}
	})
}
