package socket

import "net"

// How many of the process's descriptors each kind of connection leaves to the rest.
const (
	// SpareForStore is left by all. The store keeps up to 128 files open, and a few more while it compacts.
	SpareForStore = 192
	// SpareForVisits is left by links, so that health checks and the balancer still answer.
	SpareForVisits = SpareForStore + 64
)

// Crowds reports whether a connection has taken one of the last spare descriptors that
// the process may open, and so should be closed. Under a limit too low for all of them, it spares half.
//
// The kernel gives out the lowest free number, so no listener needs to know what the others hold.
func Crowds(conn net.Conn, spare int) bool {
	number, limit, ok := descriptor(conn)
	return ok && number >= limit-spare*min(limit, 2*SpareForVisits)/(2*SpareForVisits)
}

// Sparing returns a listener that closes the connections that would crowd the store.
func Sparing(listener net.Listener) net.Listener { return sparing{listener} }

type sparing struct{ net.Listener }

func (l sparing) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || !Crowds(conn, SpareForStore) {
			return conn, err
		}
		conn.Close()
	}
}
