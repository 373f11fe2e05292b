package share

import (
	"context"
	"io"
	"net"
	"sync"
)

// splice copies in both directions, passes on a half close, and then closes both connections.
// A failure on one side reaches the other as a failure, never as a clean end of data.
func splice(ctx context.Context, a, b net.Conn) {
	defer a.Close()
	defer b.Close()
	abortBoth := func() {
		abort(a)
		abort(b)
	}
	defer context.AfterFunc(ctx, abortBoth)()
	copyHalf := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
			err = half.CloseWrite()
		}
		if err != nil {
			abortBoth()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { copyHalf(a, b) })
	copyHalf(b, a)
	other.Wait()
}

// abort closes conn so that the other end sees an error, and not EOF.
func abort(conn net.Conn) {
	switch conn := conn.(type) {
	case interface{ Abort() }:
		conn.Abort()
	case *net.TCPConn:
		_ = conn.SetLinger(0) // makes Close a reset
	}
	conn.Close()
}
