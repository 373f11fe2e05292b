package jt808

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/mooring/mooring/pkg/device"
)

const maxText = 1024 // in bytes of GBK

// commandKey pairs an answer with its command, by the command's message id and serial number.
func commandKey(id, serial uint16) uint32 { return uint32(id)<<16 | uint32(serial) }

// send sends the command c to the tracker, as a message with the given id and body.
func send(c *device.Command, id uint16, body []byte) error {
	s := sessionOf(c.Device)
	frames := s.encode(s.address, id, body)
	c.Send(commandKey(id, s.nextSerial-1), frames) // the answer carries the last frame's serial number
	return nil
}

// onAnswer handles a tracker's general answer: the command's serial number (2), its message id (2) and a result (1).
func onAnswer(d *device.Device, f device.Frame) error {
	if len(f.Body) < 5 {
		return device.Malformed
	}
	serial := be.Uint16(f.Body)
	id := be.Uint16(f.Body[2:])
	result := f.Body[4]
	c := d.Awaiting(commandKey(id, serial))
	switch {
	case c == nil:
		return device.Unasked
	case result != success:
		meaning := map[byte]string{failure: ", failed", malformed: ", malformed", unsupported: ", unsupported"}[result]
		c.Fail(fmt.Errorf("the terminal answered with result %d%s", result, meaning))
	case id != idLocate: // a locate command ends only when its position arrives
		c.Reply(device.Message{Body: []byte("ok")})
	}
	return nil
}

func locate(c *device.Command) error { return send(c, idLocate, nil) }

// onLocated handles the answer to a locate command: the command's serial number (2), and then a
// position. It publishes the position even if no command is waiting for it.
func onLocated(d *device.Device, f device.Frame) error {
	p, ok := parsePosition(f.Body[min(2, len(f.Body)):], d.Zone(), false)
	if !ok {
		return device.Malformed
	}
	if c := d.Awaiting(commandKey(idLocate, be.Uint16(f.Body))); c != nil {
		c.ReplyPosition(p)
	}
	return d.Report(f, nil, p)
}

// The flags of a text message.
const (
	display = 1 << 2
	speak   = 1 << 3
)

// showText sends the request's body as a text for the driver. The properties display, speak and urgent set its flags.
func showText(c *device.Command) error {
	text, err := toGBK(string(c.Body))
	if err != nil {
		return err
	}
	if len(text) == 0 || len(text) > maxText {
		return fmt.Errorf("the text takes %d bytes in GBK; give 1 to %d as the body", len(text), maxText)
	}
	enabled := map[string]bool{"display": true}
	for _, property := range []string{"display", "speak", "urgent"} {
		switch value := c.Properties[property]; value {
		case nil:
		case true, "true", false, "false":
			enabled[property] = value == true || value == "true"
		default:
			return fmt.Errorf("the property %s is %v; give true or false", property, value)
		}
	}
	flag := func(property string, yes, no byte) byte {
		if enabled[property] {
			return yes
		}
		return no
	}
	flags := flag("display", display, 0) | flag("speak", speak, 0)
	if sessionOf(c.Device).address.is2019() {
		const urgent, notice, typeNotice = 2, 3, 1
		return send(c, idText, append([]byte{flags | flag("urgent", urgent, notice), typeNotice}, text...))
	}
	return send(c, idText, append([]byte{flags | flag("urgent", 1, 0)}, text...))
}

func toGBK(text string) ([]byte, error) {
	encoded, err := simplifiedchinese.GBK.NewEncoder().Bytes([]byte(text))
	if err != nil {
		return nil, errors.New("the text is not UTF-8, or holds a character that GBK lacks; leave that out")
	}
	return encoded, nil
}

func setParameters(c *device.Command) error {
	body, err := encodeParameters(c.Body, sessionOf(c.Device).address.is2019())
	if err != nil {
		return err
	}
	return send(c, idParameters, body)
}

// track runs two commands in turn: it sets the interval between reports, and then asks for a first position.
func track(c *device.Command) error {
	seconds := strings.TrimSpace(string(c.Body))
	if seconds == "" || strings.Trim(seconds, "0123456789") != "" {
		return errors.New("give the seconds between reports as the body, such as 10")
	}
	parameters := fmt.Appendf(nil, `{"report-by": 0, "interval": %q}`, seconds)
	c.Then(device.Message{Type: "parameters", Body: parameters}, func(device.Message) error {
		c.Then(device.Message{Type: "locate"}, func(position device.Message) error {
			c.Reply(position)
			return nil
		})
		return nil
	})
	return nil
}

func status(c *device.Command) error {
	s := sessionOf(c.Device)
	body, err := json.Marshal(s.identityOf(s.address))
	if err == nil {
		c.Reply(device.Message{Body: body})
	}
	return err
}
