package queclink

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/frontend/tracker/ascii"
	"github.com/mooring/mooring/pkg/device"
)

const (
	// locateSerial is the serial of every "locate", because the report that answers one has no serial. Others stay below it.
	locateSerial = 0xffff
	locateValues = "1,,,,,"
	// otherOutputs are the values of GTOUT after the state of the first output.
	otherOutputs = ",,,0,0,0,0,0,0,0,,,,,,"
)

func send(c *device.Command, name, values string, serial uint32) error {
	password := c.Device.Option("password")
	if !ascii.Printable(password, ",$") {
		return errors.New("the option password cannot be sent; give it printable ASCII characters without a comma or $")
	}
	c.Send(serial, fmt.Appendf(nil, "AT+%s=%s,%s,%04X$", name, password, values, serial))
	return nil
}

func nextSerial(d *device.Device) uint32 {
	s := sessionOf(d)
	s.serial++
	return s.serial % locateSerial
}

// fixed returns the handler of a command that has no body.
func fixed(name, values string) device.Handler {
	return device.Handler{Down: func(c *device.Command) error { return send(c, name, values, nextSerial(c.Device)) }}
}

func locate(c *device.Command) error { return send(c, "GTRTO", locateValues, locateSerial) }

// command sends a body such as "GTRTO=8,,,,,", to which it adds the password and a serial.
func command(c *device.Command) error {
	text := strings.TrimSpace(string(c.Body))
	name, values, found := strings.Cut(text, "=")
	if !found || len(name) != len("GTRTO") || !strings.HasPrefix(name, "GT") || !ascii.Printable(text, "$") || strings.Contains(text, startCommand) {
		return fmt.Errorf("give one command as the body, without AT+, password and serial, such as %q, in up to %d printable ASCII characters without $",
			"GTRTO=8,,,,,", ascii.MaxCommand)
	}
	return send(c, name, values, nextSerial(c.Device))
}

// endCommand handles a confirmation, which ends with the command's serial, the time and the counter.
func endCommand(d *device.Device, f device.Frame, fields []string) error {
	serial, err := strconv.ParseUint(fields[len(fields)-3], 16, 16)
	if err != nil {
		return device.Malformed
	}
	if serial == locateSerial { // The position is still to come.
		return nil
	}
	c := d.Awaiting(uint32(serial))
	if c == nil {
		return device.Unasked
	}
	c.Reply(ascii.Answer(startAck + string(f.Body) + "$"))
	return nil
}
