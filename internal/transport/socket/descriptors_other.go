//go:build !unix

package socket

import "net"

// descriptor reports no limit on systems other than Unix.
func descriptor(net.Conn) (number, limit int, ok bool) { return 0, 0, false }
