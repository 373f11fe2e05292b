package tracker

import (
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

// UDP and HTTP have no connection that lasts as long as a device is there. So each such device gets a
// link, which the transport takes for a socket. It then has a Receiver, a timer, a session and the limits
// like any other. No bytes pass through a link. Its datagrams and requests wait in its inbox.

const (
	// maxInbox limits what waits for one device's Receiver.
	maxInbox = 64
	// maxUnaccepted limits the new links that wait for the Acceptor.
	maxUnaccepted = 1024
)

// overrun counts the datagrams and requests that one of those limits has turned away.
const overrun device.Fault = "overrun"

var errNoLogin = wire.Fail(wire.Code_CODE_REFUSED, "it has not logged in")

// An inbound is a datagram or an HTTP request.
type inbound struct {
	raw []byte

	// These are for a request.
	id      string
	frame   device.Frame
	respond func(response) // is called once, and does not block
}

// A link is one device's net.Conn, and its own net.Addr.
type link struct {
	net.Conn // one end of a pipe, whose other end never writes
	links    *links
	key      string
	remote   netip.AddrPort
	send     func(datagram []byte) // nil for HTTP

	// These are guarded by the mutex of links.
	conn  *transport.Conn // nil until the link has been opened
	inbox []inbound

	// These belong to the Receiver.
	credit  int            // the bytes that a stranger has sent, less those that it has been sent
	body    []byte         // of the next response
	refused bool           // A report has been refused since the last response.
	respond func(response) // of the request that is being handled, if any
}

func (l *link) RemoteAddr() net.Addr { return l }
func (l *link) Network() string      { return "link" }
func (l *link) String() string       { return l.remote.String() }

// Close implements net.Conn.
func (l *link) Close() error {
	l.detach()
	return l.Conn.Close()
}

// detach lets the device's next datagram or request make a new link, and turns away those that are waiting.
func (l *link) detach() {
	l.links.mu.Lock()
	if l.links.byKey[l.key] == l {
		delete(l.links.byKey, l.key)
	}
	waiting := l.inbox
	l.inbox = nil
	l.links.mu.Unlock()
	for _, in := range waiting {
		if in.respond != nil {
			in.respond(unavailable)
		}
	}
}

func (l *link) attach(conn *transport.Conn) {
	l.links.mu.Lock()
	defer l.links.mu.Unlock()
	l.conn = conn
}

// take returns the oldest of what is waiting. If there is none, it detaches the link in the same step if asked to, so that nothing is lost.
func (l *link) take(orDetach bool) (_ inbound, ok bool) {
	l.links.mu.Lock()
	defer l.links.mu.Unlock()
	if len(l.inbox) == 0 {
		if orDetach && l.links.byKey[l.key] == l {
			delete(l.links.byKey, l.key)
		}
		return inbound{}, false
	}
	first := l.inbox[0]
	l.inbox[0] = inbound{}
	l.inbox = l.inbox[1:]
	return first, true
}

// links is the net.Listener of one port's links.
type links struct {
	address    netip.AddrPort
	unaccepted chan *link
	closed     chan struct{}
	close      func()

	mu    sync.Mutex
	byKey map[string]*link
}

func newLinks(address netip.AddrPort) *links {
	all := &links{address: address, unaccepted: make(chan *link, maxUnaccepted), closed: make(chan struct{}), byKey: make(map[string]*link)}
	all.close = sync.OnceFunc(func() { close(all.closed) })
	return all
}

// deliver passes something to the link with a key, which it makes if there is none. It reports false if there is no room.
func (all *links) deliver(key string, remote netip.AddrPort, send func([]byte), in inbound) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	l := all.byKey[key]
	if l == nil || l.conn != nil && l.conn.CloseReason() != nil {
		l = &link{links: all, key: key, remote: remote, send: send}
		l.Conn, _ = net.Pipe()
		select {
		case all.unaccepted <- l:
			all.byKey[key] = l
		default:
			return false
		}
	}
	if len(l.inbox) == maxInbox {
		return false
	}
	l.inbox = append(l.inbox, in)
	if l.conn != nil {
		l.conn.Wake()
	}
	return true
}

// Accept implements net.Listener.
func (all *links) Accept() (net.Conn, error) {
	select {
	case l := <-all.unaccepted:
		return l, nil
	case <-all.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (all *links) Close() error {
	all.close()
	return nil
}

// Addr implements net.Listener.
func (all *links) Addr() net.Addr { return net.TCPAddrFromAddrPort(all.address) }

// readLink handles what waits in the link's inbox, for as long as the device may be read.
func (c *connection) readLink() error {
	for c.outputReady() {
		// Anyone can forge a datagram's source, so a link that has not logged in is not kept.
		in, ok := c.link.take(c.session == nil)
		if !ok && c.session == nil {
			return errNoLogin
		} else if !ok {
			return nil
		}
		if c.session != nil {
			c.session.MarkHeard()
		}
		var err error
		if in.respond != nil {
			err = c.readRequest(in)
		} else {
			c.link.credit = len(in.raw)
			err = c.driver.ReadDatagram(time.Now(), in.raw)
		}
		if err := c.afterDriver(err); err != nil {
			return err
		}
	}
	return nil
}

// writeToLink sends a datagram, or adds to the next response.
func (c *connection) writeToLink(frames []byte) {
	l := c.link
	l.credit -= len(frames)
	switch {
	case l.send == nil && len(l.body) < maxBacklog:
		l.body = append(l.body, frames...)
	case l.send != nil && (c.session != nil || l.credit >= 0):
		l.send(frames)
	default: // A longer answer would let a stranger flood the owner of a forged address.
		c.Count(overrun)
	}
}
