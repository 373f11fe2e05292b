package socket

import "net"

// These are the numbers of file descriptors that accepted connections must leave free.
const (
	// SpareForStore is the reserve that every listener leaves. The store keeps up to 128 files open,
	// and a few more while it compacts.
	SpareForStore = 192
	// SpareForVisits is the reserve that clients' long-lived connections leave, so that health checks
	// and the balancer can still accept their short ones.
	SpareForVisits = SpareForStore + 64
)

// Crowds reports whether conn has taken one of the last spare descriptors that the process may
// open, in which case the caller should close it. Under a low limit on descriptors, the reserves
// shrink in proportion, so that they never take more than half of it.
//
// The kernel gives out the lowest free descriptor, so conn's number shows how many are in use, and
// listeners need not share a count.
func Crowds(conn net.Conn, spare int) bool {
	const fullReserveFrom = 2 * SpareForVisits
	number, limit, ok := descriptor(conn)
	reserve := spare * min(limit, fullReserveFrom) / fullReserveFrom
	return ok && number >= limit-reserve
}

// Sparing returns a listener that closes the connections that would use the descriptors reserved for the store.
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
