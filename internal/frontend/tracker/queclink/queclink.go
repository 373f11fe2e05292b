// Package queclink implements the text form of Queclink's @Track protocol, whose reports look like this:
//
//	+RESP:GTSOS,020102,860000000000001,,0,0,1,1,4.3,92,70.0,-58.500000,-35.000000,20250102030405,,,,,,,20250102030406,11F0$
package queclink

import (
	"errors"
	"strings"

	"github.com/mooring/mooring/internal/frontend/tracker/ascii"
	"github.com/mooring/mooring/pkg/device"
)

// The fields with which every frame from a tracker starts. Its last field is a counter.
const (
	fieldType = iota
	fieldVersion
	fieldID
	fieldName
	minFields
)

const timeLayout = "20060102150405"

// Protocol returns the server's side of Queclink's protocol.
func Protocol() *device.Protocol {
	return &device.Protocol{
		Name: "queclink", Split: split, Gap: gap, MaxFrame: maxFrame,
		Accepted: func(d *device.Device) error {
			// Serials start from the clock, so that a late answer from an earlier connection is unlikely to match a command.
			d.State = &session{serial: uint32(d.Now().UnixMilli())}
			return nil
		},
		Handlers: map[string]device.Handler{
			"report": {Up: identified(onReport)},
			"ack":    {Up: identified(onAck)},

			"locate":        {Down: locate},
			"reboot":        fixed("GTRTO", "3,,,,,"),
			"engine-stop":   fixed("GTOUT", "1"+otherOutputs),
			"engine-resume": fixed("GTOUT", "0"+otherOutputs),
			"command":       {Down: command},
			"raw":           ascii.Raw("AT+"),
			"status":        {Down: ascii.Status},
		},
		Options: map[string]device.Option{
			"password": {Help: "The password in commands."},
			"sack":     {Help: "Whether each report is acknowledged with +SACK.", Values: []string{"false", "true"}},
		},
	}
}

// A session is the state of one connection. Its exported fields are the answer to the "status" command.
type session struct {
	Version string   `json:"version"` // starts with the code of the model
	Last    *details `json:"last,omitempty"`

	serial uint32 // counts the commands
}

func sessionOf(d *device.Device) *session { return d.State.(*session) }

// identified logs the tracker in before the handler runs. The protocol has no login, but every frame names its tracker.
func identified(handle func(d *device.Device, f device.Frame, fields []string) error) func(*device.Device, device.Frame) error {
	return func(d *device.Device, f device.Frame) error {
		fields := strings.Split(string(f.Body), ",")
		if len(fields) < minFields || !isID(fields[fieldID]) {
			return device.Malformed
		}
		if err := d.Login(fields[fieldID]); err != nil {
			return err
		}
		sessionOf(d).Version = fields[fieldVersion]
		return handle(d, f, fields)
	}
}

// isID reports whether a field is an IMEI or an MEID.
func isID(field string) bool {
	return len(field) == 15 && ascii.IsDigits(field) || ascii.IsHex(field, 14)
}

func counterOf(fields []string) string { return fields[len(fields)-1] }

// sack returns the acknowledgement of a frame, or nil if the tracker is not set to expect one.
func sack(d *device.Device, fields []string) []byte {
	if d.Option("sack") != "true" {
		return nil
	}
	return []byte(startSack + counterOf(fields) + "$")
}

func onReport(d *device.Device, f device.Frame, fields []string) error {
	kind := fields[fieldType]
	positions := readReport(d, fields, string(f.Header) == startStored)
	last := positions[len(positions)-1]
	if _, known := reports[kind]; !known && last.Absent {
		d.Write(sack(d, fields))
		return device.UnknownType
	}
	if err := d.Report(f, sack(d, fields), positions...); err != nil {
		return err
	}
	sessionOf(d).Last = last.Details.(*details)
	if kind != "GTRTL" || string(f.Header) != startLive {
		return nil
	}
	for c := d.Awaiting(locateSerial); c != nil; c = d.Awaiting(locateSerial) {
		if last.Absent {
			c.Fail(errors.New("the tracker has no position; try again once it has a fix"))
		} else {
			c.ReplyPosition(last)
		}
	}
	return nil
}

// onAck handles a heartbeat, or the confirmation of a command.
func onAck(d *device.Device, f device.Frame, fields []string) error {
	if fields[fieldType] == "GTHBD" {
		d.Write([]byte(startSack + "GTHBD," + fields[fieldVersion] + "," + counterOf(fields) + "$"))
		return nil
	}
	d.Write(sack(d, fields))
	return endCommand(d, f, fields)
}
