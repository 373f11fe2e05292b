package command

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"
)

// A result is what one call of Next returned.
type result struct {
	Command Command
	Err     error
}

// parse feeds the pieces to a Parser. It returns the results, and the most that the Parser held between two pieces.
func parse(maxFrame int, pieces ...[]byte) (results []result, held int) {
	p := Parser{MaxFrame: maxFrame}
	for _, piece := range pieces {
		scratch := bytes.Clone(piece)
		p.Feed(scratch)
		clear(scratch) // The caller's buffer is its own again.
		for cmd, err := p.Next(); cmd != nil; cmd, err = p.Next() {
			results = append(results, result{cmd, err})
		}
		held = max(held, p.Held())
	}
	return results, held
}

func inPieces(stream []byte, size int) [][]byte { return slices.Collect(slices.Chunk(stream, size)) }

func TestAStreamMayBeCutAtEveryByte(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var stream []byte
		var want []result
		for range 3 {
			cmd := drawCommand(t)
			stream = Append(stream, cmd)
			want = append(want, result{Command: cmd})
		}
		for cut := range stream {
			if got, _ := parse(1<<20, stream[:cut], stream[cut:]); !reflect.DeepEqual(got, want) {
				t.Fatalf("cut at %d: %+v, want %+v", cut, got, want)
			}
		}
		if got, _ := parse(1<<20, inPieces(stream, 1)...); !reflect.DeepEqual(got, want) {
			t.Fatalf("byte by byte: %+v, want %+v", got, want)
		}
	})
}

func TestEmptyFramesMeanNothingAndAnIdleParserHoldsNothing(t *testing.T) {
	got, held := parse(100, Append([]byte("\x00\x00\x00\x00"+"\x00\x00\x00\x01\x00"), new(KeepAlive)))
	if want := []result{{Command: new(KeepAlive)}}; !reflect.DeepEqual(got, want) || held != 0 {
		t.Errorf("%+v, with %d bytes held", got, held)
	}
}

func TestAnOversizedMessageCanBeAnsweredAndIsNotHeld(t *testing.T) {
	sent := &Message{
		Header: Header{CommandID: 7, ResponseRequired: true}, Kind: TypeBytesMessage,
		Producer: &ProducerID{Connection: "c"}, Transaction: &TransactionID{Number: 3}, Body: make([]byte, 4*headSize),
	}
	stream := Append(Append(nil, sent), new(Shutdown))
	for _, maxFrame := range []int{100, 2 * headSize, len(unframed(sent)) - 1} {
		for _, pieceSize := range []int{1, 1000, len(stream)} {
			got, held := parse(maxFrame, inPieces(stream, pieceSize)...)
			if len(got) != 2 || !errors.Is(got[0].Err, ErrTooLarge) || got[1].Command.Type() != TypeShutdown || got[1].Err != nil {
				t.Fatalf("limit %d, pieces of %d: %+v", maxFrame, pieceSize, got)
			}
			m := got[0].Command.(*Message)
			if m.Header != sent.Header || *m.Producer != *sent.Producer || *m.Transaction != *sent.Transaction {
				t.Errorf("limit %d: the message starts as %+v", maxFrame, m)
			}
			if m.Size < messageOverhead+len(sent.Body) {
				t.Errorf("limit %d: the producer would get only %d bytes of its window back", maxFrame, m.Size)
			}
			if held > lengthSize+min(maxFrame, headSize) {
				t.Errorf("limit %d, pieces of %d: the parser held %d bytes", maxFrame, pieceSize, held)
			}
		}
	}
	if got, _ := parse(len(unframed(sent)), stream); got[0].Err != nil {
		t.Errorf("at exactly the limit: %v", got[0].Err)
	}
}

func TestTheLargestLengthIsNotTakenForNegative(t *testing.T) {
	got, held := parse(100, []byte("\xff\xff\xff\xff\x0a"), make([]byte, 1000), Append(nil, new(Shutdown)))
	if len(got) != 1 || !errors.Is(got[0].Err, ErrTooLarge) || held > 100 {
		t.Errorf("%+v, with %d bytes held", got, held)
	}
}

func TestTheStreamGoesOnAfterAMalformedFrame(t *testing.T) {
	got, _ := parse(100, Append([]byte("\x00\x00\x00\x02\x04\x00"), new(Shutdown)))
	if len(got) != 2 || !errors.Is(got[0].Err, ErrMalformed) || got[1].Err != nil {
		t.Errorf("%+v", got)
	}
}
