package packet

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"
)

// readPieces feeds the pieces to a Parser through one buffer, which it overwrites after each Keep, as the transport does.
// It takes at most atOnce packets after each piece, like a connection that is held up, and the rest at the end.
// It returns the packets in their encoding, and then the error if there is one.
func readPieces(maxSize, atOnce int, pieces ...[]byte) (read []string) {
	parser := Parser{MaxSize: maxSize}
	take := func(limit int) (failed bool) {
		for range limit {
			p, whole, err := parser.Next()
			if err != nil {
				read = append(read, fmt.Sprintf("error 0x%02x", uint8(err.Reason)))
				return true
			}
			if !whole {
				break
			}
			read = append(read, string(framed(byte(p.Type)<<4|p.Flags, string(p.Body))))
		}
		return false
	}
	var buffer []byte
	for _, piece := range pieces {
		buffer = append(buffer[:0], piece...)
		parser.Feed(buffer)
		if take(atOnce) {
			return read
		}
		parser.Keep()
		for i := range buffer {
			buffer[i] = 0xff
		}
	}
	take(everyPacket)
	return read
}

const everyPacket = 1 << 30

func TestAStreamCanBeCutAtAnyTwoPlaces(t *testing.T) {
	want := []string{
		string(framed(0xc0, "")),
		string(framed(0x32, strings.Repeat("long", 33))),
		string(framed(0x62, "\x00\x01")),
		string(framed(0xe0, "")),
	}
	stream := []byte(strings.Join(want, ""))
	for second := range len(stream) + 1 {
		for first := range second + 1 {
			for _, atOnce := range []int{0, 1, everyPacket} {
				if got := readPieces(1000, atOnce, stream[:first], stream[first:second], stream[second:]); !slices.Equal(got, want) {
					t.Fatalf("cut at %d and %d, and read %d at once, it gives %q", first, second, atOnce, got)
				}
			}
		}
	}
}

func TestThePiecesOfAStreamDoNotMatter(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var want []string
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 2, 127, 128, 16383, 16384}), 1, 6).Draw(t, "sizes") {
			want = append(want, string(framed(0x30, strings.Repeat("0123456789", size)[:size])))
		}
		var pieces [][]byte
		for rest := []byte(strings.Join(want, "")); len(rest) > 0; {
			size := rapid.IntRange(1, len(rest)).Draw(t, "piece")
			pieces = append(pieces, rest[:size])
			rest = rest[size:]
		}
		if got := readPieces(1<<20, rapid.IntRange(0, 3).Draw(t, "at once"), pieces...); !slices.Equal(got, want) {
			t.Fatalf("got %.20q, want %.20q", got, want)
		}
	})
}

func TestAPacketOverTheLimitIsRefusedOnItsHeader(t *testing.T) {
	encoded := framed(0x30, strings.Repeat("x", 200))
	for _, pieceSize := range []int{1, len(encoded)} {
		if got := readPieces(len(encoded), 1, slices.Collect(slices.Chunk(encoded, pieceSize))...); !slices.Equal(got, []string{string(encoded)}) {
			t.Errorf("in pieces of %d, a packet at the limit gives %.20q", pieceSize, got)
		}
		if got := readPieces(len(encoded)-1, 1, slices.Collect(slices.Chunk(encoded[:3], pieceSize))...); !slices.Equal(got, []string{"error 0x95"}) {
			t.Errorf("in pieces of %d, the header of a packet over the limit gives %q", pieceSize, got)
		}
	}
}

func TestAParserHoldsOnlyWhatItHasYetToReturn(t *testing.T) {
	encoded := framed(0x40, "\x00\x01")
	parser := Parser{MaxSize: 100}
	steps := []struct {
		feed []byte
		held int // after one call of Next
	}{
		{slices.Concat(encoded, encoded, encoded[:3]), 7},
		{nil, 3},
		{nil, 3},
		{encoded[3:], 0},
	}
	for i, step := range steps {
		parser.Feed(step.feed)
		_, _, err := parser.Next()
		parser.Keep()
		if err != nil || parser.Held() != step.held {
			t.Fatalf("after step %d it holds %d bytes with the error %v, want %d", i, parser.Held(), err, step.held)
		}
	}
	if !reflect.DeepEqual(parser, Parser{MaxSize: 100}) {
		t.Errorf("between packets it still has memory: %#v", parser)
	}
}

// A client must send the bytes that it makes the server hold. A header alone reserves nothing.
func TestALargeLengthReservesNoMemory(t *testing.T) {
	parser := Parser{MaxSize: 1 << 29}
	parser.Feed([]byte("\x30\xff\xff\xff\x7fstart"))
	if _, whole, err := parser.Next(); whole || err != nil || cap(parser.partial) > 64 {
		t.Errorf("whole is %v, the error %v, and the capacity %d", whole, err, cap(parser.partial))
	}
}
