package kv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

func frame(kind byte, key string, value byte, life uint32) []byte {
	b := append(append([]byte{kind}, (key + "\x00rubbish after it")[:keySize]...), bytes.Repeat([]byte{value}, valueSize)...)
	return binary.LittleEndian.AppendUint32(b, life)[:frameTypes[kind].size]
}

func TestTableBehavesLikeAMapWithExpiryAndALimit(t *testing.T) {
	const limit = 3
	keys := []string{"", "a", "ab", "b", "0123456789abcdef"}
	seeded.Check(t, func(r *rapid.T) {
		type entry struct {
			value   byte
			expires time.Time
		}
		p, model := Protocol(limit), map[string]entry{}
		c := devicetest.Open(t, p)
		for value := range byte(40) {
			c.Wait(time.Duration(rapid.IntRange(0, 2).Draw(r, "wait")) * time.Second)
			maps.DeleteFunc(model, func(_ string, e entry) bool { return !e.expires.IsZero() && !e.expires.After(c.Now) })
			kind, key := rapid.SampledFrom([]byte{1, 1, 2, 3}).Draw(r, "kind"), rapid.SampledFrom(keys).Draw(r, "key")
			life := rapid.Uint32Range(0, 9).Draw(r, "life")
			switch old, exists := model[key]; {
			case kind == 1 && !exists && len(model) < limit && life == 0:
				model[key] = entry{value: value}
			case kind == 1 && !exists && len(model) < limit:
				model[key] = entry{value, c.Now.Add(time.Duration(life) * time.Second)}
			case kind == 2 && exists:
				model[key] = entry{value, old.expires}
			case kind == 3:
				delete(model, key)
			}
			for piece := range slices.Chunk(frame(kind, key, value, life), rapid.IntRange(1, 300).Draw(r, "cut")) {
				c.Want(c.Read(piece), "")
			}
			for _, key := range keys {
				got, err := p.Service(c.Now, device.Message{Type: "get", Body: []byte(key)})
				want, exists := model[key]
				if exists == errors.Is(err, device.ErrNotFound) || exists && !bytes.Equal(got.Body, bytes.Repeat([]byte{want.value}, valueSize)) {
					r.Fatalf("get %q = %.1x, %v; want %v, %v", key, got.Body, err, want, exists)
				}
			}
		}
	})
}

func TestFullTableAndStrayByteAreCounted(t *testing.T) {
	c := devicetest.Open(t, Protocol(1))
	c.Read(slices.Concat(frame(1, "a", 1, 0), frame(1, "b", 1, 0), []byte{4}))
	c.WantFaults(Full, device.Malformed)
	if c.Err == nil {
		t.Error("a stream that is out of step must be closed")
	}
}

func FuzzStream(f *testing.F) {
	f.Add(slices.Concat(frame(1, "a", 1, 1), frame(2, "a", 2, 0), frame(3, "a", 0, 0)), uint8(7))
	f.Fuzz(func(t *testing.T, input []byte, size uint8) {
		whole, cut := devicetest.Open(t, Protocol(2)), devicetest.Open(t, Protocol(2))
		whole.Read(input)
		for piece := range slices.Chunk(input, 1+int(size)) {
			cut.Read(piece)
		}
		if _, panicked := errors.AsType[*device.PanicError](whole.Err); panicked || (whole.Err == nil) != (cut.Err == nil) {
			t.Errorf("whole: %v; in pieces: %v", whole.Err, cut.Err)
		}
		cut.WantFaults(whole.Faults...)
	})
}
