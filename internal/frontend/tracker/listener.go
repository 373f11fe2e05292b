package tracker

import (
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

// kvProtocol is the name of the built-in key-value protocol.
const kvProtocol = "kv"

var errNoLongerAllowed = wire.Fail(wire.Code_CODE_REFUSED, "the setting devices no longer allows it")

// A listener is the port of one entry of the setting devices.
type listener struct {
	host        *Host
	socket      net.Listener
	idleTimeout time.Duration
	policy      atomic.Pointer[policy] // Only its lists of ids and networks ever change.
	metrics     *metrics

	mu          sync.Mutex
	connections map[*connection]string // each with its id, or "" if it has not logged in or is registered
}

// open is the transport.Listener's Open.
func (l *listener) open(conn *transport.Conn, _ io.ReadWriter) transport.Handler {
	p := l.policy.Load()
	c := &connection{listener: l, conn: conn, protocol: p.protocol}
	if !p.allowsAddress(c.Addr().Addr()) {
		const reason = "its address is not in networks"
		c.recordRefusal("", reason)
		conn.Close(wire.Fail(wire.Code_CODE_REFUSED, reason))
		return nil
	}
	if p.protocol.Name == kvProtocol {
		// These clients never sleep and send no heartbeat, so the idle timeout alone would keep a dead one for a day.
		conn.SetKeepAlive(true)
	}
	c.driver = device.NewDriver(p.protocol, c, device.Options{Zone: p.zone, Timeout: p.timeout, Tries: p.tries})
	conn.Post(func() { conn.Fail(c.afterDriver(c.driver.Accept(time.Now()))) })
	l.remember(c, "")
	return c
}

// setPolicy closes the connections that the new policy does not allow.
func (l *listener) setPolicy(p *policy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.policy.Store(p)
	for c, id := range l.connections {
		c.enforce(p, id)
	}
}

// remember records a connection under its id. It applies the policy again, since that may have changed meanwhile.
func (l *listener) remember(c *connection, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.connections[c] = id
	c.enforce(l.policy.Load(), id)
}

func (l *listener) forget(c *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.connections, c)
}

// enforce closes the connection unless the policy allows its address and its id. Any goroutine may call it.
func (c *connection) enforce(p *policy, id string) {
	if !p.allowsAddress(c.Addr().Addr()) || id != "" && !p.allowsID(id) {
		c.conn.Close(errNoLongerAllowed)
	}
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(tcp.Addr().Unmap().WithZone(""), tcp.Port())
}
