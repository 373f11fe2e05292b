package jt808

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/mooring/mooring/pkg/device"
)

// textWait is how long a command in the maker's own words waits for a text, after its general answer.
const textWait = 5 * time.Second

// onAnswer handles a tracker's general answer: the command's serial number (2), its message id (2) and a result (1).
func onAnswer(d *device.Device, f device.Frame) error {
	if len(f.Body) < 5 {
		return device.Malformed
	}
	id := be.Uint16(f.Body[2:])
	key := commandKey(id, be.Uint16(f.Body))
	result := f.Body[4]
	c := d.Awaiting(key)
	ok := device.Message{Body: []byte("ok")}
	switch {
	case c == nil && (id == idConfirm || key == sessionOf(d).answeredKey):
	case c == nil:
		return device.Unasked
	case result != success:
		meaning := map[byte]string{failure: ", failed", malformed: ", malformed", unsupported: ", unsupported"}[result]
		c.Fail(fmt.Errorf("the terminal answered with result %d%s", result, meaning))
	case id == idLocate: // This command ends only when its position arrives.
	case expectsText(c):
		if c.State == nil { // A repeated answer must not add a timer.
			c.State = ok
			c.Hold(key)
			d.After(textWait, func() { c.Reply(ok) })
		}
	default:
		c.Reply(ok)
	}
	return nil
}

// expectsText reports whether c is a command in the maker's own words. Those end with '#', as a text for the driver does not.
func expectsText(c *device.Command) bool {
	return c.Type == "command" || (c.Type == "text" && bytes.HasSuffix(bytes.TrimSpace(c.Body), []byte("#")))
}

// onTextAnswer handles the answer to a text: its serial number (2), and a text in UTF-16.
// If that comes too late for its command, it is kept as a reading.
func onTextAnswer(d *device.Device, f device.Frame) error {
	if len(f.Body) < 2 {
		return device.Malformed
	}
	decoded, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(f.Body[2:]) // the decoder replaces invalid bytes
	text := strings.Trim(string(decoded), "\x00")
	key := commandKey(idText, be.Uint16(f.Body))
	c := d.Awaiting(key)
	if c == nil {
		d.Count(device.Unasked)
		return d.Report(f, nil, device.Position{Absent: true, Details: map[string]string{"reply": text}})
	}
	sessionOf(d).answeredKey = key
	c.Reply(device.Message{Body: []byte(text)})
	return nil
}

// onLocated handles the answer to a locate or a vehicle control command: the command's serial
// number (2), and then a position. It publishes the position even if no command is waiting for it.
func onLocated(d *device.Device, f device.Frame) error {
	p, ok := parsePosition(d, f.Body[min(2, len(f.Body)):], false)
	if ok {
		if c := d.Awaiting(commandKey(header(f.Header).id()|fromPlatform, be.Uint16(f.Body))); c != nil {
			c.ReplyPosition(p)
		}
	}
	return report(d, f, p, ok)
}

// onUnknown gives a raw command the body of its answer, in hex. It tells the tracker that any other message is unsupported.
func onUnknown(d *device.Device, f device.Frame) {
	h := header(f.Header)
	key := sessionOf(d).rawKey
	if c := d.Awaiting(key); c != nil && uint16(key>>16) == h.id()|fromPlatform && h.attributes()&fragmented == 0 {
		c.Reply(device.Message{Body: hex.AppendEncode(nil, f.Body)})
		return
	}
	d.Write(answer(d, f, unsupported))
}
