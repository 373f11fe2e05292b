// Package stream moves a link's bytes, for the gateway and the Agent alike: a
// reader that borrows its buffer and a writer that gathers frames into few writes.
package stream

import (
	"io"
	"sync"
)

const chunk = 64 << 10

var chunks = sync.Pool{New: func() any { return new([chunk]byte) }}

// Read hands everything that r yields to handle, until either fails. The data
// is valid only during the call. An idle link waits on a small buffer, and
// borrows a large one for as long as its reads come back full.
func Read(r io.Reader, handle func(data []byte) error) error {
	small := make([]byte, 512)
	for {
		full, err := readOnce(r, small, handle)
		if full && err == nil {
			large := chunks.Get().(*[chunk]byte)
			for full && err == nil {
				full, err = readOnce(r, large[:], handle)
			}
			chunks.Put(large)
		}
		if err != nil {
			return err
		}
	}
}

func readOnce(r io.Reader, buf []byte, handle func([]byte) error) (full bool, err error) {
	n, err := r.Read(buf)
	if n > 0 {
		if err := handle(buf[:n]); err != nil {
			return false, err
		}
	}
	return n == len(buf), err
}
