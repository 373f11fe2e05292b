// Package kv implements the packed key-value protocol. Clients add, set and delete keys over TCP,
// and receive no answers. Agents read the keys by sending requests to mooring/kv.
package kv

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

const (
	keySize   = 16
	valueSize = 256
	maxFrame  = 1 + keySize + valueSize + 4
)

// Full is the fault that is counted when an add finds the table full.
const Full device.Fault = "full"

// frameTypes maps a frame's first byte to its handler's name and its fixed size. After that byte come
// the key, then the value (add and set), then the lifetime in seconds (add; 4 bytes, little-endian).
var frameTypes = map[byte]struct {
	name string
	size int
}{
	1: {"add", maxFrame},
	2: {"set", 1 + keySize + valueSize},
	3: {"del", 1 + keySize},
}

// Protocol returns the server's side of the protocol, with a new table that holds at most maxKeys keys.
func Protocol(maxKeys int) *device.Protocol {
	t := newTable(maxKeys)
	return &device.Protocol{
		Name: "kv", Split: split, MaxFrame: maxFrame, Unmarked: true, Shared: true,
		// Clients send no heartbeats. If an idle connection were closed, its client would lose its next write unawares.
		Idle: 24 * time.Hour,
		// Clients send no name, so their IP address serves as one.
		Accepted: func(d *device.Device) error { return d.Login(d.Addr().Addr().String()) },
		Handlers: map[string]device.Handler{
			"add": {Up: func(d *device.Device, f device.Frame) error {
				life := time.Duration(binary.LittleEndian.Uint32(f.Body[keySize+valueSize:])) * time.Second
				return t.add(d.Now(), keyOf(f), valueOf(f), life)
			}},
			"set": {Up: func(d *device.Device, f device.Frame) error { return t.set(d.Now(), keyOf(f), valueOf(f)) }},
			"del": {Up: func(d *device.Device, f device.Frame) error { return t.delete(d.Now(), keyOf(f)) }},
		},
		Service: t.serve,
	}
}

func split(data []byte) (device.Frame, int, error) {
	switch frameType, ok := frameTypes[data[0]]; {
	case !ok:
		return device.Frame{}, 0, fmt.Errorf("the stream is out of step: %#02x is not add (1), set (2) or del (3)", data[0])
	case len(data) < frameType.size:
		return device.Frame{}, 0, nil
	default:
		return device.Frame{Type: frameType.name, Body: data[1:frameType.size]}, frameType.size, nil
	}
}

// keyOf returns a frame's key up to the first zero byte. A client written in C may leave garbage after that.
func keyOf(f device.Frame) string {
	key, _, _ := bytes.Cut(f.Body[:keySize], []byte{0})
	return string(key)
}

func valueOf(f device.Frame) [valueSize]byte { return [valueSize]byte(f.Body[keySize:]) }

// serve answers an Agent's request for the value of a key.
func (t *table) serve(now time.Time, request device.Message) (device.Message, error) {
	if request.Type != "get" && request.Type != "" {
		return device.Message{}, fmt.Errorf("there is no request of type %q; use get, with the key as the body", request.Type)
	}
	r := t.get(now, string(request.Body))
	if r == nil {
		return device.Message{}, fmt.Errorf("the key %.40q was %w", request.Body, device.ErrNotFound)
	}
	answer := device.Message{Body: r.Value[:]}
	if r.Expires != never {
		answer.Properties = map[string]any{"expires": r.Expires}
	}
	return answer, nil
}
