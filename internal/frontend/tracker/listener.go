package tracker

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

// kvProtocol is the name of the built-in key-value protocol.
const kvProtocol = "kv"

var (
	errNoLongerAllowed = wire.Fail(wire.Code_CODE_REFUSED, "the setting devices no longer allows it")
	errPlaintext       = wire.Fail(wire.Code_CODE_REFUSED, "it does not speak TLS, and its listener does")
)

// A listener is the port of one entry of the setting devices.
type listener struct {
	host        *Host
	idleTimeout time.Duration
	policy      atomic.Pointer[policy] // Only its lists of ids and networks ever change.
	metrics     *metrics

	// bind sets these.
	port      io.Closer
	transport *transport.Listener
	links     *links                      // nil for TCP
	serve     func(context.Context) error // fills the links; nil for TCP

	mu          sync.Mutex
	connections map[*connection]login
}

// A login says who a connection is. It is empty before the device has logged in.
type login struct {
	id         string
	registered bool // The allow list does not apply to it.
}

// newListener returns a listener that has yet to be bound.
func newListener(h *Host, p *policy, m *metrics) *listener {
	l := &listener{host: h, idleTimeout: cmp.Or(p.idle, p.protocol.Idle, defaultIdleTimeout), metrics: m, connections: make(map[*connection]login)}
	l.policy.Store(p)
	l.transport = &transport.Listener{WriteTimeout: l.idleTimeout, PlaintextRefusal: errPlaintext, Open: l.open}
	return l
}

// bind opens the listener's port. secure is nil for a port without TLS.
func (l *listener) bind(secure *tls.Config) error {
	p := l.policy.Load()
	if p.network == device.UDP {
		conn, err := socket.OS{}.ListenUDP(p.address)
		if err != nil {
			return err
		}
		l.useLinks(conn, conn.Addr(), func(ctx context.Context) error { return l.serveUDP(ctx, conn) })
		return nil
	}
	bound, err := socket.OS{}.ListenTCP(p.address)
	switch {
	case err != nil:
		return err
	case p.network == device.TCP:
		l.port = bound
		l.transport.Socket = bound
		l.transport.TLS = secure
		return nil
	}
	accepted := socket.ReserveDescriptors(bound)
	if secure != nil {
		accepted = tls.NewListener(accepted, secure)
	}
	l.useLinks(bound, addrPort(bound.Addr()), func(ctx context.Context) error { return l.serveHTTP(ctx, accepted) })
	return nil
}

func (l *listener) useLinks(port io.Closer, address netip.AddrPort, serve func(context.Context) error) {
	l.port = port
	l.links = newLinks(address)
	l.transport.Socket = l.links
	l.serve = serve
}

// open is the transport.Listener's Open.
func (l *listener) open(conn *transport.Conn, _ io.ReadWriter) transport.Handler {
	p := l.policy.Load()
	c := &connection{listener: l, conn: conn, protocol: p.protocol}
	if conn.CloseReason() == errPlaintext {
		c.recordRefusal("", errPlaintext.Text)
		return nil
	}
	if !l.admits(c.Addr().Addr()) {
		conn.Close(errNoLongerAllowed)
		return nil
	}
	if p.protocol.Name == kvProtocol {
		// These clients never sleep and send no heartbeat, so the idle timeout alone would keep a dead one for a day.
		conn.SetKeepAlive(true)
	}
	c.driver = device.NewDriver(p.protocol, c, device.Options{Zone: p.zone, Timeout: p.timeout, Tries: p.tries, Network: p.network})
	conn.Post(func() { conn.Fail(c.afterDriver(c.driver.Accept(time.Now()))) })
	if own, isLink := conn.RemoteAddr().(*link); isLink {
		c.link = own
		own.attach(conn)
	}
	l.remember(c, login{})
	return c
}

// admits reports whether an address is in the listener's networks, and records the refusal if not.
func (l *listener) admits(ip netip.Addr) bool {
	allowed := l.policy.Load().allowsAddress(ip)
	if !allowed {
		l.recordRefusal("", ip, "its address is not in networks")
	}
	return allowed
}

// recordRefusal lists a device for `mooring devices`.
func (l *listener) recordRefusal(id string, ip netip.Addr, reason string) {
	l.metrics.refused.Inc()
	l.host.refusals.add(Refusal{Protocol: l.policy.Load().protocol.Name, ID: id[:min(len(id), maxID)], Address: ip, Why: reason, Last: time.Now()})
}

func (l *listener) countFault(fault device.Fault) {
	l.metrics.faults.WithLabelValues(string(fault)).Inc()
}

func (l *listener) logPanic(p *device.PanicError, name string) {
	l.metrics.panics.Inc()
	l.host.log.Error("a device protocol panicked", "protocol", l.policy.Load().protocol.Name, "name", name, "cause", p.Value, "stack", string(p.Stack))
}

// setPolicy closes the connections that the new policy does not allow.
func (l *listener) setPolicy(p *policy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.policy.Store(p)
	for c, who := range l.connections {
		c.enforce(p, who)
	}
}

// remember records who a connection is. It applies the policy again, since that may have changed meanwhile.
func (l *listener) remember(c *connection, who login) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.connections[c] = who
	c.enforce(l.policy.Load(), who)
}

func (l *listener) forget(c *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.connections, c)
}

// relabel has the connections of some names read their labels again. Those names are registered by now.
func (l *listener) relabel(names map[string]bool) {
	prefix := l.policy.Load().protocol.Name + "/"
	l.mu.Lock()
	defer l.mu.Unlock()
	for c, who := range l.connections {
		if names[prefix+who.id] {
			l.connections[c] = login{id: who.id, registered: true}
			c.conn.Post(c.relabel)
		}
	}
}

// enforce closes the connection unless the policy allows its address and its id. Any goroutine may call it.
func (c *connection) enforce(p *policy, who login) {
	if !p.allowsAddress(c.Addr().Addr()) || who.id != "" && !who.registered && !p.allowsID(who.id) {
		c.conn.Close(errNoLongerAllowed)
	}
}

func addrPort(addr net.Addr) netip.AddrPort {
	if l, isLink := addr.(*link); isLink {
		return l.remote
	}
	tcp := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(tcp.Addr().Unmap().WithZone(""), tcp.Port())
}
