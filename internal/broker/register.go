package broker

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	nonceSize = 16
	// linger is how long a closing link has to take its last frames.
	linger = time.Second
)

// serve is a connection's first Receiver. Whichever is its last closes it.
func (g *Broker) serve(ctx context.Context, socket net.Conn) {
	l := g.admit(ctx, socket)
	if l == nil {
		g.release(socket)
		return
	}
	g.register(l)
	if ctx.Err() != nil { // Run may have closed all links before this one was among them
		l.close(shuttingDown)
	}
	l.receive()
}

func (l *link) end(err error) {
	l.close(closeReason(err))
	l.g.unregister(l)
	if l.spot != nil {
		l.spot.Leave()
	}
	cutOff := time.AfterFunc(linger, func() { l.socket.Close() })
	l.out.Wait()
	stream.HangUp(l.socket, linger)
	cutOff.Stop()
	l.g.release(l.socket)
}

// release is the last that happens to a connection.
func (g *Broker) release(socket net.Conn) {
	socket.Close()
	g.connections.Add(-1)
	g.serving.Done()
}

// admit returns a link for a connection that proves its token, and tells any other why not.
func (g *Broker) admit(ctx context.Context, socket net.Conn) *link {
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	conn := stream.NewConn(socket, g.secure)
	if socket.SetDeadline(time.Now().Add(g.settings.RegisterTimeout)) != nil {
		return nil
	}
	var hello wire.Hello
	tok, err := g.authenticate(conn, &hello)
	if errors.Is(err, errProbe) {
		g.answerProbe(conn, socket)
		return nil
	}
	if err == nil && socket.SetDeadline(time.Time{}) == nil {
		l := newLink(g, socket, tok, &hello)
		l.conn, l.spot, l.out = conn, g.lot.Reserve(socket, l), stream.NewWriter(conn, l.patience, l)
		return l
	}

	why := closeReason(err)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		conn, why = stream.NewConn(socket, nil), wire.Fail(wire.Code_CODE_REFUSED, "this gateway speaks TLS; turn it on in the Agent")
	}
	g.noteRefusal(socket, why)
	if tok != nil {
		g.recordRefusal(tok, why)
	}
	_ = socket.SetWriteDeadline(time.Now().Add(linger)) // the time to register may be what ran out
	if _, err := conn.Write(wire.AppendFrame(nil, wire.KindClose, &wire.Close{Failure: why})); err == nil {
		stream.HangUp(socket, linger)
	}
	return nil
}

func (g *Broker) noteRefusal(socket net.Conn, why *wire.Failure) {
	g.metrics.refused.WithLabelValues(why.Code.Label()).Inc()
	g.log.Debug("refused a link", "from", socket.RemoteAddr(), "cause", why.Text)
}

// authenticate returns the token that the other side claims, if it is readable, also with an error.
func (g *Broker) authenticate(conn io.ReadWriter, hello *wire.Hello) (*token.Token, error) {
	if err := stream.Expect(conn, wire.KindHello, hello); err != nil {
		return nil, theirs(err)
	}
	if hello.Version != wire.Version {
		return nil, wire.Fail(wire.Code_CODE_REFUSED, "the Agent speaks protocol %d and this gateway %d; upgrade the older one", hello.Version, wire.Version)
	}
	if hello.Probe {
		return nil, errProbe
	}
	if len(hello.Nonce) != nonceSize {
		return nil, wire.Fail(wire.Code_CODE_PROTOCOL, "the nonce must be %d random bytes", nonceSize)
	}
	tok, err := g.options.Key.Open(hello.Claims)
	if err != nil {
		return nil, wire.Fail(wire.Code_CODE_REFUSED, "%v", err)
	}
	challenge := &wire.Challenge{Nonce: make([]byte, nonceSize)}
	rand.Read(challenge.Nonce)
	var want []byte
	want, challenge.Proof = tok.Proofs(hello.Nonce, challenge.Nonce)
	var proof wire.Proof
	if err := stream.Exchange(conn, wire.KindChallenge, challenge, wire.KindProof, &proof); err != nil {
		return tok, theirs(err)
	}
	if !hmac.Equal(proof.Proof, want) {
		return tok, wrongSecret
	}
	return tok, g.checkStanding(tok)
}

// register makes l the link of its name. The newest wins. It waits for the one
// before to stop, so that no frame of that link takes effect after one of this.
func (g *Broker) register(l *link) {
	l.present.Add(1)
	g.registered.Add(1)
	g.metrics.opened.Inc()
	for _, old := range g.links.Replace(l.name, l) {
		old.superseded.Store(true)
		old.displace(l.instance, l.socket.RemoteAddr().String())
		old.present.Wait()
	}
	claims := l.claims
	g.queues.Join(queue.ClientOptions{
		Client: l.client, Mailbox: !claims.Temporary && !claims.Server, Sole: !name.IsTemporary(l.name),
		Sink: l.deliver, Flush: l.out.Flush, Window: g.settings.deliveryWindow(),
	})
	// Queued before the routes, so that it is the first frame, and flushed after
	// them, so that an Agent that has it can be reached.
	isolated := g.isolated() != nil
	l.queue(wire.KindWelcome, &wire.Welcome{
		Name: l.name, Window: uint64(g.settings.Window), MaxBody: uint64(g.settings.MaxBody), PingEvery: uint64(g.settings.Ping.Milliseconds()),
		RenewIn: g.options.Key.RenewIn(claims, time.Now()), Isolated: isolated,
	})
	l.welcomed(isolated)
	l.inbox.open()
	g.arrive(l)
}

func (g *Broker) unregister(l *link) {
	why := l.reason.Load()
	l.inbox.shut()
	for _, o := range l.subscriptions {
		o.shut()
	}
	l.staged, l.frames = nil, wire.Splitter{} // not to wait for the linger
	l.failRequests(func(*request) bool { return true }, wire.Fail(wire.Code_CODE_LEFT, "the link of %s closed before it replied: %s", l.name, why.Text))
	g.queues.Leave(l.client, why == stream.Bye || l.visitor, l.lastWritten()...)
	if !l.superseded.Load() {
		l.recordDeparture(time.Now())
	}
	g.links.Remove(l.name, l)
	g.registered.Add(-1)
	g.metrics.closed.WithLabelValues(why.Code.Label()).Inc()
	if why.Code == wire.Code_CODE_SLOW || why.Code == wire.Code_CODE_PROTOCOL || why.Code == wire.Code_CODE_TOO_LARGE {
		g.complaints.Do(func() { g.log.Warn("closed a link", "name", l.name, "cause", why.Text) })
	}
	g.log.Debug("a link closed", "name", l.name, "cause", why.Text)
	l.present.Done()
}
