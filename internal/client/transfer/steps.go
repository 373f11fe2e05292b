// Package transfer moves one file over a stream. The file appears under its name only once it is
// complete, checked and on disk. A transfer that was interrupted resumes where it stopped.
// peerpb.ShareStep describes the exchange.
package transfer

import (
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/peerpb"
	"github.com/mooring/mooring/pkg/wire"
)

// maxMessage bounds one message. It allows for the longest path that a system accepts.
const maxMessage = 8 << 10

// A Progress is called with how much of a file the receiver has: once at the start, and then as that grows.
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

// ReadStep receives a ShareStep. If that holds a failure, it returns the failure as the error.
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
	_ = Write(w, &peerpb.ShareStep{Failure: wire.Fail(failure.GetCode(), "%v", err)}) // the other side may have gone
}

var errCutShort = errors.New("the other side stopped before the end")

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

// unbuffered gives protodelim the ReadByte that it needs, without reading ahead.
type unbuffered struct{ io.Reader }

func (u unbuffered) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(u, b[:])
	return b[0], err
}

// A progressWriter counts the bytes written to it, and reports them to a Progress.
type progressWriter struct {
	done, size int64
	progress   Progress
}

func newProgressWriter(done, size int64, progress Progress) io.Writer {
	if progress == nil {
		return io.Discard
	}
	progress(done, size)
	return &progressWriter{done: done, size: size, progress: progress}
}

func (m *progressWriter) Write(b []byte) (int, error) {
	m.done += int64(len(b))
	m.progress(m.done, m.size)
	return len(b), nil
}
