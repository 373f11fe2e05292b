package queclink

import (
	"bytes"

	"github.com/mooring/mooring/pkg/device"
)

const maxFrame = 8192

// The starts of frames. The last two are the server's, which a simulated tracker must find too.
const (
	startLive    = "+RESP:"
	startStored  = "+BUFF:"
	startAck     = "+ACK:"
	startSack    = "+SACK:"
	startCommand = "AT+GT"
)

var starts = []struct{ text, kind string }{
	{startLive, "report"}, {startStored, "report"}, {startAck, "ack"}, {startSack, "sack"}, {startCommand, "at"},
}

// startOf returns the start that data begins with, and the type of its frame. If data is only a part of one, it sets partial.
func startOf(data []byte) (start, kind string, partial bool) {
	for _, s := range starts {
		n := min(len(data), len(s.text))
		if string(data[:n]) != s.text[:n] {
			continue
		}
		if n < len(s.text) {
			return "", "", true
		}
		return s.text, s.kind, false
	}
	return "", "", false
}

// split finds a frame, which ends with $ or a zero byte. Its Header is its start, and its Body is its fields.
func split(data []byte) (device.Frame, int, error) {
	start, kind, partial := startOf(data)
	if partial {
		return device.Frame{}, 0, nil
	}
	if start == "" {
		return device.Frame{}, 1, device.Noise
	}
	text := data[:min(len(data), maxFrame)]
	end := bytes.IndexAny(text, "$\x00")
	if end >= 0 {
		text = text[:end]
	}
	for i := len(start); i < len(text); i++ {
		if text[i] != '+' {
			continue
		}
		if next, _, _ := startOf(text[i:]); next != "" { // This frame was cut short, and must not swallow the next.
			return device.Frame{}, i, device.Unfinished
		}
	}
	if end < 0 {
		return device.Frame{}, 0, nil
	}
	return device.Frame{Type: kind, Header: text[:len(start)], Body: text[len(start):]}, end + 1, nil
}

// gap skips the line ends and zero bytes that some models send after a frame.
func gap(_ *device.Device, data []byte) int {
	return len(data) - len(bytes.TrimLeft(data, "\r\n\x00"))
}
