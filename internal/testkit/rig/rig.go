// Package rig holds the helpers that any test may need: waits that fail a test instead of hanging it,
// a TCP proxy that can be cut, a log buffer, and the means to build and run the real programs.
// It imports no server code, so the tests of any package can use it.
package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"
)

// Timeout is how long a test waits for what should happen at once. It is long
// because no test may depend on the machine's speed.
const Timeout = 3 * time.Minute

// Context returns a context that ends with the test, or after Timeout.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// Eventually polls until a condition holds, and returns how long that took. It is for state that is in another
// process or behind a socket, where there is no event to wait for. The failure message quotes what.
func Eventually(t testing.TB, what string, holds func() bool) time.Duration {
	t.Helper()
	began := time.Now()
	for ; !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > Timeout {
			t.Fatalf("still not so after %v: %s", Timeout, what)
		}
	}
	return time.Since(began)
}

// Next receives from a channel, and fails the test if nothing comes within Timeout.
func Next[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(Timeout):
		t.Fatalf("nothing came in %v", Timeout)
		panic("unreachable")
	}
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns v, and panics on an error. It is for steps that only prepare a test.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Loopback returns a loopback address that no other test is likely to use, so that
// a server can restart on its port. Only Linux has more than one.
func Loopback() string {
	if runtime.GOOS != "linux" {
		return "127.0.0.1"
	}
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
}
