package gt06

import (
	"encoding/binary"

	"github.com/mooring/mooring/pkg/device"
)

// A frame is laid out as follows. The CRC covers the bytes from the length to the serial number.
//
//	start (2)  length (1 or 2)  type (1)  body  serial number (2)  CRC (2)  "\r\n"
const (
	shortStart = 0x78 // two of these begin a frame with a one-byte length
	longStart  = 0x79 // two of these begin a frame with a two-byte length
	trailer    = "\r\n"

	// overhead is what the length counts in addition to the body: the type, the serial number and the CRC.
	overhead = 5
	maxFrame = 4096
)

var be = binary.BigEndian

// split implements device.Protocol.Split. It delimits a frame by its length, because the start
// bytes and the trailer can also occur inside a frame. Frame.Header is the type byte.
func split(data []byte) (device.Frame, int, error) {
	switch start, n := frameBounds(data); {
	case n < 0:
		return device.Frame{}, 1, device.Noise
	case n > 0 && !hasValidCRC(data[:n]):
		return device.Frame{}, 1, device.BadCheck // skip only one byte, because the length may be wrong too
	case n > 0:
		bodyEnd := n - len(trailer) - 4 // the serial number and the CRC follow the body
		return device.Frame{
			Type:   handlerOf(data[start], n-start-len(trailer), data[0] == longStart),
			Serial: int(be.Uint16(data[bodyEnd:])),
			Header: data[start : start+1],
			Body:   data[start+1 : bodyEnd],
		}, n, nil
	}
	// The frame is unfinished, but it may be noise that looks like the start of a long frame. That must
	// not delay complete frames behind it, so look for one. The budget bounds the bytes that are
	// checksummed. Only false frames that overlap one another can exhaust it.
	for skip, budget := 1, len(data)+maxFrame; skip < len(data) && budget > 0; skip++ {
		if _, n := frameBounds(data[skip:]); n > 0 {
			if hasValidCRC(data[skip:][:n]) {
				return device.Frame{}, skip, device.Unfinished
			}
			budget -= n
		}
	}
	return device.Frame{}, 0, nil
}

// frameBounds returns the offset of the type byte, and the size n, of the frame at the start of data.
// n is 0 if the frame is unfinished, and -1 if data does not start with a frame. The CRC is not checked.
func frameBounds(data []byte) (start, n int) {
	if data[0] != shortStart && data[0] != longStart {
		return 0, -1
	}
	if len(data) > 1 && data[1] != data[0] {
		return 0, -1
	}
	if len(data) < 4 {
		return 0, 0
	}
	start, length := 3, int(data[2])
	if data[0] == longStart {
		start, length = 4, int(be.Uint16(data[2:]))
	}
	n = start + length + len(trailer)
	switch {
	case length < overhead || n > maxFrame:
		return 0, -1
	case n > len(data):
		return 0, 0
	case string(data[n-len(trailer):n]) != trailer:
		return 0, -1
	}
	return start, n
}

func hasValidCRC(frame []byte) bool {
	end := len(frame) - len(trailer) - 2
	return be.Uint16(frame[end:]) == crc(frame[2:end])
}

// encode returns a frame with a one-byte length.
func encode(kind byte, body []byte, serial uint16) []byte {
	return finishFrame(append(make([]byte, 0, len(body)+10), shortStart, shortStart, byte(len(body)+overhead), kind), body, serial)
}

// encodeLong returns a frame with a two-byte length.
func encodeLong(kind byte, body []byte, serial uint16) []byte {
	b := be.AppendUint16([]byte{longStart, longStart}, uint16(len(body)+overhead))
	return finishFrame(append(b, kind), body, serial)
}

// finishFrame appends all that follows the type.
func finishFrame(b, body []byte, serial uint16) []byte {
	b = be.AppendUint16(append(b, body...), serial)
	return append(be.AppendUint16(b, crc(b[2:])), trailer...)
}

// crc computes CRC-16/X-25.
func crc(b []byte) uint16 {
	sum := uint16(0xffff)
	for _, c := range b {
		sum ^= uint16(c)
		for range 8 {
			sum = sum>>1 ^ 0x8408&-(sum&1)
		}
	}
	return ^sum
}
