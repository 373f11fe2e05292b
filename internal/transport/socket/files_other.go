//go:build !unix

package socket

import "net"

// descriptor knows of no limit here.
func descriptor(net.Conn) (number, limit int, ok bool) { return 0, 0, false }
