//go:build !race

package stream

import (
	"syscall"
	"unsafe"
)

// transfer reads or writes without telling the scheduler, since the call never sleeps.
// Telling it wakes its monitor thread for each request, and hands the processor on during a long write.
func transfer(trap, fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
	return max(int(n), 0), errno
}
