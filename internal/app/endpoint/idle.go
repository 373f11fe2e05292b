package endpoint

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

// idleConns tracks the connections that have no request in progress. When they are more than half of maxConnections,
// it closes the one that has been idle longest. Otherwise idle connections could lock out a health check.
type idleConns struct {
	mu      sync.Mutex
	waiting []net.Conn // the oldest first
}

// track is the HTTP server's ConnState hook.
func (l *idleConns) track(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok { // closing a TLS connection may block, so use the TCP connection below it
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
