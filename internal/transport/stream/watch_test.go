package stream

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/transport/poller"
)

type bell chan struct{}

func (b bell) Wake() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// The end of a connection may come in the same event as its last bytes.
func TestAWatchGivesAllBytesAndThenTheEnd(t *testing.T) {
	pollers, err := poller.NewLot(2)
	check(t, err)
	defer pollers.Close()
	var readers sync.WaitGroup
	defer readers.Wait()
	for _, lot := range []*poller.Lot{pollers, nil} {
		for _, size := range []int{0, 1, smallRead, smallRead + 1, 1 << 20} {
			near, far := tcpPair(t)
			want := bytes.Repeat([]byte{7}, size)
			go func() {
				defer far.Close()
				_, _ = far.Write(want) // what arrives tells
			}()
			woken := make(bell, 1)
			watch := NewWatch(lot, &readers, near, woken)
			var got []byte
			var err error
			for more := false; err == nil; {
				if !more {
					<-woken
				}
				more, err = watch.Read(func(data []byte) error {
					got = append(got, data...)
					return nil
				})
			}
			watch.Close()
			if !errors.Is(err, io.EOF) || !bytes.Equal(got, want) {
				t.Errorf("read %d bytes of %d, and then %v", len(got), size, err)
			}
		}
	}
}
