package jt808

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

const vehicleAlarm = "f0 250102030405 00 01 03  01 0200  0000000f 02160ec0 037f5a00"

// alarmed returns a position block with the given alarm bits.
func alarmed(bits uint32) string { return fmt.Sprintf("%08x%s", bits, block[8:]) }

func TestAlarmsAreConfirmedOnceStored(t *testing.T) {
	c := online(t, phone)
	sos := message(phone, idPosition, 2, alarmed(1|1<<8))
	c.Full = true
	c.Want(c.Read(sos), "")
	c.Full = false
	c.Want(summary(c.Read(sos)), "8001 0002 0200 00  8203 0002 00000001")
	c.WantJSON(`"alarms":["sos","power-cut"]`)
	c.Read(message(phone, idAnswer, 3, "0004 8203 00"))
	c.Read(sos)
	c.WantEvents("sos", "power-cut")

	c.Want(summary(c.Read(message(phone, idPosition, 4, alarmed(1<<8)))), "8001 0004 0200 00")
	c.Want(summary(c.Read(message(phone, idBatch, 5, "0001 00 001c"+alarmed(1|1<<8)))), "8001 0005 0704 00  8203 0005 00000001")
	c.Want(summary(c.Read(message(phone, idBatch, 6, "0001 01 001c"+alarmed(1|1<<8)))), "8001 0006 0704 00")
	c.WantEvents("sos")
	c.WantFaults()
}

func TestAlarmOutlivesItsPlace(t *testing.T) {
	const impossible = "00000002 00000002 7fffffff 7fffffff 0000 0000 0000 250102030405"
	for id, body := range map[uint16]string{idPosition: impossible, idLocated: "0000" + impossible, idBatch: "0001 00 001c" + impossible} {
		c := online(t, phone)
		c.Read(message(phone, id, 2, body))
		c.WantEvents("overspeed")
		c.WantFaults(device.Malformed)
		if len(c.Reports) > 0 {
			t.Errorf("%#x reported %+v", id, c.Reports)
		}
	}
}

func TestAlarmsAndReadings(t *testing.T) {
	for _, e := range []struct{ phone, model, body, events, json string }{
		{phone, "", alarmed(1 << 7), "low-battery", `"alarms":["power-low"]`},
		{phone, "", alarmed(1<<15 | 1<<17 | 1<<18), "other vibration tamper", ""},
		{phone, "standard", alarmed(1 << 17), "other", ""},
		{phone2019, "", alarmed(1 << 16), "other", ""},
		{phone, "padlock", alarmed(1), "removed", ""},
		{phone, "", alarmed(1<<20) + "1206 02 00000009 01", "fence-exit", ""},
		{phone, "", block + "5708 0600 000000000000 d004 00000008", "vibration harsh-braking harsh-turn", ""},
		{phone, "", block + "e708 0004 000000000000", "sos", ""},
		{phone, "", block + "e802 0c01", "", `"0xE8":"0c01"`},
		{phone, "jc", block + "e802 0c01", "sos", ""},
		{phone, "", block + "eb15 0006 0089 ffffeffe 0006 00c5 ffffffbf 0003 00c6 03", "other low-battery vibration removed", ""},
		{phone, "", alarmed(1<<8) + "eb08 0006 0089 fffffffe", "power-cut", ""},
		{phone, "", block + "eb09 0006 0089 00000000 ff", "", `"0xEB":"0006008900000000ff"`},
		{phone, "", block + "eb0b 0003 00a8 5c 0004 002d 0fa0", "", `"battery_percent":92,"battery_volts":4`},
		{phone, "", block + "fe07 7c 0104 00000008", "accident", ""},
		{phone, "", block + "e402 0059 8202 0082 6902 01a1", "", `"battery_percent":89,"battery_volts":4.17,"supply_volts":13,"charging":true`},
	} {
		t.Run(e.body, func(t *testing.T) {
			c := online(t, e.phone)
			c.Options["model"] = e.model
			c.Read(message(e.phone, idPosition, 2, e.body))
			c.WantEvents(strings.Fields(e.events)...)
			c.WantJSON(e.json)
		})
	}
}

func TestMakersMessages(t *testing.T) {
	c := online(t, phone)
	c.Want(summary(c.Read(message(phone, idTimeRequest, 2, ""))), "8004 250102030405")
	c.Want(summary(c.Read(message(phone, idMakerTimeRequest, 2, ""))), "8109 07e9 01 02 03 04 05 00")

	c.Want(summary(c.Read(message(phone, idMakerBatch, 3, "1c"+block+"1c"+block))), "8001 0003 0210 00")
	c.Want(summary(c.Read(message(phone, idMakerBatch, 4, "32 250102030405"))), "8001 0004 0210 00")
	c.Want(summary(c.Read(message(phone, idPassedThrough, 5, "41 6f6b"))), "8001 0005 0900 00")
	if len(c.Reports) != 2 || len(c.Absent) != 2 {
		t.Errorf("want two positions and two readings, got %+v and %+v", c.Reports, c.Absent)
	}
	c.Read(message(phone, idPassedThrough, 6, "ff 250102030405 fde9f140 037f5a00 0019 0259 005a"))
	c.WantJSON(`"lat":-35,"lon":58.67776,"speed":60.1,"course":90`)
	c.Read(message(phone, idPassedThrough, 7, vehicleAlarm))
	c.WantJSON(`"lat":-35,"lon":-58.67776`)
	c.WantEvents("power-cut")
	c.Want(summary(c.Read(message(phone, idPassedThrough, 8, "42 00"))), "8001 0008 0900 00")
	c.WantFaults(device.UnknownType)
}

func TestJointech(t *testing.T) {
	const body = "020125030405 35300000 058150000 5 10 2d 1e 08 00000064 aa 00000001 0002 03 0000 0024 0202 0019"
	c := online(t, phone)
	c.Want(c.Read(raw("5501 8c27"+phone+"09"+body)), fmt.Sprintf("%x", raw("4401 0003"+phone+"09 5501 00")))
	c.WantJSON(`"lat":-35.5,"lon":58.25,"speed":18.52,"course":90,"valid":true`, `"time":1735787045000`, `"altitude":25`, `"odometer":100`, `"charging":true`)
	c.Want(c.Read(raw("5502 0027"+phone+"0a"+body)), "")
	c.WantJSON(`"valid":false`)
	c.WantEvents("vibration", "fence-enter")
}

func TestTextReachesTheCallerInEitherOrder(t *testing.T) {
	general := message(phone, idAnswer, 2, "0001 8300 00")
	text := message(phone, idTextAnswer, 3, "0001 004e 006f")
	for _, kind := range []string{"text", "command"} {
		for _, e := range []struct {
			frames [][]byte
			want   string
		}{{[][]byte{text, general}, "No"}, {[][]byte{general, general, text}, "No"}, {[][]byte{general}, "ok"}} {
			c := online(t, phone)
			_, o := c.Command(device.Message{Type: kind, Body: []byte("TIMER,10#")}, 0)
			c.Want(c.Read(bytes.Join(e.frames, nil)), "")
			c.Want(c.Wait(time.Minute), "")
			c.WantFaults()
			if o.Ends != 1 || string(o.Answer.Body) != e.want {
				t.Errorf("%s ended as %+v, want %q", kind, o, e.want)
			}
		}
	}
}

func TestRawCommandsGetTheirAnswers(t *testing.T) {
	c := online(t, phone)
	_, o := c.Command(device.Message{Type: "raw", Body: []byte("8107")}, 0)
	c.Want(c.Read(message(phone, 0x0107, 2, "abcd")), "")
	c.Want(o.Answer.Body, fmt.Sprintf("%x", "abcd"))

	_, o = c.Command(device.Message{Type: "raw", Body: []byte("8500 01")}, 0)
	c.Want(c.Read(message(phone, idControlled, 3, "0002"+block)), "")
	if o.Answer.Properties["lat"] != -35.0 {
		t.Errorf("vehicle control ended as %+v", o)
	}

	written, _ := c.Command(device.Message{Type: "raw", Body: []byte(heartbeat)}, 0)
	c.Want(written, heartbeat)
}

func TestEngineVariants(t *testing.T) {
	for variant, want := range map[string]string{"64": "8105 64 8105 65", "text": "8105 23303b31 8105 23303b30"} {
		c := online(t, phone)
		c.Options["engine"] = variant
		stop, _ := c.Command(device.Message{Type: "engine-stop"}, 0)
		resume, _ := c.Command(device.Message{Type: "engine-resume"}, 0)
		c.Want(summary(append(stop, resume...)), want)
	}
}

func TestAnotherServersCode(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	c.Refused = "013900000002"
	c.Want(summary(c.Read(message(phone, idAuthenticate, 1, "3131"))), "8001 0001 0102 01")
	c.Options["auth"] = "any"
	c.Want(summary(c.Read(message(c.Refused, idAuthenticate, 1, "3131"))), "8001 0001 0102 01")
	c.Want(summary(c.Read(message(phone, idAuthenticate, 1, "3131"))), "8001 0001 0102 00")
	if len(c.Refusals) != 1 || !strings.Contains(c.Refusals[0], "auth=any") {
		t.Errorf("the refusals are %q", c.Refusals)
	}
}

func TestOneNameForBothEditions(t *testing.T) {
	for long, want := range map[string]string{phone2019: phone, "00000001013900000001": "00000001013900000001"} {
		c := devicetest.Open(t, Protocol())
		c.Options["short_id"] = "true"
		written := c.Read(message(long, idAuthenticate, 1, "0c"+testCode))
		if c.ID != want || !bytes.Contains(written, unhex(long)) {
			t.Errorf("%s logs in as %q, and is answered with %x", long, c.ID, written)
		}
	}
}

func TestPlainPositionAllocatesOnlyItsDetails(t *testing.T) {
	body := unhex(block)
	var allocations float64
	p := Protocol()
	p.Accepted = func(d *device.Device) error {
		allocations = testing.AllocsPerRun(10, func() { parsePosition(d, body, false) })
		return nil
	}
	devicetest.Open(t, p)
	if allocations != 1 {
		t.Errorf("%v allocations, want 1", allocations)
	}
}

func TestSimulatedSOS(t *testing.T) {
	c := online(t, phone)
	terminal, _ := NewTerminal(phone)
	c.Read(terminal.Report(device.Position{Time: c.Now, Alarms: device.SOS}))
	c.WantEvents("sos")
}
