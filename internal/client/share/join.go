package share

import (
	"context"
	"io"
	"net"
	"sync"
)

// join copies both ways, passing on a half close, and then closes both. A break
// on one side reaches the other as a break, never as a clean end.
func join(ctx context.Context, a, b net.Conn) {
	defer a.Close()
	defer b.Close()
	cut := func() {
		abort(a)
		abort(b)
	}
	defer context.AfterFunc(ctx, cut)()
	pour := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
			err = half.CloseWrite()
		}
		if err != nil {
			cut()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pour(a, b) })
	pour(b, a)
	other.Wait()
}

func abort(conn net.Conn) {
	switch conn := conn.(type) {
	case interface{ Abort() }:
		conn.Abort()
	case *net.TCPConn:
		_ = conn.SetLinger(0) // makes Close a reset
	}
	conn.Close()
}
