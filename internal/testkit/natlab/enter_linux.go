package natlab

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// enter moves the calling goroutine into a network namespace until it calls leave.
func enter(namespace string) (leave func(), err error) {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	leave = func() {
		defer home.Close()
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err) // the thread would carry other goroutines into the lab
		}
		runtime.UnlockOSThread()
	}
	target, err := os.Open(namespace)
	if err == nil {
		defer target.Close()
		err = unix.Setns(int(target.Fd()), unix.CLONE_NEWNET)
	}
	if err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}
