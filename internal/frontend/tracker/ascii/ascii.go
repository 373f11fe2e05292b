// Package ascii holds what the tracker protocols with text frames have in common: their fields, and their simplest commands.
package ascii

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/mooring/mooring/pkg/device"
)

// MaxCommand is the longest text of a command, in bytes.
const MaxCommand = 1024

// IsDigits reports whether a field is one or more decimal digits.
func IsDigits(field string) bool { return field != "" && strings.Trim(field, "0123456789") == "" }

// IsHex reports whether a field is exactly so many hex digits.
func IsHex(field string, digits int) bool {
	return len(field) == digits && strings.Trim(field, "0123456789abcdefABCDEF") == ""
}

// Decimal parses a field such as -12.5. Unlike strconv, it takes no exponent, infinity or NaN.
func Decimal(field string) (x float64, ok bool) {
	if field == "" || strings.Trim(field, "-.0123456789") != "" {
		return 0, false
	}
	x, err := strconv.ParseFloat(field, 64)
	if err != nil {
		return 0, false
	}
	return x, true
}

// Optional is Decimal for a field that may be empty, which counts as zero.
func Optional(field string) (x float64, ok bool) {
	if field == "" {
		return 0, true
	}
	return Decimal(field)
}

// LineEnds returns the number of CR and LF bytes at the start of data.
func LineEnds(data []byte) int { return len(data) - len(bytes.TrimLeft(data, "\r\n")) }

// Printable reports whether text is printable ASCII that fits a command, and has none of the reserved characters.
func Printable(text, reserved string) bool {
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	return len(text) <= MaxCommand && !strings.ContainsAny(text, reserved) && !strings.ContainsFunc(text, unprintable)
}

// Raw returns the handler of the command "raw", whose body is hex or a whole frame that begins with start.
// The gateway cannot know what answers such a command, so it is sent once and ends at once.
func Raw(start string) device.Handler {
	return device.Handler{Down: func(c *device.Command) error {
		text := strings.TrimSpace(string(c.Body))
		frame, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
		if strings.HasPrefix(text, start) {
			frame, err = []byte(text), nil
		}
		if err != nil || len(frame) == 0 || len(frame) > MaxCommand {
			return fmt.Errorf("give 1 to %d bytes as the body: in hex, or as a whole frame that starts with %s", MaxCommand, start)
		}
		c.Device.Write(frame)
		c.Reply(device.Message{Body: []byte("sent")})
		return nil
	}}
}

// Status is the handler of the command "status". It replies with the exported fields of the device's State, as JSON.
func Status(c *device.Command) error {
	body, err := json.Marshal(c.Device.State)
	if err == nil {
		c.Reply(device.Message{Body: body})
	}
	return err
}

// Answer returns a tracker's text as the reply to a command.
func Answer(text string) device.Message {
	return device.Message{Body: []byte(strings.ToValidUTF8(text, "\ufffd"))}
}
