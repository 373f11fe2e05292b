package peer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/mooring/mooring/internal/client/peer/path"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// MaxDatagram is the longest datagram, on every path.
	MaxDatagram = 1150
	// MaxStreams bounds the streams that one side holds open on a connection.
	MaxStreams = 256

	handshakeTimeout = 10 * time.Second
	// idleTimeout leaves time to notice a dead connection to the gateway, and to make a new one.
	idleTimeout = time.Minute
	// probeBacklog bounds the probes that wait for the Finder.
	probeBacklog = 32
)

var quicConfig = &quic.Config{
	HandshakeIdleTimeout:    handshakeTimeout,
	MaxIdleTimeout:          idleTimeout,
	KeepAlivePeriod:         idleTimeout / 6,
	InitialPacketSize:       packetSize,
	DisablePathMTUDiscovery: true,
	MaxIncomingStreams:      MaxStreams,
	MaxIncomingUniStreams:   -1,
	EnableDatagrams:         true,
	// A stream that nobody reads keeps its window. The connection's window is large enough that
	// many such streams do not block the rest.
	InitialStreamReceiveWindow:     64 << 10,
	MaxStreamReceiveWindow:         4 << 20,
	InitialConnectionReceiveWindow: 32 << 20,
	MaxConnectionReceiveWindow:     32 << 20,
}

// A Conn is a connection to one peer.
type Conn struct {
	host             *Host
	name             string
	standing         *wire.Standing // what a gateway needs to tell whether the peer has been revoked
	pipe             *pipe
	transport        *quic.Transport
	quic             *quic.Conn // set by run, before the Conn is handed to the application
	probes           chan probe
	addressesChanged await.Signal // the Host's addresses may have changed

	ctx  context.Context // its cause says why the connection ended
	end  context.CancelCauseFunc
	done chan struct{}
}

type probe struct {
	from netip.AddrPort
	data []byte
}

func newConn(h *Host, name string, local, remote path.ID) *Conn {
	c := &Conn{
		host:             h,
		name:             name,
		probes:           make(chan probe, probeBacklog),
		addressesChanged: await.NewSignal(),
		done:             make(chan struct{}),
		pipe: &pipe{
			carrier: h.carrier,
			peer:    Addr(name),
			local:   local,
			remote:  remote,
			inbox:   make(chan *[]byte, inboxSize),
			used:    await.NewSignal(),
			closed:  make(chan struct{}),
		},
	}
	c.transport = &quic.Transport{Conn: c.pipe, ConnectionIDGenerator: connectionIDs(local)}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

// receive passes a packet to QUIC, or a probe to the Finder. It drops what has no place in their queues.
func (c *Conn) receive(b []byte, from netip.AddrPort) {
	if b[0] != path.Marker {
		c.pipe.deliver(b)
		return
	}
	select {
	case c.probes <- probe{from: from, data: bytes.Clone(b)}:
	default:
	}
}

// run is the connection's goroutine. It performs the handshake, drives the Finder, and cleans up.
func (c *Conn) run(caller bool, handshake func() (*quic.Conn, error), established func()) {
	defer close(c.done)
	defer c.host.release(c)
	defer c.transport.Close()
	defer c.pipe.Close()

	var err error
	c.quic, err = handshake()
	if err != nil {
		c.end(c.translateError(fmt.Errorf("handshake with %s: %w", c.name, err)))
		return
	}
	config, err := finderConfig(c.quic.ConnectionState().TLS, c.pipe.remote, caller)
	if err == nil {
		established()
		err = c.runFinder(path.NewFinder(time.Now(), config))
	}
	c.end(c.translateError(err))
	_ = c.quic.CloseWithError(0, "") // always nil
}

// runFinder feeds the Finder and carries out its work, until the connection ends.
func (c *Conn) runFinder(finder *path.Finder) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	c.addressesChanged.Notify()
	for {
		select {
		case p := <-c.probes:
			finder.Receive(time.Now(), p.from, p.data)
			c.pipe.rearm()
		case <-c.addressesChanged:
			finder.SetAddresses(time.Now(), c.host.carrier.Addresses())
		case <-c.pipe.used:
			finder.Used()
		case <-timer.C:
		case <-c.ctx.Done():
			return c.Err()
		case <-c.quic.Context().Done():
			return context.Cause(c.quic.Context())
		}
		work := finder.Tick(time.Now(), c.RTT())
		c.pipe.route(finder.Current(), work)
		if work.Lost {
			c.host.carrier.Recheck()
		}
		timer.Reset(time.Until(finder.Next()))
	}
}

// translateError converts QUIC's reasons for the end of a connection into this package's errors.
func (c *Conn) translateError(err error) error {
	switch {
	case !errors.Is(err, net.ErrClosed): // all of those reasons match net.ErrClosed
		return err
	case c.Err() != nil:
		return c.Err()
	case errors.As(err, new(*quic.ApplicationError)):
		return closedByPeer(c.name)
	case errors.As(err, new(*quic.IdleTimeoutError)), errors.As(err, new(*quic.HandshakeTimeoutError)):
		return wire.Fail(wire.Code_CODE_TIMEOUT, "%s has fallen silent on every path; check that it is online", c.name)
	}
	return err
}

func closedByPeer(name string) error {
	return wire.Fail(wire.Code_CODE_LEFT, "%s closed the connection", name)
}

// Name returns the peer's name, as the gateway authenticated it.
func (c *Conn) Name() string { return c.name }

// Path returns the address that packets go to, or path.Relay.
func (c *Conn) Path() netip.AddrPort { return c.pipe.current() }

// RTT returns the smoothed round-trip time.
func (c *Conn) RTT() time.Duration { return c.quic.ConnectionStats().SmoothedRTT }

// Open starts a stream. It waits while MaxStreams are open.
func (c *Conn) Open(ctx context.Context) (*Stream, error) {
	s, err := c.quic.OpenStreamSync(ctx)
	if err != nil {
		return nil, c.translateError(err)
	}
	if _, err := s.Write([]byte{openingByte}); err != nil {
		return nil, c.translateError(err)
	}
	return &Stream{conn: c, quic: s}, nil
}

// Accept returns the next stream that the peer has opened.
func (c *Conn) Accept(ctx context.Context) (*Stream, error) {
	s, err := c.quic.AcceptStream(ctx)
	if err != nil {
		return nil, c.translateError(err)
	}
	return &Stream{conn: c, quic: s, skipOpeningByte: true}, nil
}

// SendDatagram sends b at most once. It waits while the path is congested.
func (c *Conn) SendDatagram(b []byte) error {
	if len(b) > MaxDatagram {
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "a datagram of %d bytes, limit %d; split it, or use a stream", len(b), MaxDatagram)
	}
	return c.translateError(c.quic.SendDatagram(b))
}

// ReceiveDatagram returns the next datagram.
func (c *Conn) ReceiveDatagram(ctx context.Context) ([]byte, error) {
	b, err := c.quic.ReceiveDatagram(ctx)
	return b, c.translateError(err)
}

// Abort ends the connection and its streams.
func (c *Conn) Abort() { c.end(net.ErrClosed) }

// Close aborts the connection and waits for its goroutines.
func (c *Conn) Close() {
	c.Abort()
	<-c.done
}

// Done is closed once the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err says why the connection ended, or is nil.
func (c *Conn) Err() error { return context.Cause(c.ctx) }
