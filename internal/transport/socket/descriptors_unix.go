//go:build unix

package socket

import (
	"math"
	"net"
	"syscall"
)

// descriptor returns a connection's file descriptor, and the process's current limit on descriptors.
func descriptor(conn net.Conn) (number, limit int, ok bool) {
	var files syscall.Rlimit
	tcp, ok := conn.(*net.TCPConn)
	if !ok || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return 0, 0, false
	}
	raw, err := tcp.SyscallConn()
	ok = err == nil && raw.Control(func(fd uintptr) { number = int(fd) }) == nil
	return number, int(min(files.Cur, math.MaxInt32)), ok
}
