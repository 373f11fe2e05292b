package h02

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/frontend/tracker/ascii"
	"github.com/mooring/mooring/pkg/device"
)

// locateKey is the key of every "locate". All other keys are odd.
const locateKey = 0

// keyOf returns the key of a command. Its answer repeats its name and its time.
func keyOf(name, clock string) uint32 { return crc32.ChecksumIEEE([]byte(name+","+clock)) | 1 }

// send transmits a command with a time that no other has, so that a late answer cannot end the wrong command.
func send(c *device.Command, name, values string) {
	d := c.Device
	s := sessionOf(d)
	s.commandTime = s.commandTime.Add(time.Second)
	if d.Now().After(s.commandTime) {
		s.commandTime = d.Now()
	}
	clock := s.commandTime.UTC().Format(clockLayout)
	fields := []string{name, clock}
	if values != "" {
		fields = append(fields, values)
	}
	s.commandKey = keyOf(name, clock)
	c.Send(s.commandKey, sentence(d, fields...))
}

// fixed returns the handler of a command that has no body.
func fixed(name, values string) device.Handler {
	return device.Handler{Down: func(c *device.Command) error {
		send(c, name, values)
		return nil
	}}
}

// locate waits for the next position. No request for one is common to all models.
func locate(c *device.Command) error {
	c.Hold(locateKey)
	return nil
}

func track(c *device.Command) error {
	seconds, err := strconv.ParseUint(strings.TrimSpace(string(c.Body)), 10, 16)
	if err != nil || seconds == 0 {
		return errors.New("give the seconds between reports as the body, from 1 to 65535")
	}
	if c.Device.Option("interval") == "D1" {
		send(c, "D1", fmt.Sprint(seconds))
	} else {
		send(c, "S71", fmt.Sprint("22,", seconds))
	}
	return nil
}

func command(c *device.Command) error {
	text := strings.TrimSpace(string(c.Body))
	name, values, _ := strings.Cut(text, ",")
	if name == "" || !ascii.Printable(text, "*#$") {
		return fmt.Errorf("give the command's name and values as the body, such as S71,22,60, in up to %d printable ASCII characters without *, # or $", ascii.MaxCommand)
	}
	send(c, name, values)
	return nil
}

// onAnswer handles V4: a command's name, its results and its time, and then perhaps the fields of V1.
func onAnswer(d *device.Device, f device.Frame) error {
	fields := fieldsOf(f)
	results := fields
	at := findPlace(fields)
	if at >= 0 {
		results = fields[:max(at-2, 1)] // the clock and the validity precede the latitude
	}
	asked := endCommand(d, results)
	if last := fields[len(fields)-1]; at >= 0 || len(fields) > 10 && isStatus(last) {
		return report(d, f, readSentence(d, f.Type, fields))
	}
	if !asked {
		return device.Unasked
	}
	return nil
}

// endCommand ends the command that the results name, and reports whether there was one.
func endCommand(d *device.Device, results []string) bool {
	for _, field := range results[1:] {
		c := d.Awaiting(keyOf(results[0], field))
		if c == nil {
			continue
		}
		text := strings.Join(results, ",")
		if slices.Contains(results, "ERROR") {
			c.Fail(fmt.Errorf("the tracker refused the command: %q", text))
		} else {
			c.Reply(ascii.Answer(text))
		}
		return true
	}
	return false
}

// onText handles a reply in free text. It names no command, so it goes to the last one.
func onText(d *device.Device, f device.Frame) error {
	key := sessionOf(d).commandKey
	c := d.Awaiting(key)
	if c == nil || key == locateKey {
		return device.Unasked
	}
	c.Reply(ascii.Answer(string(f.Body)))
	return nil
}
