package agent

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	stallTimeout = time.Minute // for a write that makes no progress
	// linger is how long a connection stays open after this side has stopped writing, so that the
	// gateway's reason for closing can still arrive.
	linger = time.Second
	// minPingInterval bounds the rate of pings that a gateway can ask for.
	minPingInterval = 10 * time.Millisecond
	// missedPings is how many ping intervals without any data make the connection count as dead.
	missedPings = 3
)

// A connection is one TCP connection to a gateway, with the state that does not survive it.
// State that does survive, such as subscriptions and unanswered calls, is in the Agent.
type connection struct {
	address   string
	socket    net.Conn       // the TCP connection, below TLS
	stream    *stream.Conn   // socket with TLS, if that is on
	out       *stream.Writer // buffers outgoing frames, and starts the Sender that writes them
	welcome   *wire.Welcome  // the gateway's limits, from the handshake
	closeSoon await.Signal   // asks keepAlive to close the socket after linger

	// Only the goroutine of the Connector and the Reactor uses these.
	reconnectSpread time.Duration // the period over which a stopping gateway asked its Agents to reconnect
	batch           batch
	stopSearch      func() // ends the search for a better gateway; nil while there is no search
	nextGateway     string // the gateway that the search found; the search writes it, so read it only after stopSearch

	// Guarded by Agent.mu.
	flows    map[string]*notifyFlow        // by destination
	requests map[uint64]chan requestResult // the requests that wait for a reply, by id
}

// receive passes all incoming bytes to the Reactor, and sends pings, until the connection fails or ctx ends.
func (conn *connection) receive(ctx context.Context, reactor func(data []byte) error) error {
	ctx, stop := context.WithCancel(ctx)
	every := max(time.Duration(conn.welcome.PingEvery)*time.Millisecond, minPingInterval)
	var pinger sync.WaitGroup
	pinger.Go(func() {
		defer conn.socket.Close()
		conn.keepAlive(ctx, every)
	})

	feed := func(data []byte) error {
		if err := reactor(data); err != nil {
			return err
		}
		return conn.socket.SetReadDeadline(time.Now().Add(missedPings * every))
	}
	err := feed(nil) // sets the first deadline
	if err == nil {
		err = conn.stream.Receive(feed)
	}
	stop()
	pinger.Wait()
	conn.out.Close()
	conn.out.Wait()
	if reason, ok := errors.AsType[*wire.Failure](err); ok {
		conn.reconnectSpread = time.Duration(reason.Spread) * time.Millisecond
	}
	return closeError(err, true)
}

// keepAlive sends pings until ctx ends, or until linger has passed after closeSoon.
func (conn *connection) keepAlive(ctx context.Context, every time.Duration) {
	pings := time.NewTicker(every)
	defer pings.Stop()
	var lingered <-chan time.Time
	for {
		select {
		case <-pings.C:
			conn.send(wire.KindPing, &wire.Ping{})
		case <-conn.closeSoon:
			lingered = time.After(linger)
		case <-lingered:
			return
		case <-ctx.Done():
			return
		}
	}
}

// closeWithReason ends the connection and tells the gateway why. Unlike after Close, the gateway
// keeps the Agent's state for its grace period, as it does for a lost connection.
func (conn *connection) closeWithReason(reason *wire.Failure) {
	conn.send(wire.KindClose, &wire.Close{Failure: reason})
	conn.out.Close()
	conn.closeSoon.Notify()
}

// localAddr returns the zero address for a connection from Config.Dial that is not TCP.
func (conn *connection) localAddr() netip.Addr {
	local, _ := conn.socket.LocalAddr().(*net.TCPAddr)
	return local.AddrPort().Addr().Unmap()
}

// WriteFailed is called by the Sender when it gives up on the socket.
func (conn *connection) WriteFailed(error) { conn.closeSoon.Notify() }

// send queues a frame for the Sender. Like the other methods that write, it does not wait for the network.
func (conn *connection) send(kind wire.Kind, payload proto.Message) {
	conn.write(func(b []byte) []byte { return wire.AppendFrame(b, kind, payload) })
}

// sendEnvelope queues a message's frame for the Sender.
func (conn *connection) sendEnvelope(kind wire.Kind, m *codec.Envelope) {
	conn.out.Send(len(m.Content), func(b []byte) []byte { return m.Append(b, kind) })
}

// queueEnvelope only buffers a message's frame. The caller must call flush.
func (conn *connection) queueEnvelope(kind wire.Kind, m *codec.Envelope) {
	conn.out.AppendSized(len(m.Content), func(b []byte) []byte { return m.Append(b, kind) })
}

// flush has the buffered frames written. If the frame is the only request or reply in flight, the
// caller writes it itself, which saves the latency of starting a Sender. Otherwise the Sender
// writes it, so that many frames share one system call.
func (conn *connection) flush(alone bool) {
	if alone {
		conn.out.FlushInline()
	} else {
		conn.out.Flush()
	}
}

func (conn *connection) write(encode func([]byte) []byte) { conn.out.Send(0, encode) }
