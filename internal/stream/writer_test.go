package stream

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

func TestAWriterKeepsOrderAndBorrowsALargeBufferOnlyWhenBusy(t *testing.T) {
	near, far := net.Pipe()
	w := NewWriter(near, time.Minute, func(err error) { t.Error(err) })
	var want []byte
	for i := range 3 * chunk {
		w.Append(func(b []byte) []byte { return append(b, byte(i)) })
		if want = append(want, byte(i)); i == 100 && cap(w.buf) > 1<<10 {
			t.Errorf("100 bytes hold a buffer of %d", cap(w.buf))
		}
	}
	w.Close()
	go func() { w.Wait(); near.Close() }()
	var got []byte
	err := Read(far, func(data []byte) error { got = append(got, data...); return nil })
	if !errors.Is(err, io.EOF) || !bytes.Equal(got, want) || w.Queued() != 0 {
		t.Errorf("read %d of %d bytes (%v), with %d still queued", len(got), len(want), err, w.Queued())
	}
}
