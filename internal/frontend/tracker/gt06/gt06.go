// Package gt06 implements GT06, the protocol of Concox trackers and their many clones.
package gt06

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/mooring/mooring/pkg/device"
)

// maxCommand is the longest command text that fits a frame with a one-byte length. The body also
// holds the text's length (1 byte) and the command's id (4 bytes).
const maxCommand = 255 - overhead - 5

// Protocol returns the server's side of GT06.
func Protocol() *device.Protocol {
	return &device.Protocol{
		Name: "gt06", Split: split, MaxFrame: maxFrame,
		Read: func(d *device.Device, f *device.Frame) error {
			if d.ID() == "" && f.Type != "login" {
				return device.Stranger // a tracker that gets no answer logs in again
			}
			return nil
		},
		Handlers: map[string]device.Handler{
			"login":     {Up: onLogin},
			"heartbeat": {Up: onHeartbeat},
			"time":      {Up: onTime},
			"position":  {Up: onPosition},
			"alarm":     {Up: onAlarm},
			"command":   {Up: onAnswer, Down: command},
			"locate":    {Down: locate},
			"status":    {Down: status},
		},
	}
}

// A session is the state of one connection. Its exported fields are what the tracker has reported
// about itself, and form the answer to the "status" command.
type session struct {
	Model *int   `json:"model,omitempty"`
	Zone  string `json:"zone,omitempty"` // the time zone that it declares, which its clock may not follow
	*health

	serial    uint16 // of the last command frame
	commandID uint32 // of the last command; the specification calls it the server flag
}

func sessionOf(d *device.Device) *session { return d.State.(*session) }

// ack returns the acknowledgement of f. It must echo f's serial number, or the tracker sends f again.
func ack(f device.Frame) []byte { return encode(f.Header[0], nil, uint16(f.Serial)) }

// onLogin handles a body of the IMEI (8 bytes of BCD), an optional model (2) and an optional time zone (2).
func onLogin(d *device.Device, f device.Frame) error {
	b := f.Body
	if len(b) < 8 {
		return device.Malformed
	}
	if imei := strings.TrimPrefix(hex.EncodeToString(b[:8]), "0"); imei != d.ID() {
		if err := d.Login(imei); err != nil {
			return err
		}
		// Command ids start from the clock, so that a late answer from an earlier connection matches no command.
		d.State = &session{commandID: uint32(d.Now().UnixMilli())}
	}
	s := sessionOf(d)
	if len(b) >= 10 {
		s.Model = new(int(be.Uint16(b[8:])))
	}
	if len(b) >= 12 {
		zone := be.Uint16(b[10:]) // the top 12 bits are the decimal number HHMM, and bit 3 means west
		s.Zone = fmt.Sprintf("%c%02d:%02d", "+-"[zone>>3&1], zone>>4/100, zone>>4%100)
	}
	d.Write(ack(f))
	return nil
}

func onHeartbeat(d *device.Device, f device.Frame) error {
	if h := parseHealth(f.Body); h != nil {
		sessionOf(d).health = h
	}
	d.Write(ack(f))
	return nil
}

func onTime(d *device.Device, f device.Frame) error {
	d.Write(encode(typeTime, appendTime(nil, d.Now()), uint16(f.Serial)))
	return nil
}

func appendTime(b []byte, t time.Time) []byte {
	t = t.UTC()
	return append(b, byte(t.Year()-2000), byte(t.Month()), byte(t.Day()), byte(t.Hour()), byte(t.Minute()), byte(t.Second()))
}

// command sends the request's body to the tracker as a text command.
func command(c *device.Command) error {
	text := strings.TrimSpace(string(c.Body))
	if text == "" || len(text) > maxCommand || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return fmt.Errorf("give the command as the body, in 1 to %d printable ASCII characters, such as WHERE#", maxCommand)
	}
	s := sessionOf(c.Device)
	s.commandID++
	s.serial++
	body := be.AppendUint32([]byte{byte(4 + len(text))}, s.commandID)
	body = append(body, text...)
	c.Send(s.commandID, encode(typeCommand, body, s.serial))
	return nil
}

func locate(c *device.Command) error {
	c.Then(device.Message{Type: "command", Body: []byte("WHERE#")}, func(answer device.Message) error {
		c.Reply(answer)
		return nil
	})
	return nil
}

func onAnswer(d *device.Device, f device.Frame) error {
	commandID, text, err := parseAnswer(f.Header[0], f.Body)
	if err != nil {
		return device.Malformed
	}
	c := d.Awaiting(commandID)
	if c == nil {
		return device.Unasked
	}
	c.Reply(device.Message{Body: []byte(strings.ToValidUTF8(strings.Trim(string(text), "\x00"), "\ufffd"))})
	return nil
}

// parseAnswer returns the command id and the text in a tracker's answer. The body has one of two layouts:
//
//	typeLongAnswer  command id (4)  encoding (1)  text
//	typeAnswer      length (1)  command id (4)  text  optional language (2)
func parseAnswer(kind byte, b []byte) (commandID uint32, text []byte, err error) {
	const utf16 = 2
	switch {
	case len(b) < 5:
		return 0, nil, errors.New("too short")
	case kind == typeLongAnswer && b[4] == utf16:
		text, err = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Bytes(b[5:])
		return be.Uint32(b), text, err
	case kind == typeLongAnswer:
		return be.Uint32(b), b[5:], nil
	case int(b[0]) == len(b)-1 && (len(b) < 7 || b[len(b)-2] != 0): // no language follows
		return be.Uint32(b[1:]), b[5:], nil
	}
	// Some trackers give 0 for the inner length, so the text is taken to end where the language begins.
	return be.Uint32(b[1:]), b[5:max(len(b)-2, 5)], nil
}

func status(c *device.Command) error {
	body, err := json.Marshal(sessionOf(c.Device))
	if err == nil {
		c.Reply(device.Message{Body: body})
	}
	return err
}
