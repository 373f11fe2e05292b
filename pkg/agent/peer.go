package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/client/peer"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// MaxDatagram is the most that [Peer.SendDatagram] takes, in bytes.
const MaxDatagram = peer.MaxDatagram

// A Peer is a connection to another Agent, encrypted from end to end. It starts
// through the gateway, moves to a direct path where the NATs allow one, and back
// if that dies. Streams survive each move. Close it when done.
//
// Once it has ended, its methods fail with ErrClosed, with ErrLeft if the other
// side closed it, or with ErrTimeout after a minute of silence.
type Peer struct{ conn *peer.Conn }

// A Path is the way that a Peer's packets take.
type Path struct {
	// Direct is false while they go through the gateway.
	Direct bool
	// Addr is the other Agent's address on a direct path.
	Addr netip.AddrPort
	// RTT is the smoothed round-trip time.
	RTT time.Duration
}

// String returns "direct" or "relay".
func (p Path) String() string {
	if p.Direct {
		return "direct"
	}
	return "relay"
}

// Dial connects to the named Agent, which must have called [Agent.Listen]. It
// needs the grant to send to that name. It fails with ErrNobody if the Agent is
// not there, and with ErrForbidden if it declines. The Peer outlives ctx.
func (a *Agent) Dial(ctx context.Context, to string) (*Peer, error) {
	if name.KindOf(to) != name.Agent {
		return nil, fmt.Errorf("%w: %q is a queue or a topic; dial an Agent's name", ErrInvalid, to)
	}
	if err := a.checkContext(ctx); err != nil {
		return nil, err
	}
	host, err := a.peerHost()
	if err != nil {
		return nil, err
	}
	defer stepAside(ctx)()
	conn, err := host.Dial(ctx, to)
	if err != nil {
		return nil, peerError(ctx, "a connection to "+to, err)
	}
	return &Peer{conn}, nil
}

// Name returns the other Agent's name, for which the gateway vouches.
func (p *Peer) Name() string { return p.conn.Name() }

// Path returns the way that packets take now.
func (p *Peer) Path() Path {
	addr := p.conn.Path()
	return Path{Direct: addr.IsValid(), Addr: addr, RTT: p.conn.RTT()}
}

// OpenStream starts a reliable stream, on which either side may speak first. It
// waits while this side has 256 open. Like a *net.TCPConn, the stream also has a
// method CloseWrite() error.
func (p *Peer) OpenStream(ctx context.Context) (net.Conn, error) {
	return awaitStream(ctx, "room for a stream", p.conn.Open)
}

// AcceptStream returns the next stream that the other side has opened.
func (p *Peer) AcceptStream(ctx context.Context) (net.Conn, error) {
	return awaitStream(ctx, "a stream", p.conn.Accept)
}

func awaitStream(ctx context.Context, waitingFor string, next func(context.Context) (*peer.Stream, error)) (net.Conn, error) {
	defer stepAside(ctx)()
	stream, err := next(ctx)
	if err != nil {
		return nil, peerError(ctx, waitingFor, err)
	}
	return stream, nil
}

// SendDatagram sends up to MaxDatagram bytes, which may be lost or overtaken but
// are never repeated. Datagrams go ahead of streams. It waits while 32 are
// queued for a congested path.
func (p *Peer) SendDatagram(b []byte) error {
	return peerError(context.Background(), "", p.conn.SendDatagram(b))
}

// ReceiveDatagram returns the next datagram. While 128 are waiting, more are dropped.
func (p *Peer) ReceiveDatagram(ctx context.Context) ([]byte, error) {
	defer stepAside(ctx)()
	b, err := p.conn.ReceiveDatagram(ctx)
	return b, peerError(ctx, "a datagram", err)
}

// Close ends the connection at once. What the other side has not read yet is
// lost, so first wait for its answer, or for it to close its end of the stream.
func (p *Peer) Close() { p.conn.Close() }

// Done is closed once the connection has ended.
func (p *Peer) Done() <-chan struct{} { return p.conn.Done() }

// peerError gives an error of package peer its sentinel.
func peerError(ctx context.Context, waitingFor string, err error) error {
	failure, ok := errors.AsType[*wire.Failure](err)
	switch {
	case ok:
		return errorOf(failure)
	case err == nil, errors.Is(err, ErrTimeout):
		return err
	case errors.Is(err, ctx.Err()):
		return interrupted(ctx, waitingFor)
	case err == net.ErrClosed: //nolint:errorlint // QUIC's own failures match it too, and keep their words
		return ErrClosed
	}
	return err
}
