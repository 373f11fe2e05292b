//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
)

// batches is the number of batches in a flow's window. The window advances one batch at a time.
const batches = 4

// A flow is a stream of numbered messages from one sender to its receivers. The sender is never more than
// a window ahead of the slowest receiver. Core NATS has no flow control and would drop the excess, so the
// benchmark enforces the window itself, in the same way for every side.
type flow struct {
	batch     int64                 // the number of messages in a batch
	credit    chan struct{}         // holds a token for each batch that may be sent
	completed [batches]atomic.Int32 // for each batch in flight, the receivers that have all of it
	receivers []receiverCounts
	sent      int64
}

type receiverCounts struct {
	received, wrong atomic.Int64
	_               [48]byte // pads the struct to a cache line
}

func newFlow(window, receivers int) *flow {
	f := &flow{batch: int64(window / batches), credit: make(chan struct{}, batches), receivers: make([]receiverCounts, receivers)}
	for range batches {
		f.credit <- struct{}{}
	}
	return f
}

// run sends whole batches until ctx ends.
func (f *flow) run(ctx context.Context, send func(body []byte) error) error {
	body := make([]byte, payloadSize)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-f.credit:
		}
		for range f.batch {
			binary.LittleEndian.PutUint64(body, uint64(f.sent))
			if err := send(body); err != nil {
				return err
			}
			f.sent++
		}
	}
	return nil
}

// receiver returns the ith receiver's handler.
func (f *flow) receiver(i int) func(body []byte) {
	t := &f.receivers[i]
	return func(body []byte) {
		n := t.received.Add(1)
		if len(body) != payloadSize || binary.LittleEndian.Uint64(body) != uint64(n-1) {
			t.wrong.Add(1)
		}
		if n%f.batch != 0 {
			return
		}
		completed := &f.completed[n/f.batch%batches]
		if int(completed.Add(1)) == len(f.receivers) {
			completed.Store(0)
			select {
			case f.credit <- struct{}{}:
			default: // messages were duplicated, which check reports
			}
		}
	}
}

func (f *flow) received() (n int64) {
	for i := range f.receivers {
		n += f.receivers[i].received.Load()
	}
	return n
}

// check returns an error unless every receiver has every message, once and in order. Call it after run.
func (f *flow) check() error {
	for i := range f.receivers {
		counts := &f.receivers[i]
		if received, wrong := counts.received.Load(), counts.wrong.Load(); received != f.sent || wrong > 0 {
			return fmt.Errorf("of %d messages, a receiver has %d, %d of them out of place", f.sent, received, wrong)
		}
	}
	return nil
}
