package openwire

import (
	"container/list"
	"sync"

	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/pkg/wire"
)

// maxAnonymous limits a listener's connections that have greeted the gateway and are not logged in.
const maxAnonymous = 4096

var errTooManyAnonymous = wire.Fail(wire.Code_CODE_IDLE,
	"%d connections were waiting to log in, and this one had waited longest; start a connection when it is created", maxAnonymous)

var errAnonymousBacklog = wire.Fail(wire.Code_CODE_SLOW, "it does not read its answers, and has not logged in; read the socket")

// An anonymousList has the connections that are not logged in. A Java client sends its password only when
// its connection is first used, which in a pool may be hours after it has opened. So those get no
// deadline. Instead their number is limited, and the oldest makes way, so that they keep nobody out.
type anonymousList struct {
	mu       sync.Mutex
	order    list.List // of *transport.Conn
	elements map[*transport.Conn]*list.Element
}

// add appends a connection. If that makes too many, it removes the oldest and returns it.
func (l *anonymousList) add(conn *transport.Conn) (evicted *transport.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.elements == nil {
		l.elements = make(map[*transport.Conn]*list.Element)
	}
	l.elements[conn] = l.order.PushBack(conn)
	if l.order.Len() > maxAnonymous {
		evicted = l.order.Remove(l.order.Front()).(*transport.Conn)
		delete(l.elements, evicted)
	}
	return evicted
}

// remove does nothing if the connection is not in the list.
func (l *anonymousList) remove(conn *transport.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if element := l.elements[conn]; element != nil {
		l.order.Remove(element)
		delete(l.elements, conn)
	}
}

// awaitLogin lets the connection stay without a login, for as long as there is room for it.
func (c *connection) awaitLogin() {
	c.parser.MaxFrame = maxAnonymousFrame
	if evicted := c.server.anonymous.add(c.conn); evicted != nil {
		c.server.broker.CountRefusal(errTooManyAnonymous.Code.Label())
		evicted.Close(errTooManyAnonymous)
	}
}
