package socket

import "net"

// These are the numbers of file descriptors that accepted connections must leave free.
const (
	// StoreReserve is the reserve that every listener leaves. The store keeps up to 128 files open,
	// and a few more while it compacts.
	StoreReserve = 192
	// HealthCheckReserve is the reserve that clients' long-lived connections leave, so that health checks
	// and the balancer can still accept their short ones.
	HealthCheckReserve = StoreReserve + 64
)

// UsesReserve reports whether conn has taken one of the last spare descriptors that the process may
// open, in which case the caller should close it. Under a low limit on descriptors, the reserves
// shrink in proportion, so that they never take more than half of it.
//
// The kernel gives out the lowest free descriptor, so conn's number shows how many are in use, and
// listeners need not share a count.
func UsesReserve(conn net.Conn, spare int) bool {
	const fullReserveFrom = 2 * HealthCheckReserve
	number, limit, ok := descriptor(conn)
	reserve := spare * min(limit, fullReserveFrom) / fullReserveFrom
	return ok && number >= limit-reserve
}

// ReserveDescriptors returns a listener that closes the connections that would use the descriptors reserved for the store.
func ReserveDescriptors(listener net.Listener) net.Listener { return reservingListener{listener} }

type reservingListener struct{ net.Listener }

func (l reservingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || !UsesReserve(conn, StoreReserve) {
			return conn, err
		}
		conn.Close()
	}
}
