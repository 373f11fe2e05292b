// Package kv serves the packed key-value protocol: clients add, set and delete keys
// over TCP and hear nothing back, and Agents read the keys by request.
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

// Full is the fault of an add that the table has no room for.
const Full device.Fault = "full"

// shapes are by type byte.
var shapes = map[byte]struct {
	name string
	size int
}{1: {"add", maxFrame}, 2: {"set", 1 + keySize + valueSize}, 3: {"del", 1 + keySize}}

// Protocol returns the protocol, with a new table of at most maxKeys.
func Protocol(maxKeys int) *device.Protocol {
	t := newTable(maxKeys)
	return &device.Protocol{
		Name: "kv", Split: split, MaxFrame: maxFrame, Unmarked: true, Shared: true,
		Idle: 24 * time.Hour, // clients send no heartbeat, and would not notice the loss of their next write
		// Clients give no name, so their address stands in.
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
	switch shape, ok := shapes[data[0]]; {
	case !ok:
		return device.Frame{}, 0, fmt.Errorf("the stream is out of step: %#02x is not add (1), set (2) or del (3)", data[0])
	case len(data) < shape.size:
		return device.Frame{}, 0, nil
	default:
		return device.Frame{Type: shape.name, Body: data[1:shape.size]}, shape.size, nil
	}
}

// keyOf ends at the first zero, after which a C sender may leave rubbish.
func keyOf(f device.Frame) string {
	key, _, _ := bytes.Cut(f.Body[:keySize], []byte{0})
	return string(key)
}

func valueOf(f device.Frame) [valueSize]byte { return [valueSize]byte(f.Body[keySize:]) }

func (t *table) serve(now time.Time, request device.Message) (device.Message, error) {
	if request.Type != "get" && request.Type != "" {
		return device.Message{}, fmt.Errorf("there is no request of type %q; use get, with the key as the body", request.Type)
	}
	r, err := t.get(now, string(request.Body))
	if err != nil {
		return device.Message{}, err
	} else if r == nil {
		return device.Message{}, fmt.Errorf("the key %.40q was %w", request.Body, device.ErrNotFound)
	}
	answer := device.Message{Body: r.Value[:]}
	if r.Expires != never {
		answer.Properties = map[string]any{"expires": r.Expires}
	}
	return answer, nil
}
