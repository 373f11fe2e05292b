// Package rig holds what tests that span packages share: the real programs, a TCP
// line that can be cut, and waits that fail a test rather than hang it.
package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"
)

// Patience is how long a test waits for what should happen at once. It is long
// because no test may depend on the machine's speed.
const Patience = 3 * time.Minute

// Context returns one that ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually polls a condition in another process or behind a socket, and returns how long it took to hold.
func Eventually(t testing.TB, what string, holds func() bool) time.Duration {
	t.Helper()
	began := time.Now()
	for ; !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > Patience {
			t.Fatalf("still not so after %v: %s", Patience, what)
		}
	}
	return time.Since(began)
}

// Next receives from a channel.
func Next[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(Patience):
		t.Fatalf("nothing came in %v", Patience)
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
