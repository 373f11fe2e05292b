package gt06

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/mooring/mooring/pkg/device"
)

const (
	cellBlock   = "01cc 00 1234 00abcd"
	cellBlock4G = "01cc 00 00001234 0000000000abcdef"
	sosStatus   = "42 05 04 01 02"
	when        = "190102030405"
	where       = "03c14dc0 06323d80"
	// The place of a 0x70 frame.
	positionModule = "0033 0012 67760225 08 0019" + where + "3c 185a"
)

func TestEachLayout(t *testing.T) {
	for name, e := range map[string]struct {
		frame      []byte
		events     string
		json       string // a part of the position; empty if the frame has none
		unanswered bool
	}{
		"GPS alone":           {frame: short(0x10, gps+"0001"), json: `"unknown":{"end":"0001"}`},
		"4G position":         {frame: short(0xa0, gps+cellBlock4G+"01 00 00 000004d2"), json: `"id":11259375},"reason":0,"mileage":1234,"odometer":1.234`},
		"card":                {frame: short(0x17, gps+cellBlock+"0102030405060708 00"), json: `"card":"0102030405060708"`},
		"flags first":         {frame: short(0x34, "00000000"+gps), json: `"lat":-35`, unanswered: true},
		"IMEI first":          {frame: short(0x61, "0123456789012345"+gps+cellBlock+"01 0a0b0c0d0e0f"), json: `"card":"0a0b0c0d0e0f"`},
		"position, no alarm":  {frame: short(0x12, gps+cellBlock+"42 04b0 04 00"), json: `"supply_volts":12`, unanswered: true},
		"position with state": {frame: short(0x12, gps+cellBlock+"7a 04b0 04 00"), events: "overspeed", json: `"lat":-35`},
		"position with code":  {frame: short(0x12, gps+cellBlock+"42 04b0 04 01 00000000000000"), events: "sos", json: `"alarm":1`},
		"card reader":         {frame: short(0x12, gps+cellBlock+"00000000 01 37 01 000000"), events: "other", json: `"card":"7"`},
		"4G status":           {frame: short(0xa2, gps+cellBlock4G+"11 42 04b0 2a 04 01 02"+strings.Repeat("00", 18)), events: "sos", json: `"battery_percent":42`},

		"both alarms":     {frame: short(0x16, gps+"09"+cellBlock+"52 05 04 06 02"), events: "power-cut overspeed", json: `"alarm":6`},
		"unnamed code":    {frame: short(0x26, gps+"09"+cellBlock+"42 05 04 77 02"), events: "other", json: `"alarm":119`},
		"card presented":  {frame: short(0x16, gps+"08"+cellBlock+"42 05 04 e8 02 0102030405060708"), json: `"card":"0102030405060708"`},
		"long cell id":    {frame: short(0x16, gps+"09"+cellBlock+"03 41 3e 42 01 02"), events: "sos", json: `"battery":62,"signal":66`},
		"signal 1":        {frame: short(0x16, gps+"09"+cellBlock+"03 42 05 01 00 02"), json: `"alarm":0`},
		"no cell length":  {frame: short(0x16, gps+cellBlock+"62 04b0 01 01"), events: "sos", json: `"supply_volts":12`},
		"zeros":           {frame: short(0x16, gps+strings.Repeat("00", 46)+sosStatus), events: "sos", json: `"alarm":1`},
		"fence number":    {frame: short(0x27, gps+"0a 81cc 0001 1234 00abcd 42 05 04 04 02 07"), events: "fence-enter", json: `"fence":7`},
		"4G alarm":        {frame: short(0xa4, gps+"10"+cellBlock4G+"42 05 04 13 02 ff"), events: "tamper", json: `"alarm":19`},
		"wide cell":       {frame: short(0x32, gps+"0a 01cc 0001 1234 0000abcd"+sosStatus), events: "sos", json: `"network":1`},
		"kind of radio":   {frame: short(0x39, gps+"03"+cellBlock4G+"001b"+sosStatus), events: "sos", json: `"alarm":1`},
		"odd cell length": {frame: short(0x26, gps+"05"+cellBlock+"01 01 01 01 01 01 01"), json: `"unknown":{"end":"05`},
		"impossible":      {frame: short(0x16, when+"c8 ffffffff ffffffff 00 0000 09"+cellBlock+sosStatus), events: "sos"},

		"cell alarm":        {frame: short(0x19, cellBlock+sosStatus), events: "sos"},
		"4G cell alarm":     {frame: short(0xa5, cellBlock4G+sosStatus), events: "sos"},
		"heartbeat":         {frame: short(0x36, sosStatus), events: "sos"},
		"voltage heartbeat": {frame: short(0x23, "42 0190 01 0002")},
		"cell list":         {frame: short(0x24, when+cellBlock)},

		"camera, no place": {frame: short(0x95, when+"01"), events: "other"},
		"camera":           {frame: short(0x95, when+where+"185a 01 0000 612c62"), events: "sos", json: `"files":["a","b"]`},
		"newer camera":     {frame: short(0x95, "ffff 01"+when+"c8"+where+"185a 003c 0078 93 0000"), events: "accident", json: `"speed":60`},
		"modules":          {frame: long(0x70, "0034 0001 21"+positionModule+"0034 0001 20 0099 0001 ab"), events: "power-cut vibration", json: `"module 0x99":"ab"`},
		"text":             {frame: long(0x21, fmt.Sprintf("00000000 01 %x", textAnswer)), json: `"lat":-35,"lon":-58.5,"speed":0,"course":90`, unanswered: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := online(t)
			f, _, _ := split(e.frame)
			want := ack(f)
			if e.unanswered {
				want = nil
			}
			c.Want(c.Read(e.frame), fmt.Sprintf("%x", want))
			c.WantEvents(strings.Fields(e.events)...)
			if e.json != "" {
				c.WantJSON(e.json)
			} else if len(c.Reports) > 0 {
				t.Errorf("reported the place %+v", c.Reports)
			}

			c.Full = true
			if written := c.Read(e.frame); e.events != "" && written != nil {
				t.Errorf("an alarm that was not stored is answered with %x", written)
			}
		})
	}
}

const textAnswer = "Current position!Lat:S35.000000,Lon:W58.500000,Course:90.00,Speed:0.0000,DateTime:2025-01-02  03:04:05"

func TestLongFramesAreAnsweredInKind(t *testing.T) {
	c := online(t)
	c.Want(c.Read(long(0x32, when+"0c"+gps[12:]+"09"+cellBlock+"24 00 00 00 00")), fmt.Sprintf("%x", long(0x32, "")))
	c.WantJSON(`"lat":-35`, `"id":43981`)
	c.Want(c.Read(long(0x33, when+"00 00 00 00 a5 00")), fmt.Sprintf("%x", long(0x33, "")))
	c.WantEvents("door")
	c.Read(long(0x70, positionModule+positionModule))
	if len(c.Reports) != 3 {
		t.Errorf("want one position and then two, got %+v", c.Reports)
	}
}

func TestWhichAlarmsAreEvents(t *testing.T) {
	alarm := func(status string) []byte { return short(typeAlarm, gps+"09"+cellBlock+status) }
	c := online(t)
	for _, step := range []struct {
		frame  []byte
		events string
	}{
		{alarm("62 05 04 01 02"), "sos"},
		{short(typeHeartbeat, "62 05 04 01 02"), ""},
		{alarm("62 05 04 01 02"), "sos"},
		{alarm("62 05 04 00 02"), "sos"},
		{short(typeHeartbeat, "52 05 04 00 02"), "power-cut"},
		{short(typePosition, gps), ""},
		{short(typeHeartbeat, "52 05 04 00 02"), ""},
		{alarm("52 05 04 06 02"), "overspeed"},
		{heartbeat, ""},
		{short(typeHeartbeat, "52 05 04 00 02"), "power-cut"},
		{short(typeHeartbeat, "42 05 04 7b 02"), ""},
	} {
		c.Read(step.frame)
		c.WantEvents(strings.Fields(step.events)...)
	}
}

func TestNextPositionCarriesAHeartbeatsAlarmOnce(t *testing.T) {
	c := online(t)
	for _, want := range []string{`"alarm":2`, `"alarm":0`} {
		c.Read(short(typeHeartbeat, "40 05 03 02 01"))
		c.Read(short(typePosition, gps))
		c.WantJSON(want)
	}
	c.WantEvents("power-cut")

	c.Full = true
	c.Want(c.Read(heartbeat), heartbeatAck)
}

func TestOptions(t *testing.T) {
	c := online(t)
	c.Options = map[string]string{"login_zone": "true", "alarm_09": "towing", "alarm_30": "none", "heartbeat": "voltage"}
	c.Read(short(typeLogin, "0123456789012345 1234 1908"))
	c.Read(short(typeAlarm, gps+"09"+cellBlock+"42 05 04 09 02"))
	c.WantJSON(`"time":1735801445000`)
	c.Read(short(typeAlarm, gps+"09"+cellBlock+"42 05 04 30 02"))
	c.Read(short(typeHeartbeat, sosStatus))
	c.WantEvents("towing")
}

func TestNamedCommands(t *testing.T) {
	for _, e := range []struct{ kind, engine, password, want string }{
		{"engine-stop", "", "", "Relay,1#"}, {"engine-resume", "", "", "Relay,0#"},
		{"engine-stop", "dyd", "", "DYD,000000#"}, {"engine-resume", "dyd", "123456", "HFYD,123456#"},
		{"reboot", "", "", "RESET#"}, {"track", "", "", "TIMER,10#"},
	} {
		for answer, refused := range map[string]bool{"Success!": false, "Command error!": true} {
			c := online(t)
			c.Options = map[string]string{"engine": e.engine, "password": e.password}
			written, o := c.Command(device.Message{Type: e.kind, Body: []byte("10")}, 0)
			f, _, _ := split(written)
			c.Read(long(typeLongAnswer, fmt.Sprintf("%x 01 %x", f.Body[1:5], answer)))
			if string(f.Body[5:]) != e.want || (o.Err != nil) != refused || !strings.Contains(fmt.Sprint(string(o.Answer.Body), o.Err), answer) {
				t.Errorf("%s sends %q, and %q ends it as %+v", e.kind, f.Body[5:], answer, o)
			}
		}
	}

	c := online(t)
	c.Options = map[string]string{"engine": "dyd", "password": "1#RESET"}
	for _, kind := range []string{"engine-stop", "track", "raw"} {
		if written, o := c.Command(device.Message{Type: kind, Body: []byte("1#")}, 0); written != nil || o.Err == nil {
			t.Errorf("%s is sent as %x", kind, written)
		}
	}
	written, o := c.Command(device.Message{Type: "raw", Body: []byte(loginAck)}, 0)
	if !bytes.Equal(written, unhex(loginAck)) || string(o.Answer.Body) != "sent" {
		t.Errorf("raw wrote %x, and ended as %+v", written, o)
	}
}

// Layouts go by length, so each length of each type is a path of its own.
func TestNoLengthOverrunsItsLayout(t *testing.T) {
	c := online(t)
	for kind := range 256 {
		for size := range 80 {
			for _, fill := range []byte{0x00, 0x09, 0x10, 0xff} {
				body := bytes.Repeat([]byte{fill}, size)
				c.Read(encode(byte(kind), body, 1))
				c.Read(encodeLong(byte(kind), body, 1))
				c.Reports, c.Absent = nil, nil
				if c.Err != nil {
					t.Fatalf("type %#x with the body %x: %v", kind, body, c.Err)
				}
			}
		}
	}
}

func TestSimulatedSOS(t *testing.T) {
	c := online(t)
	c.Read(new(Terminal).Report(device.Position{Time: c.Now, Alarms: device.SOS}))
	c.WantEvents("sos")
}
