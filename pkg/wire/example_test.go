package wire_test

import (
	"fmt"
	"log"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// A notification with the body "hi", for the client named door.
func ExampleAppendFrame() {
	content, err := proto.Marshal(&wire.Content{Body: []byte("hi")})
	if err != nil {
		log.Fatal(err)
	}
	frame := wire.AppendFrame(nil, wire.KindNotify, &wire.Envelope{To: "door", Content: content})
	fmt.Printf("% x\n", frame)
	// Output: 0a 0c 0a 04 64 6f 6f 72 7a 04 12 02 68 69
}

// A Splitter finds the same frames however the network divides the stream.
func ExampleSplitter() {
	stream := wire.AppendFrame(nil, wire.KindAnswer, &wire.Answer{Id: 7})
	stream = wire.AppendFrame(stream, wire.KindPong, &wire.Pong{})

	handle := func(kind wire.Kind, payload []byte) error {
		switch kind {
		case wire.KindAnswer:
			var answer wire.Answer
			if err := wire.Decode(payload, &answer); err != nil {
				return err
			}
			fmt.Println("answer to", answer.Id)
		case wire.KindPong:
			fmt.Println("pong")
		}
		return nil // skip unknown kinds, which a newer gateway may send
	}

	splitter := wire.Splitter{Limit: wire.FrameLimit(1 << 20)}
	for read := range slices.Chunk(stream, 3) {
		if err := splitter.Feed(read, handle); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// answer to 7
	// pong
}

// A terminal pads its request to the balancer, and the balancer decodes it.
func ExampleParseDatagram() {
	request := wire.NewDatagram(wire.DatagramLocate, 42, &wire.Locate{Try: 1}, wire.MinRequestSize)

	datagram, err := wire.ParseDatagram(request)
	if err != nil {
		log.Fatal(err)
	}
	var locate wire.Locate
	if err := wire.UnmarshalPadded(datagram.Body, &locate); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d bytes, id %d, try %d\n", len(request), datagram.ID, locate.Try)
	// Output: 512 bytes, id 42, try 1
}
