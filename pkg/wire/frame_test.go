package wire

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"
)

// split feeds the pieces to a new Splitter, and describes what came out.
func split(limit int, pieces ...[]byte) (frames []string, err error) {
	s := Splitter{Limit: limit}
	for _, piece := range pieces {
		if err := s.Feed(piece, func(kind Kind, payload []byte) error {
			frames = append(frames, fmt.Sprintf("%d:%x", kind, payload))
			return nil
		}); err != nil {
			return frames, err
		}
	}
	return frames, nil
}

func TestSplitterResumesAtAnyByte(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var stream []byte
		var want []string
		for _, size := range rapid.SliceOf(rapid.IntRange(0, 300)).Draw(t, "sizes") {
			kind, payload := Kind(1+size%40), bytes.Repeat([]byte{byte(size)}, size)
			stream = append(AppendHeader(stream, kind, size), payload...)
			want = append(want, fmt.Sprintf("%d:%x", kind, payload))
		}
		got, err := split(300, slices.Collect(slices.Chunk(stream, rapid.IntRange(1, 400).Draw(t, "piece")))...)
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestSplitterRefusesFromTheHeaderAlone(t *testing.T) {
	for stream, want := range map[string]error{
		string(AppendHeader(nil, KindNotify, 101)): ErrTooLarge,
		"GET / HTTP/1.1": ErrMalformed,
		"\x16\x03\x01":   ErrMalformed,
		"\x02\x00":       ErrMalformed,
		"\x0a\x80\x80\x80\x80\x80\x80\x80\x80\x80":         ErrMalformed,
		"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01": ErrMalformed,
	} {
		if _, err := split(100, []byte(stream)); !errors.Is(err, want) {
			t.Errorf("%q: %v, want %v", stream, err, want)
		}
	}
}

func FuzzSplitter(f *testing.F) {
	f.Add([]byte("\x0a\x02hi\x82\x01\x00\x0a"), 1)
	f.Fuzz(func(t *testing.T, stream []byte, piece int) {
		want, wantErr := split(64, stream)
		got, err := split(64, slices.Collect(slices.Chunk(stream, max(piece, 1)))...)
		if !slices.Equal(got, want) || (err == nil) != (wantErr == nil) {
			t.Fatalf("in pieces: %v, %v; whole: %v, %v", got, err, want, wantErr)
		}
	})
}
