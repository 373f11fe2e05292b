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

// MaxDatagram is the size of the largest datagram that [Peer.SendDatagram] takes, in bytes.
const MaxDatagram = peer.MaxDatagram

// A Peer is an end-to-end encrypted QUIC connection to another Agent, which carries streams and
// datagrams. It starts out relayed through the gateway, moves to a direct path if the NATs allow
// one, and moves back if that path fails. Streams survive each move. Close the Peer when done.
//
// Once the connection has ended, its methods fail with [ErrClosed], with [ErrLeft] if the other
// side closed it, or with [ErrTimeout] after a minute of silence.
type Peer struct{ conn *peer.Conn }

// A Path is the route that a Peer's packets take.
type Path struct {
	// Direct is false while the packets are relayed through the gateway.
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

// Dial connects to the named Agent, which must have called [Agent.Listen]. It needs the grant to
// send to that name. It fails with [ErrNobody] if that Agent is not connected, and with
// [ErrForbidden] if it declines. The Peer outlives ctx.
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
	defer releaseSlot(ctx)()
	conn, err := host.Dial(ctx, to)
	if err != nil {
		return nil, peerError(ctx, "a connection to "+to, err)
	}
	return &Peer{conn}, nil
}

// Name returns the other Agent's name, which the gateway has authenticated.
func (p *Peer) Name() string { return p.conn.Name() }

// Path returns the route that packets take now.
func (p *Peer) Path() Path {
	addr := p.conn.Path()
	return Path{Direct: addr.IsValid(), Addr: addr, RTT: p.conn.RTT()}
}

// OpenStream opens a reliable stream, on which either side may write first. It waits while this
// side has 256 streams open. Like a *net.TCPConn, the stream also has a method CloseWrite() error.
func (p *Peer) OpenStream(ctx context.Context) (net.Conn, error) {
	return awaitStream(ctx, "capacity for a stream", p.conn.Open)
}

// AcceptStream returns the next stream that the other side has opened.
func (p *Peer) AcceptStream(ctx context.Context) (net.Conn, error) {
	return awaitStream(ctx, "a stream", p.conn.Accept)
}

func awaitStream(ctx context.Context, waitingFor string, next func(context.Context) (*peer.Stream, error)) (net.Conn, error) {
	defer releaseSlot(ctx)()
	stream, err := next(ctx)
	if err != nil {
		return nil, peerError(ctx, waitingFor, err)
	}
	return stream, nil
}

// SendDatagram sends up to [MaxDatagram] bytes. A datagram may be lost or reordered, but never
// arrives twice. Datagrams are sent ahead of stream data. SendDatagram waits while 32 are queued
// for a congested path.
func (p *Peer) SendDatagram(b []byte) error {
	return peerError(context.Background(), "", p.conn.SendDatagram(b))
}

// ReceiveDatagram returns the next datagram. While 128 are waiting, more are dropped.
func (p *Peer) ReceiveDatagram(ctx context.Context) ([]byte, error) {
	defer releaseSlot(ctx)()
	b, err := p.conn.ReceiveDatagram(ctx)
	return b, peerError(ctx, "a datagram", err)
}

// Close ends the connection at once. What the other side has not read yet is
// lost, so first wait for its answer, or for it to close its end of the stream.
func (p *Peer) Close() { p.conn.Close() }

// Done returns a channel that is closed once the connection has ended.
func (p *Peer) Done() <-chan struct{} { return p.conn.Done() }

// peerError converts an error of package peer into one that matches this package's sentinels.
func peerError(ctx context.Context, waitingFor string, err error) error {
	failure, ok := errors.AsType[*wire.Failure](err)
	switch {
	case ok:
		return errorOf(failure)
	case err == nil, errors.Is(err, ErrTimeout):
		return err
	case errors.Is(err, ctx.Err()):
		return interrupted(ctx, waitingFor)
	case err == net.ErrClosed: //nolint:errorlint // QUIC's own failures match it too, and must keep their text
		return ErrClosed
	}
	return err
}
