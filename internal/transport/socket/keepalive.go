package socket

import (
	"net"
	"time"
)

// SetKeepAlive turns TCP keep-alive on or off for an accepted connection. With it on, the kernel
// closes the connection once the client has been unreachable for 150 s.
//
// Turn it on only where nothing else would detect a dead client. A terminal that sleeps with its radio
// off answers no probe, and one on a mobile network pays for each probe.
// SetKeepAlive does nothing to a connection that is not TCP.
func SetKeepAlive(conn net.Conn, on bool) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	config := net.KeepAliveConfig{Enable: on, Idle: 15 * time.Second, Interval: 15 * time.Second, Count: 9}
	// This fails on a connection that has already ended, which its next read reports, and on
	// systems that cannot change the timing, where the system's own timing applies.
	_ = tcp.SetKeepAliveConfig(config)
}
