//go:build !race

package stream

import (
	"syscall"
	"unsafe"
)

// transfer reads or writes without telling Go's scheduler, which is safe because the socket never
// blocks. An ordinary system call wakes the scheduler's monitor thread for each request, and
// hands the processor to another thread during a long write.
func transfer(trap, fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
	return max(int(n), 0), errno
}
