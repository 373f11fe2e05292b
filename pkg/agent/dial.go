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
	"os"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	dialTimeout     = 5 * time.Second
	registerTimeout = 15 * time.Second
	nonceSize       = 16
)

// A finalError is an authenticated refusal from a gateway, after which reconnecting is useless.
type finalError struct{ error }

func isFinal(err error) bool {
	_, final := errors.AsType[finalError](err)
	return final
}

func (a *Agent) openSocket(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if a.config.Dial != nil {
		return a.config.Dial(ctx, "tcp", address)
	}
	dialer := net.Dialer{KeepAlive: -1} // the protocol's pings replace TCP keep-alives
	return dialer.DialContext(ctx, "tcp", address)
}

// wrapTLS puts TLS on a socket, unless Config.NoTLS is set.
func (a *Agent) wrapTLS(socket net.Conn) *stream.Conn {
	if a.config.NoTLS {
		return stream.NewConn(socket, nil)
	}
	return stream.NewConn(socket, func(socket net.Conn) *tls.Conn { return tls.Client(socket, a.token.Load().ClientTLS()) })
}

// dial opens a connection to a gateway, and authenticates.
func (a *Agent) dial(address string) (*connection, error) {
	socket, err := a.openSocket(a.ctx, address)
	if err != nil {
		return nil, fmt.Errorf("gateway %s: %w", address, err)
	}
	conn := &connection{
		address:   address,
		socket:    socket,
		stream:    a.wrapTLS(socket),
		closeSoon: await.NewSignal(),
		flows:     make(map[string]*notifyFlow),
		requests:  make(map[uint64]chan requestResult),
	}
	ctx, cancel := context.WithTimeout(a.ctx, registerTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	conn.welcome, err = a.register(conn.stream)
	if err != nil {
		socket.Close()
		if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
			err = sentinelError{ErrRefused, errors.New("it does not speak TLS; if its network is trusted, turn TLS off here too")}
		} else if errors.Is(err, token.ErrForeign) {
			err = sentinelError{ErrRefused, err}
		} else if closedByRemote(err) && ctx.Err() == nil {
			err = fmt.Errorf("it closed the connection without a word (%w); if it is full, its log names the limit", err)
		}
		return nil, fmt.Errorf("gateway %s: %w", address, err)
	}
	conn.out = stream.NewWriter(conn.stream, stallTimeout, conn)
	return conn, nil
}

// closedByRemote reports whether the other side closed the connection. That shows as EOF or as a
// reset, depending on what data was in flight.
func closedByRemote(err error) bool {
	_, reset := errors.AsType[*os.SyscallError](err)
	return reset || errors.Is(err, io.EOF)
}

// register performs the handshake. The Agent proves that it holds the token's secret. The gateway
// proves that it holds the cluster key: by its TLS certificate or, without TLS, in the challenge.
func (a *Agent) register(conn *stream.Conn) (*wire.Welcome, error) {
	tok := a.token.Load() // renewal needs a connection, so the token cannot change during the handshake
	hello := &wire.Hello{
		Version:    wire.Version,
		Claims:     tok.Public,
		SavedKeyId: a.savedToken.Claims.KeyId,
		Nonce:      make([]byte, nonceSize),
		Instance:   a.instance,
		Run:        a.outbox.run(),
	}
	rand.Read(hello.Nonce)
	a.mu.Lock()
	hello.Live = a.inbox.notifyCredit.restart()
	a.mu.Unlock()

	trusted := !a.config.NoTLS // TLS has checked the gateway's certificate against the pin in the token
	var challenge wire.Challenge
	if err := stream.Exchange(conn, wire.KindHello, hello, wire.KindChallenge, &challenge); err != nil {
		return nil, closeError(err, trusted)
	}
	mine, theirs := tok.Proofs(hello.Nonce, challenge.Nonce)
	if !trusted && !hmac.Equal(challenge.Proof, theirs) {
		cause := errors.New("it does not share this token's secret; copy the token again, or issue one from this cluster's key")
		return nil, sentinelError{ErrRefused, cause}
	}
	var welcome wire.Welcome
	if err := stream.Exchange(conn, wire.KindProof, &wire.Proof{Proof: mine, Will: a.will}, wire.KindWelcome, &welcome); err != nil {
		return nil, closeError(err, true)
	}
	if a.will != nil && welcome.Model < 2 {
		return nil, fmt.Errorf("Config.Will: %w", errEarlierGateway)
	}
	return &welcome, nil
}

// closeError converts a gateway's reason for closing, if err is one, into this package's errors.
// A refusal is final only if the gateway is trusted, that is, has proved that it holds the cluster key.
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
