package stream

import (
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// A message is a pointer to one of the generated types.
type message[T any] interface {
	*T
	proto.Message
}

// Handle decodes a frame's payload, and calls use with it.
func Handle[T any, P message[T]](payload []byte, use func(P) error) error {
	frame := P(new(T))
	if err := wire.Decode(payload, frame); err != nil {
		return err
	}
	return use(frame)
}

// Apply is Handle for a function that cannot fail.
func Apply[T any, P message[T]](payload []byte, use func(P)) error {
	return Handle(payload, func(frame P) error {
		use(frame)
		return nil
	})
}
