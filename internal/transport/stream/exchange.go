package stream

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// maxRegistration bounds the frames of a connection that has not yet registered.
const maxRegistration = 2 << 10

// Exchange writes one frame of registration and reads the one that answers it.
func Exchange(conn io.ReadWriter, kind wire.Kind, payload proto.Message, want wire.Kind, into proto.Message) error {
	if _, err := conn.Write(wire.AppendFrame(nil, kind, payload)); err != nil {
		return err
	}
	return Expect(conn, want, into)
}

// Expect reads one frame of registration and not a byte more. If that is a
// Close, the error is its *wire.Failure.
func Expect(r io.Reader, want wire.Kind, into proto.Message) error {
	done := false
	handle := func(kind wire.Kind, payload []byte) error {
		done = true
		switch kind {
		case want:
			return wire.Decode(payload, into)
		case wire.KindClose:
			return CloseReason(payload)
		}
		return fmt.Errorf("%w: kind %d where registration needs a %s", wire.ErrMalformed, kind, into.ProtoReflect().Descriptor().Name())
	}
	frames := wire.Splitter{Limit: maxRegistration}
	for !done {
		data := make([]byte, frames.Lacking())
		if _, err := io.ReadFull(r, data); err != nil {
			return err
		}
		if err := frames.Feed(data, handle); err != nil {
			return err
		}
	}
	return nil
}

// Bye is the reason of a Close frame that gives none, which means that its sender leaves for good.
var Bye = wire.Fail(wire.Code_CODE_BYE, "closed by the application")

// CloseReason returns the *wire.Failure in a Close frame.
func CloseReason(payload []byte) error {
	var frame wire.Close
	if err := wire.Decode(payload, &frame); err != nil {
		return err
	}
	return cmp.Or(frame.Failure, Bye)
}

// HangUp ends the writing, and waits up to linger for the other side to close. Closing a socket
// that has unread data resets the connection, which can destroy the frame that gives the reason.
func HangUp(socket net.Conn, linger time.Duration) {
	if tcp, ok := socket.(*net.TCPConn); ok && tcp.CloseWrite() == nil && tcp.SetReadDeadline(time.Now().Add(linger)) == nil {
		_, _ = io.Copy(io.Discard, tcp)
	}
}
