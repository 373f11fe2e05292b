package stream

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
)

// The end of a connection may come in the same event as its last bytes.
func TestParkedConnectionGivesAllItsBytesAndThenItsEnd(t *testing.T) {
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	lot, err := NewLot()
	check(err)
	defer lot.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()

	for _, size := range []int{0, 1, 4096, 4097, 1 << 20} {
		far, err := net.Dial("tcp", listener.Addr().String())
		check(err)
		near, err := listener.Accept()
		check(err)
		want := bytes.Repeat([]byte{7}, size)
		go func() {
			defer far.Close()
			_, _ = far.Write(want) // what arrives tells
		}()
		woken := make(chan struct{}, 1)
		spot, err := lot.Park(near, func() {
			select {
			case woken <- struct{}{}:
			default:
			}
		})
		check(err)
		var got []byte
		for more := false; err == nil; {
			if !more {
				<-woken
			}
			more, err = spot.Read(func(data []byte) error {
				got = append(got, data...)
				return nil
			})
		}
		spot.Leave()
		if near.Close(); !errors.Is(err, io.EOF) || !bytes.Equal(got, want) {
			t.Errorf("read %d bytes of %d, and then %v", len(got), size, err)
		}
	}
}
