//go:build race

package stream

import (
	"errors"
	"syscall"
)

// transfer makes ordinary system calls here, from which the race detector learns that a write happens before its read.
func transfer(trap, fd uintptr, p []byte) (int, syscall.Errno) {
	call := syscall.Read
	if trap == syscall.SYS_WRITE {
		call = syscall.Write
	}
	n, err := call(int(fd), p)
	errno, _ := errors.AsType[syscall.Errno](err)
	return max(n, 0), errno
}
