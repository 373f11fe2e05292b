package endpoint

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

// A lobby holds the connections that have no request. Past half of all places it closes
// the one that has waited longest, or idle ones could keep a health check out.
type lobby struct {
	mu      sync.Mutex
	waiting []net.Conn
}

func (l *lobby) follow(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok { // whose Close may wait
		conn = secure.NetConn()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.DeleteFunc(l.waiting, func(other net.Conn) bool { return other == conn })
	if state == http.StateNew || state == http.StateIdle {
		l.waiting = append(l.waiting, conn)
	}
	if len(l.waiting) > maxConnections/2 {
		l.waiting[0].Close()
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
}
