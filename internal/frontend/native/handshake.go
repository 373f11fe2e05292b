// Package native serves Mooring's own protocol, which Agents speak. docs/protocol.md has its frames.
//
// It is the one front end that uses a broker.Client directly, and no broker.Session. An Agent
// keeps its own call ids and credit, so its notifications and requests are forwarded without being decoded.
package native

import (
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"io"
	"net"

	"github.com/mooring/mooring/internal/auth"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

const nonceSize = 16

// A server holds what all Agents' connections share.
type server struct {
	broker   *broker.Broker
	settings broker.Settings
}

// Listener returns the listener that serves Agents on a socket.
func Listener(socket net.Listener, b *broker.Broker) (*transport.Listener, error) {
	s := &server{broker: b, settings: b.Settings()}
	l := &transport.Listener{
		Socket:           socket,
		PlaintextRefusal: wire.Fail(wire.Code_CODE_REFUSED, "this gateway speaks TLS; turn it on in the Agent"),
		WriteTimeout:     s.settings.IdleTimeout(),
		MaxBacklog:       s.settings.MaxBacklog(),
		BacklogRemedy:    "lower its prefetch, or raise gateway.link-backlog",
		Open:             s.open,
	}
	var err error
	if s.settings.TLS {
		l.TLS, err = b.Auth().Key.ServerTLS()
	}
	return l, err
}

// errProbe ends a handshake whose Hello only asks whether the gateway is cut off from its cluster.
var errProbe = errors.New("the connection is a probe")

// open does the handshake in which an Agent proves its token.
func (s *server) open(conn *transport.Conn, handshake io.ReadWriter) transport.Handler {
	c := &connection{Conn: conn, server: s, frames: wire.Splitter{Limit: wire.FrameLimit(s.settings.MaxBody)}}
	hello, proof := new(wire.Hello), new(wire.Proof)
	tok, err := s.authenticate(handshake, hello, proof)
	switch {
	case err == nil:
		conn.Post(func() { c.register(tok.Claims, hello, proof.Will) })
	case errors.Is(err, errProbe):
		// A probe needs no token, so that it displaces no connection and leaves no trace in presence.
		conn.Establish()
		_, _ = handshake.Write(wire.AppendFrame(nil, wire.KindPong, &wire.Pong{Isolated: new(s.broker.Isolated())})) // It is closed next.
		conn.Close(stream.Bye)
		return nil
	default:
		conn.Fail(protocolError(err))
		if tok != nil {
			s.recordRefusal(tok.Claims, conn.CloseReason())
		}
	}
	return c
}

// authenticate returns the token that the Agent claims, if that is readable, even with an error.
// Each side proves that it knows the token's secret, which never crosses the network.
func (s *server) authenticate(conn io.ReadWriter, hello *wire.Hello, proof *wire.Proof) (*token.Token, error) {
	if err := stream.Expect(conn, wire.KindHello, hello); err != nil {
		return nil, agentsReason(err)
	}
	switch {
	case hello.Version != wire.Version:
		return nil, wire.Fail(wire.Code_CODE_REFUSED, "the Agent speaks protocol %d and this gateway %d; upgrade the older one", hello.Version, wire.Version)
	case hello.Probe:
		return nil, errProbe
	case len(hello.Nonce) != nonceSize:
		return nil, wire.Fail(wire.Code_CODE_PROTOCOL, "the nonce must be %d random bytes", nonceSize)
	}
	tok, err := s.broker.Auth().Key.Open(hello.Claims)
	if err != nil {
		return nil, wire.Fail(wire.Code_CODE_REFUSED, "%v", err)
	}

	nonce := make([]byte, nonceSize)
	rand.Read(nonce)
	agentsProof, gatewaysProof := tok.Proofs(hello.Nonce, nonce)
	if err := stream.Exchange(conn, wire.KindChallenge, &wire.Challenge{Nonce: nonce, Proof: gatewaysProof}, wire.KindProof, proof); err != nil {
		return tok, agentsReason(err)
	}
	if !hmac.Equal(proof.Proof, agentsProof) {
		return tok, auth.ErrWrongSecret
	}
	if failure := s.broker.Auth().CheckProved(tok.Claims); failure != nil {
		return tok, failure
	}
	return tok, nil
}

// recordRefusal notes, for `mooring who`, why a handshake with this token failed. One that the
// Agent abandoned was not refused, and must not hide the last real refusal.
func (s *server) recordRefusal(claims *wire.Claims, reason *wire.Failure) {
	text := reason.Text
	if broker.ClosedByClient(reason) {
		switch failure := s.broker.Auth().CheckProved(claims); {
		case failure != nil:
			text = failure.Text
		case !s.settings.TLS && reason.Code == wire.Code_CODE_CUT:
			// Without TLS, the Agent checks the gateway's proof first, and hangs up if the secrets differ.
			text = "it hung up before it proved its token; if that repeats, the token's secret is wrong, so copy the whole token again"
		default:
			return
		}
	}
	s.broker.RecordRefusal(claims.Name, text)
}

// protocolError gives the errors of decoding their codes. It leaves any other error as it is.
func protocolError(err error) error {
	switch {
	case errors.Is(err, wire.ErrTooLarge):
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "%v or raise gateway.max-body", err)
	case errors.Is(err, wire.ErrMalformed):
		return wire.Fail(wire.Code_CODE_PROTOCOL, "%v", err)
	}
	return err
}

// agentsReason keeps the text of a reason that the Agent gave for closing, but not
// its code. The code ends up in metrics, and is not the Agent's to choose.
func agentsReason(err error) error {
	if given, ok := errors.AsType[*wire.Failure](err); ok && given != stream.Bye {
		return wire.Fail(wire.Code_CODE_BYE, "%.200s", given.Text)
	}
	return err
}
