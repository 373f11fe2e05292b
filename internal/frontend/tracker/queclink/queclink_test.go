package queclink

import (
	"strings"
	"testing"

	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

const (
	place     = "1,60.0,90,25.0,-58.500000,-35.000000,20250102030405,0722,0007,0101,0203,00"
	noPlace   = "0,,,,,,,,,,,"
	wantPlace = `"lat":-35,"lon":-58.5,"speed":60,"course":90,"valid":true`
)

// frame returns a frame with the given fields between the tracker's name and the time of sending.
func frame(kind, fields string) []byte {
	return []byte(kind + ",060100,860000000000001,van," + fields + ",20250102110406,11F0$")
}

func online(t *testing.T) *devicetest.Conn {
	c := devicetest.Open(t, Protocol())
	c.WantText(c.Read(frame("+ACK:GTHBD", "")), "+SACK:GTHBD,060100,11F0$")
	return c
}

func TestReports(t *testing.T) {
	for _, test := range []struct{ kind, fields, want string }{
		{"+RESP:GTFRI", ",10,1," + place + ",2000.5,,,,80,210100,,,", `"ignition":true`},
		{"+RESP:GTFRI", ",10,1," + place + ",2000.5,,,,80,210100,,,", `"cell":{"country":722,"network":7,"area":257,"id":515},"odometer":2000.5,"battery_percent":80`},
		{"+BUFF:GTFRI", "0,0,1," + place + ",55", `"stored":true`},
		{"+RESP:GTFRI", "0,0,1," + place + ",55", `"battery_percent":55,"before":"van,0,0,1"`},
		{"+RESP:GTIGF", "145," + place, `"time":1735787045000,"ignition":false`},
		{"+RESP:GTBPL", "3.55," + place, `"battery_volts":3.55`},
		{"+RESP:GTHBM", ",12,1," + place, `"alarms":["harsh-turn"]`},
		{"+RESP:GTHBM", ",19,1," + place, `"alarms":["other"]`},
		{"+RESP:GTNEW", "+5550100," + place, `"report":"GTNEW"`},
	} {
		c := devicetest.Open(t, Protocol())
		c.Read(append(frame(test.kind, test.fields), "\r\n"...))
		c.WantJSON(`"queclink/860000000000001"`, wantPlace, test.want)
		c.WantFaults()
	}
}

func TestEachAlarmReportIsOneEvent(t *testing.T) {
	c := online(t)
	for _, fields := range []string{"0,0,2," + place + "," + place, "0,0,1," + noPlace, "0,0,1," + strings.Replace(place, "-35.", "-95.", 1)} {
		c.Read(frame("+RESP:GTSOS", fields))
		c.WantEvents("sos")
	}
	if len(c.Reports) != 2 || len(c.Absent) != 2 || len(c.Skipped) != 1 {
		t.Errorf("%d places, %d reports without one and %q skipped; want 2, 2 and the impossible place", len(c.Reports), len(c.Absent), c.Skipped)
	}
}

func TestSackWaitsForTheStore(t *testing.T) {
	c := online(t)
	report := frame("+RESP:GTSOS", place)
	c.WantText(c.Read(report), "")
	c.Options["sack"] = "true"
	c.WantText(c.Read(report), "+SACK:11F0$")
	c.Full = true
	c.WantText(c.Read(report), "")
}

func TestBadInput(t *testing.T) {
	c := online(t)
	good := frame("+RESP:GTFRI", place)
	c.Read([]byte("+RSP\x01" + string(good) + "+RESP:GTFRI,0601" + string(good) + "+RESP:GTFRI,060100,van,,$"))
	c.Read(frame("+RESP:GTNEW", "1,2"))
	c.WantFaults(device.Noise, device.Unfinished, device.Malformed, device.UnknownType)
	if len(c.Reports) != 2 {
		t.Errorf("%d positions, want 2", len(c.Reports))
	}
}

func TestCommands(t *testing.T) {
	for _, test := range []struct{ kind, body, password, want string }{
		{"locate", "", "gv300", "AT+GTRTO=gv300,1,,,,,,FFFF$"},
		{"reboot", "", "gv300", "AT+GTRTO=gv300,3,,,,,,0001$"},
		{"engine-stop", "", "gv300", "AT+GTOUT=gv300,1,,,0,0,0,0,0,0,0,,,,,,,0001$"},
		{"engine-resume", "", "gv300", "AT+GTOUT=gv300,0,,,0,0,0,0,0,0,0,,,,,,,0001$"},
		{"command", "GTRTO=8,,,,,", "gv300", "AT+GTRTO=gv300,8,,,,,,0001$"},
		{"raw", "4154", "", "AT"},
		{"command", "GTRTO=8$AT+GTOUT=1", "gv300", ""},
		{"command", "version", "gv300", ""},
		{"reboot", "", "a,4", ""},
	} {
		c := devicetest.Open(t, &device.Protocol{Handlers: Protocol().Handlers, Accepted: func(d *device.Device) error {
			d.State = new(session) // whose serials start at 1
			return nil
		}})
		c.Options["password"] = test.password
		sent, outcome := c.Command(device.Message{Type: test.kind, Body: []byte(test.body)}, 0)
		c.WantText(sent, test.want)
		if refused := outcome.Err != nil; refused != (test.want == "") {
			t.Errorf("%s %q ended with %v", test.kind, test.body, outcome.Err)
		}
	}
}

func TestLocateFailsWithoutAPosition(t *testing.T) {
	c := online(t)
	_, outcome := c.Command(device.Message{Type: "locate"}, 0)
	c.Read(frame("+RESP:GTRTL", "0,0,1,"+noPlace))
	if outcome.Err == nil {
		t.Errorf("locate gave %+v", outcome)
	}
}

func TestTerminal(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	terminal, _ := NewTerminal("860000000000001")
	at := device.Position{Time: c.Now, Lat: -35, Lon: -58.5, Speed: 60, Course: 90, Valid: true, Alarms: device.SOS}
	f, _, _ := split(c.Read(terminal.Hello()))
	if _, online, _ := terminal.Take(f, at); !online {
		t.Fatal("the terminal is not online")
	}
	c.Read(terminal.Report(at))
	c.WantJSON(wantPlace)
	for kind, want := range map[string]string{"locate": wantPlace, "reboot": "+ACK:GTRTO,"} {
		sent, outcome := c.Command(device.Message{Type: kind}, 0)
		f, _, _ = split(sent)
		answer, _, _ := terminal.Take(f, at)
		c.Read(answer)
		if !strings.Contains(string(outcome.Answer.Body), want) {
			t.Errorf("%s gave %q, %v", kind, outcome.Answer.Body, outcome.Err)
		}
	}
	c.WantEvents("sos")
	c.WantFaults()
}

func FuzzStream(f *testing.F) {
	f.Add(frame("+RESP:GTFRI", ",10,2,"+place+","+place+",2000.5,,,,80,210100,,,"))
	f.Add(append(frame("+BUFF:GTHBM", ",12,1,"+noPlace), frame("+ACK:GTRTO", "RTL,0001")...))
	f.Fuzz(func(t *testing.T, stream []byte) { devicetest.CheckStream(t, Protocol(), stream) })
}
