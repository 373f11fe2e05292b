package agent

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	dialTimeout     = 5 * time.Second
	registerTimeout = 15 * time.Second
	stallTimeout    = time.Minute
	// linger lets the gateway's last words arrive after this side has stopped writing.
	linger = time.Second
)

// A link is one connection to a gateway, and the state that dies with it.
type link struct {
	address string
	socket  net.Conn // below TLS
	conn    *stream.Conn
	out     *stream.Writer
	welcome *wire.Welcome
	ending  await.Signal // asks keepAlive to end the link after linger

	spread time.Duration // over which the gateway, on closing, asked its Agents to return
	run    run           // the Reactor's own

	// stopSearch ends the search for a better gateway, and is nil while there is none. It is the Reactor's own.
	stopSearch func()
	successor  string // the gateway that the search found; read it only once the search has ended

	// Guarded by Agent.mu.
	flows    map[string]*flow
	requests map[uint64]chan outcome
}

// A finalError is a gateway's authenticated word that trying again is useless.
type finalError struct{ error }

func (a *Agent) openSocket(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if a.config.Dial != nil {
		return a.config.Dial(ctx, "tcp", address)
	}
	dialer := net.Dialer{KeepAlive: -1} // pings do that job
	return dialer.DialContext(ctx, "tcp", address)
}

// secure puts TLS on a socket, unless that is turned off.
func (a *Agent) secure(socket net.Conn) *stream.Conn {
	if a.config.NoTLS {
		return stream.NewConn(socket, nil)
	}
	return stream.NewConn(socket, func(socket net.Conn) *tls.Conn { return tls.Client(socket, a.token.Load().ClientTLS()) })
}

func (a *Agent) dial(address string) (*link, error) {
	socket, err := a.openSocket(a.ctx, address)
	if err != nil {
		return nil, fmt.Errorf("gateway %s: %w", address, err)
	}
	l := &link{
		address: address, socket: socket, conn: a.secure(socket), ending: await.NewSignal(),
		flows: make(map[string]*flow), requests: make(map[uint64]chan outcome),
	}
	ctx, cancel := context.WithTimeout(a.ctx, registerTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	if l.welcome, err = a.register(l.conn); err != nil {
		socket.Close()
		if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
			err = sorted{ErrRefused, errors.New("it does not speak TLS; if its network is trusted, turn TLS off here too")}
		} else if errors.Is(err, token.ErrForeign) {
			err = sorted{ErrRefused, err}
		} else if hungUp(err) && ctx.Err() == nil {
			err = fmt.Errorf("it closed the connection without a word (%w); if it is full, its log names the limit", err)
		}
		return nil, fmt.Errorf("gateway %s: %w", address, err)
	}
	l.out = stream.NewWriter(l.conn, stallTimeout, l)
	return l, nil
}

// hungUp reports whether the other side ended the connection. Whether that shows
// as its end or as a reset depends on what was on its way.
func hungUp(err error) bool {
	_, reset := errors.AsType[*os.SyscallError](err)
	return reset || errors.Is(err, io.EOF)
}

// register proves the token to the gateway, and has the gateway prove the key.
func (a *Agent) register(conn *stream.Conn) (*wire.Welcome, error) {
	tok := a.token.Load() // it changes only while there is a link
	hello := &wire.Hello{Version: wire.Version, Claims: tok.Public, SavedKeyId: a.saved.Claims.KeyId, Nonce: make([]byte, 16), Instance: a.instance}
	rand.Read(hello.Nonce)
	a.mu.Lock()
	hello.Live = a.inbox.live.restart()
	a.mu.Unlock()

	trusted := !a.config.NoTLS // by the pin
	var challenge wire.Challenge
	if err := stream.Exchange(conn, wire.KindHello, hello, wire.KindChallenge, &challenge); err != nil {
		return nil, closeError(err, trusted)
	}
	mine, theirs := tok.Proofs(hello.Nonce, challenge.Nonce)
	if !trusted && !hmac.Equal(challenge.Proof, theirs) {
		return nil, sorted{ErrRefused, errors.New("it does not share this token's secret; copy the token again, or issue one from this cluster's key")}
	}
	var welcome wire.Welcome
	if err := stream.Exchange(conn, wire.KindProof, &wire.Proof{Proof: mine}, wire.KindWelcome, &welcome); err != nil {
		return nil, closeError(err, true)
	}
	return &welcome, nil
}

// closeError interprets the reason, if err is one, that a gateway gave for closing.
func closeError(err error, trusted bool) error {
	reason, ok := errors.AsType[*wire.Failure](err)
	switch {
	case !ok:
		return err
	case trusted && reason.Code >= wire.Code_CODE_REFUSED:
		return finalError{errorOf(reason)}
	}
	return errorOf(reason)
}

// receive gives react what arrives and keeps the link alive, until it fails or ctx ends.
func (l *link) receive(ctx context.Context, react func(data []byte) error) error {
	ctx, stop := context.WithCancel(ctx)
	every := max(time.Duration(l.welcome.PingEvery)*time.Millisecond, 10*time.Millisecond)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		defer l.socket.Close()
		l.keepAlive(ctx, every)
	})

	feed := func(data []byte) error {
		if err := react(data); err != nil {
			return err
		}
		return l.socket.SetReadDeadline(time.Now().Add(3 * every))
	}
	err := feed(nil)
	if err == nil {
		err = l.conn.Receive(feed)
	}
	stop()
	keeper.Wait()
	l.out.Close()
	l.out.Wait()
	if why, ok := errors.AsType[*wire.Failure](err); ok {
		l.spread = time.Duration(why.Spread) * time.Millisecond
	}
	return closeError(err, true)
}

func (l *link) keepAlive(ctx context.Context, every time.Duration) {
	pings := time.NewTicker(every)
	defer pings.Stop()
	var lingered <-chan time.Time
	for {
		select {
		case <-pings.C:
			l.send(wire.KindPing, &wire.Ping{})
		case <-l.ending:
			lingered = time.After(linger)
		case <-lingered:
			return
		case <-ctx.Done():
			return
		}
	}
}

// hangUp tells the gateway why this link ends. The Agent's place there stays, as after a cut.
func (l *link) hangUp(why *wire.Failure) {
	l.send(wire.KindClose, &wire.Close{Failure: why})
	l.out.Close()
	l.ending.Notify()
}

// localAddr returns the zero address for a connection from Config.Dial that is not TCP.
func (l *link) localAddr() netip.Addr {
	local, _ := l.socket.LocalAddr().(*net.TCPAddr)
	return local.AddrPort().Addr().Unmap()
}

// WriteFailed is the Sender's last word.
func (l *link) WriteFailed(error) { l.ending.Notify() }

func (l *link) send(kind wire.Kind, payload proto.Message) {
	l.write(func(b []byte) []byte { return wire.AppendFrame(b, kind, payload) })
}

func (l *link) sendLive(kind wire.Kind, m *codec.Envelope) {
	l.out.Send(len(m.Content), func(b []byte) []byte { return m.Append(b, kind) })
}

func (l *link) queueLive(kind wire.Kind, m *codec.Envelope) {
	l.out.AppendSized(len(m.Content), func(b []byte) []byte { return m.Append(b, kind) })
}

// flush sends a request or a reply. One that is alone saves time by not waiting
// for a Sender, while many save work by sharing its write.
func (l *link) flush(alone bool) {
	if alone {
		l.out.Push()
	} else {
		l.out.Flush()
	}
}

func (l *link) write(encode func([]byte) []byte) { l.out.Send(0, encode) }
