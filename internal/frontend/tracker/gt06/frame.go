package gt06

import (
	"encoding/binary"

	"github.com/mooring/mooring/pkg/device"
)

const (
	shortMark = 0x78 // twice, then one byte of length
	longMark  = 0x79 // twice, then two
	trailer   = "\r\n"

	// overhead is what the length counts beside the body: type, serial and CRC.
	overhead = 5
	maxFrame = 4096
)

// Message types.
const (
	typeLogin       = 0x01
	typePosition    = 0x12
	typeHeartbeat   = 0x13
	typeAnswer      = 0x15
	typeAlarm       = 0x16
	typeLongAnswer  = 0x21
	typeNewPosition = 0x22
	typeNewAlarm    = 0x26
	typeCommand     = 0x80
	typeTime        = 0x8a
)

// types names the messages that terminals send.
var types = map[byte]string{
	typeLogin: "login", typeHeartbeat: "heartbeat", typeTime: "time",
	typePosition: "position", typeNewPosition: "position", typeAlarm: "alarm", typeNewAlarm: "alarm",
	typeAnswer: "command", typeLongAnswer: "command",
}

var be = binary.BigEndian

// split cuts by length, since marks and trailers also occur inside frames.
func split(data []byte) (device.Frame, int, error) {
	switch start, n := extent(data); {
	case n < 0:
		return device.Frame{}, 1, device.Noise
	case n > 0 && !checks(data[:n]):
		return device.Frame{}, 1, device.BadCheck // its length may be wrong too
	case n > 0:
		end := n - len(trailer)
		return device.Frame{
			Type: types[data[start]], Serial: int(be.Uint16(data[end-4:])), Header: data[start : start+1], Body: data[start+1 : end-4],
		}, n, nil
	}
	// What looks like the start of a long frame must not hold up whole ones behind it.
	// Only false frames that overlap can use up the budget, and each would cost a CRC.
	for skip, budget := 1, len(data)+maxFrame; skip < len(data) && budget > 0; skip++ {
		if _, n := extent(data[skip:]); n > 0 {
			if checks(data[skip:][:n]) {
				return device.Frame{}, skip, device.Unfinished
			}
			budget -= n
		}
	}
	return device.Frame{}, 0, nil
}

// extent returns where a frame's type is, and its size: 0 if it is still to come whole, and -1 if data starts with none.
func extent(data []byte) (start, n int) {
	if data[0] != shortMark && data[0] != longMark || len(data) > 1 && data[1] != data[0] {
		return 0, -1
	}
	if len(data) < 4 {
		return 0, 0
	}
	start, length := 3, int(data[2])
	if data[0] == longMark {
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

func checks(frame []byte) bool {
	end := len(frame) - len(trailer) - 2
	return be.Uint16(frame[end:]) == crc(frame[2:end])
}

// encode returns a short frame.
func encode(kind byte, body []byte, serial uint16) []byte {
	b := append(make([]byte, 0, len(body)+10), shortMark, shortMark, byte(len(body)+overhead), kind)
	b = be.AppendUint16(append(b, body...), serial)
	return append(be.AppendUint16(b, crc(b[2:])), trailer...)
}

// crc is CRC-16/X-25.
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
