package jt808

import (
	"cmp"
	"encoding/hex"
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
	key := commandKey(id, s.nextSerial-1) // the answer carries the last frame's serial number
	if c.Type == "raw" {
		s.rawKey = key
	}
	c.Send(key, frames)
	return nil
}

func locate(c *device.Command) error { return send(c, idLocate, nil) }

// The flags of a text message.
const (
	display = 1 << 2
	speak   = 1 << 3
)

// showText sends the request's body as a text for the driver. The properties display, speak and urgent set its flags.
func showText(c *device.Command) error {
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
	return sendText(c, flag("display", display, 0)|flag("speak", speak, 0), enabled["urgent"])
}

// command sends the request's body as a command in the maker's own words, which trackers take as an urgent text that is not shown.
func command(c *device.Command) error { return sendText(c, 0, true) }

// sendText sends the request's body as a text message. The two editions mark an urgent one differently.
func sendText(c *device.Command, flags byte, urgent bool) error {
	text, err := toGBK(string(c.Body))
	if err != nil {
		return err
	}
	if len(text) == 0 || len(text) > maxText {
		return fmt.Errorf("the text takes %d bytes in GBK; give 1 to %d as the body", len(text), maxText)
	}
	const urgent2013, urgent2019, notice2019, typeNotice = 1, 2, 3, 1
	start := []byte{flags}
	switch is2019 := sessionOf(c.Device).address.is2019(); {
	case is2019 && urgent:
		start = []byte{flags | urgent2019, typeNotice}
	case is2019:
		start = []byte{flags | notice2019, typeNotice}
	case urgent:
		start = []byte{flags | urgent2013}
	}
	return send(c, idText, append(start, text...))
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

// switchEngine returns the handler that sends one of the bodies, by the option engine. The standard has no such command.
func switchEngine(bodies map[string]string) func(*device.Command) error {
	return func(c *device.Command) error {
		variant := cmp.Or(c.Device.Option(optionEngine), "f0")
		body, ok := bodies[variant]
		if !ok {
			return fmt.Errorf("the option engine is %q; give f0, 64 or text", variant)
		}
		return send(c, idControl, []byte(body))
	}
}

func reboot(c *device.Command) error {
	const restart = 4
	return send(c, idControl, []byte{restart})
}

// sendRaw sends the bytes that the request's body gives in hex. A whole frame is written once, as it is.
// Anything else is a message id (2) and a body, which get a header and wait for their answer.
func sendRaw(c *device.Command) error {
	b, err := hex.DecodeString(strings.Join(strings.Fields(string(c.Body)), ""))
	if err != nil || len(b) < 2 || len(b) > maxFrame {
		return fmt.Errorf("give a message id and its body, such as 8105 04, or a whole frame, in hex and in up to %d bytes", maxFrame)
	}
	if b[0] != delimiter {
		return send(c, be.Uint16(b), b[2:])
	}
	c.Device.Write(b)
	c.Reply(device.Message{Body: []byte("sent")})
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
