package jt808

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/mooring/mooring/pkg/device"
)

const maxText = 1024

// key pairs an answer with its command.
func key(id, serial uint16) uint32 { return uint32(id)<<16 | uint32(serial) }

func send(c *device.Command, id uint16, body []byte) error {
	s := sessionOf(c.Device)
	frames, serial := s.encode(s.address, id, body)
	c.Send(key(id, serial), frames)
	return nil
}

func onAnswer(d *device.Device, f device.Frame) error {
	if len(f.Body) < 5 {
		return device.Malformed
	}
	id, result := be.Uint16(f.Body[2:]), f.Body[4]
	switch c := d.Awaiting(key(id, be.Uint16(f.Body))); {
	case c == nil:
		return device.Unasked
	case result != success:
		meaning := map[byte]string{failure: ", failed", malformed: ", malformed", unsupported: ", unsupported"}[result]
		c.Fail(fmt.Errorf("the terminal answered with result %d%s", result, meaning))
	case id != idLocate: // whose position is still to come
		c.Reply(device.Message{Body: []byte("ok")})
	}
	return nil
}

func locate(c *device.Command) error { return send(c, idLocate, nil) }

// onLocated publishes the position like any other, asked for or not.
func onLocated(d *device.Device, f device.Frame) error {
	p, ok := parsePosition(f.Body[min(2, len(f.Body)):], d.Zone(), false)
	if !ok {
		return device.Malformed
	}
	if c := d.Awaiting(key(idLocate, be.Uint16(f.Body))); c != nil {
		c.ReplyPosition(p)
	}
	return d.Report(f, nil, p)
}

// Flags of a text.
const (
	display = 1 << 2
	speak   = 1 << 3
)

func showText(c *device.Command) error {
	text, err := toGBK(string(c.Body))
	if err != nil {
		return err
	}
	if len(text) == 0 || len(text) > maxText {
		return fmt.Errorf("the text takes %d bytes in GBK; give 1 to %d as the body", len(text), maxText)
	}
	is := map[string]bool{"display": true}
	for _, property := range []string{"display", "speak", "urgent"} {
		switch value := c.Properties[property]; value {
		case nil:
		case true, "true", false, "false":
			is[property] = value == true || value == "true"
		default:
			return fmt.Errorf("the property %s is %v; give true or false", property, value)
		}
	}
	flag := func(property string, yes, no byte) byte {
		if is[property] {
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

// track is a chain: it sets the interval between reports, and then asks for a first one.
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
