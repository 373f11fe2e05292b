// Package gt06 implements GT06, the protocol of Concox trackers and their many clones.
package gt06

import (
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// Protocol returns the server's side of GT06.
func Protocol() *device.Protocol {
	return &device.Protocol{
		Name: "gt06", Split: split, MaxFrame: maxFrame, Options: options(),
		Read: func(d *device.Device, f *device.Frame) error {
			if d.ID() == "" && f.Type != "login" {
				return device.Stranger // a tracker that gets no answer logs in again
			}
			return nil
		},
		Handlers: map[string]device.Handler{
			"login":         {Up: onLogin},
			"heartbeat":     {Up: onHeartbeat},
			"time":          {Up: onTime},
			"position":      {Up: onPosition},
			"long-position": {Up: onLongPosition},
			"alarm":         {Up: onAlarm},
			"cell-alarm":    {Up: onCellAlarm},
			"camera":        {Up: onCamera},
			"modules":       {Up: onModules},
			"cells":         {Up: onCells},

			"command":       {Up: onAnswer, Down: command},
			"locate":        {Down: locate},
			"track":         {Down: track},
			"engine-stop":   {Down: switchEngine("Relay,1#", "DYD")},
			"engine-resume": {Down: switchEngine("Relay,0#", "HFYD")},
			"reboot":        {Down: reboot},
			"raw":           {Down: sendRaw},
			"status":        {Down: status},
		},
	}
}

// The keys of the options. Each of ambiguousCodes also has one, whose key is alarmOption's.
const (
	optionLoginZone = "login_zone"
	optionEngine    = "engine"
	optionPassword  = "password"
	optionHeartbeat = "heartbeat"
)

func options() map[string]device.Option {
	all := map[string]device.Option{
		optionLoginZone: {Help: "Read times in the zone that the login declares.", Values: []string{"true", "false"}},
		optionEngine:    {Help: "Whether Relay or DYD stops the engine.", Values: []string{"relay", "dyd"}},
		optionPassword:  {Help: "The password of DYD, which is " + defaultPassword + " by default."},
		optionHeartbeat: {Help: "What the fourth byte of a heartbeat holds.", Values: []string{"alarm", "voltage"}},
	}
	for _, code := range ambiguousCodes {
		all[alarmOption(code)] = device.Option{
			Help:   fmt.Sprintf("The alarm that code 0x%02X stands for.", code),
			Values: append(everyAlarm.Names(), "none"),
		}
	}
	return all
}

// A session is the state of one connection. Its exported fields are what the tracker has reported
// about itself, and form the answer to the "status" command.
type session struct {
	Model *int   `json:"model,omitempty"`
	Zone  string `json:"zone,omitempty"` // the time zone that it declares, which its clock may not follow
	*health

	serial    uint16 // of the last command frame
	commandID uint32 // of the last command; the specification calls it the server flag

	lastAlarm      int64 // the alarm code of the last status
	heartbeatAlarm int64 // a new code from a heartbeat, which the next position is to carry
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
		hours, minutes, isWest := int(zone>>4/100), int(zone>>4%100), zone>>3&1
		s.Zone = fmt.Sprintf("%c%02d:%02d", "+-"[isWest], hours, minutes)
		offset := (hours*60 + minutes) * 60
		if isWest != 0 {
			offset = -offset
		}
		if d.Option(optionLoginZone) == "true" && hours <= 14 && minutes < 60 {
			d.DeclareZone(time.FixedZone(s.Zone, offset))
		}
	}
	d.Write(ack(f))
	return nil
}

// onCells acknowledges a list of cells and Wi-Fi networks, which holds neither a place nor an alarm.
// The fault makes the gateway pass the list on.
func onCells(d *device.Device, f device.Frame) error {
	d.Write(ack(f))
	return device.UnknownType
}

func onTime(d *device.Device, f device.Frame) error {
	d.Write(encode(typeTime, appendTime(nil, d.Now()), uint16(f.Serial)))
	return nil
}

func appendTime(b []byte, t time.Time) []byte {
	t = t.UTC()
	return append(b, byte(t.Year()-2000), byte(t.Month()), byte(t.Day()), byte(t.Hour()), byte(t.Minute()), byte(t.Second()))
}
