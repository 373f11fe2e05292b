package broker_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A harness is a gateway on the fake clock. Its tests speak the Agents' protocol by hand, as a faulty client would.
type harness struct {
	*testing.T
	key      *token.Key
	listener *pipes.Listener
	gateway  *gateway.Gateway
	stop     func()
	// prepare, if set, is called before the gateway runs.
	prepare func()
}

func withGateway(t *testing.T, test func(*harness), adjust ...func(*harness, *gateway.Options)) {
	synctest.Test(t, func(t *testing.T) {
		b := &harness{T: t, key: token.NewKey(), listener: pipes.Listen(), prepare: func() {}}
		settings := gateway.DefaultSettings()
		settings.TLS = false
		settings.Park = false // A poller would stop the fake clock.
		settings.MaxLinks = 3
		options := gateway.Options{Settings: settings, Queues: queue.DefaultSettings(), Key: b.key, Listener: b.listener, Store: pipes.NullStore{}}
		for _, f := range adjust {
			f(b, &options)
		}
		g, err := gateway.New(options)
		b.check(err)
		b.gateway = g
		b.prepare()
		ctx, stop := context.WithCancel(t.Context())
		b.stop = stop
		var running sync.WaitGroup
		running.Go(func() { _ = g.Run(ctx) })
		t.Cleanup(running.Wait)
		test(b)
	})
}

func (b *harness) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *harness) dial() net.Conn {
	near := b.listener.Dial()
	b.Cleanup(func() { near.Close() })
	return near
}

// register connects a client that grants no credit.
func (b *harness) register(claims *wire.Claims) net.Conn {
	tok, err := b.key.Issue(claims, time.Now())
	b.check(err)
	conn, hello := b.dial(), &wire.Hello{Version: wire.Version, Claims: tok.Public, Nonce: make([]byte, 16)}
	var challenge wire.Challenge
	b.check(stream.Exchange(conn, wire.KindHello, hello, wire.KindChallenge, &challenge))
	proof, _ := tok.Proofs(hello.Nonce, challenge.Nonce)
	b.check(stream.Exchange(conn, wire.KindProof, &wire.Proof{Proof: proof}, wire.KindWelcome, new(wire.Welcome)))
	return conn
}

func (b *harness) write(conn net.Conn, kind wire.Kind, payload proto.Message) {
	_, err := conn.Write(wire.AppendFrame(nil, kind, payload))
	b.check(err)
}

func (b *harness) expectClose(conn net.Conn, code wire.Code, text string) {
	b.Helper()
	why, _ := errors.AsType[*wire.Failure](stream.Expect(conn, 0, new(wire.Close)))
	if why.GetCode() != code || !strings.Contains(why.GetText(), text) {
		b.Errorf("closed with %v %q, want %v and %q", why.GetCode(), why.GetText(), code, text)
	}
}

func (b *harness) expectAlive(conn net.Conn) {
	b.Helper()
	b.check(stream.Exchange(conn, wire.KindPing, &wire.Ping{}, wire.KindPong, new(wire.Pong)))
}
