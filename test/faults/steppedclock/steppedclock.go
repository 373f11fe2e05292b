//go:build linux

// Package steppedclock is a wall clock that another process can set. The fault run builds
// the servers with its functions in place of those of package time, because Go reads the
// clock without libc, and Linux has no namespace for the wall clock.
//
// As when a machine's clock is set, the monotonic readings are not affected.
package steppedclock

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"github.com/mooring/mooring/internal/testkit/wallclock"
)

// Variable is the environment variable that names the file of a process's Offset.
// A process without it has the true time.
const Variable = "STEPPED_CLOCK_FILE"

// An Offset is how far a clock is ahead of the true time. It lives in a file that is mapped
// into memory, so a change takes effect at once and outlasts a restart.
type Offset struct{ nanoseconds *atomic.Int64 }

// Open maps the Offset in a file, which it creates if need be. The mapping lasts as long as the process.
func Open(path string) (Offset, error) {
	const size = 8
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return Offset{}, err
	}
	defer file.Close()
	if err := file.Truncate(size); err != nil {
		return Offset{}, err
	}
	memory, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return Offset{}, err
	}
	return Offset{(*atomic.Int64)(unsafe.Pointer(&memory[0]))}, nil
}

// Set steps the clock of every process that uses the Offset's file.
func (o Offset) Set(ahead time.Duration) { o.nanoseconds.Store(int64(ahead)) }

var own = openOwn()

func openOwn() Offset {
	path := os.Getenv(Variable)
	if path == "" {
		return Offset{new(atomic.Int64)}
	}
	offset, err := Open(path)
	if err != nil {
		panic(err)
	}
	return offset
}

// Now replaces time.Now.
func Now() time.Time {
	ahead := time.Duration(own.nanoseconds.Load())
	if ahead == 0 {
		return time.Now()
	}
	return wallclock.Stepped(time.Now(), ahead)
}

// Since replaces time.Since, which reads the wall clock if t has no monotonic reading.
func Since(t time.Time) time.Duration { return Now().Sub(t) }

// Until replaces time.Until, for the same reason.
func Until(t time.Time) time.Duration { return t.Sub(Now()) }
