// Package transfer moves one file over a stream. The file appears under its
// name only once it is whole, checked and on disk, and a transfer that was cut
// goes on where it stopped. peerwire.ShareStep describes the exchange.
package transfer

import (
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/peerpb"
	"github.com/mooring/mooring/pkg/wire"
)

// maxMessage leaves room for the longest path that a system takes.
const maxMessage = 8 << 10

// Progress is told how much of a file the receiver has: once at the start, and then as it grows.
type Progress func(done, size int64)

// A Result describes a file that has arrived.
type Result struct {
	Size    int64
	Resumed int64 // the bytes that an earlier try had delivered
	SHA256  []byte
}

// Write sends one message.
func Write(w io.Writer, m proto.Message) error {
	_, err := protodelim.MarshalTo(w, m)
	return err
}

// Read receives one message, and no byte beyond it.
func Read(r io.Reader, m proto.Message) error {
	return cutShort(protodelim.UnmarshalOptions{MaxSize: maxMessage}.UnmarshalFrom(unbuffered{r}, m))
}

// ReadStep receives a step, or returns the failure that it holds.
func ReadStep(r io.Reader) (*peerpb.ShareStep, error) {
	var step peerpb.ShareStep
	if err := Read(r, &step); err != nil {
		return nil, err
	}
	if step.Failure != nil {
		return nil, step.Failure
	}
	return &step, nil
}

// Refuse tells the other side why the stream ends.
func Refuse(w io.Writer, err error) {
	failure, _ := errors.AsType[*wire.Failure](err)
	_ = Write(w, &peerpb.ShareStep{Failure: wire.Fail(failure.GetCode(), "%v", err)}) // it may have left
}

var errCutShort = errors.New("the other side stopped before the end")

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

type unbuffered struct{ io.Reader }

func (u unbuffered) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(u, b[:])
	return b[0], err
}

// A meter is a Writer that reports progress.
type meter struct {
	done, size int64
	progress   Progress
}

func newMeter(done, size int64, progress Progress) io.Writer {
	if progress == nil {
		return io.Discard
	}
	progress(done, size)
	return &meter{done, size, progress}
}

func (m *meter) Write(b []byte) (int, error) {
	m.done += int64(len(b))
	m.progress(m.done, m.size)
	return len(b), nil
}
