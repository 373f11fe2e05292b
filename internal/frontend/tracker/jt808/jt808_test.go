package jt808

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

const (
	phone     = "013900000001"
	phone2019 = "00000000013900000001"
	testCode  = "333133313331333133313331" // what the test's host gives an id that ends in 1
	block     = "00000000 0000000f 02160ec0 037f5a00 0019 0259 005a 250102030405"
	heartbeat = "7e 0002 0000 013900000001 0007 3c 7e"
)

var unhex = devicetest.Hex

// raw frames a header and a body, which it does not look at.
func raw(digits string) []byte { return appendFrame(nil, unhex(digits)) }

func message(phone string, id, serial uint16, body string) []byte {
	return (&encoder{serial}).encode(address(unhex(phone)), id, unhex(body))
}

// summary gives the id and the body of each frame.
func summary(frames []byte) (all []byte) {
	for len(frames) > 0 {
		f, n, _ := split(frames)
		all, frames = slices.Concat(all, f.Header[:2], f.Body), frames[n:]
	}
	return all
}

func online(t testing.TB, phone string) *devicetest.Conn {
	c, body := devicetest.Open(t, Protocol()), testCode
	if len(phone) == 20 {
		body = fmt.Sprintf("0c%s%x%x", testCode, "860000000000001", "1.0"+strings.Repeat("\x00", 17))
	}
	c.Want(summary(c.Read(message(phone, idAuthenticate, 1, body))), "8001 0001 0102 00")
	return c
}

func TestFramesAsTheStandardLaysThemOut(t *testing.T) {
	c := online(t, phone)
	c.Want(c.Read(unhex(heartbeat)), "7e 8001 0005 013900000001 0001 0007 0002 00 b9 7e")
	written, _ := c.Command(device.Message{Type: "text", Body: []byte("你好")}, 0)
	c.Want(written, "7e 8300 0005 013900000001 0002 04 c4e3bac3 e7 7e")
	c.Read(unhex("7e 0200 001c 013900000001 0008 " + block + " e0 7e"))
	c.WantJSON(`"terminal":"jt808/013900000001","protocol":"jt808","lat":-35,"lon":-58.67776,"speed":60.1,"course":90,"valid":true,"alarm":0`,
		`"time":1735758245000`, `"altitude":25,"ignition":true`)

	c = online(t, phone2019)
	c.Want(c.Read(unhex("7e 0002 4000 01 00000000013900000001 007d02 04 7e")), "7e 8001 4005 01 00000000013900000001 0001 007d02 0002 00 81 7e")
	_, o := c.Command(device.Message{Type: "status"}, 0)
	if got := string(o.Answer.Body); got != `{"imei":"860000000000001","software":"1.0"}` {
		t.Errorf("status = %s", got)
	}
}

func TestNothingPassesBeforeAuthentication(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	c.Refused = "013900000011"
	for _, step := range []struct {
		frame []byte
		want  string
	}{
		{message(phone, idPosition, 1, block), "8001 0001 0200 01"},
		{message(phone, idAuthenticate, 2, "3131"), "8001 0002 0102 01"},
		{message(phone2019, idAuthenticate, 2, "ff31"), "8001 0002 0102 02"},
		{message(c.Refused, idRegister, 3, ""), "8100 0003 04"},
		{message(c.Refused, idAuthenticate, 4, testCode), "8001 0004 0102 01"},
		{message(phone, idRegister, 5, ""), "8100 0005 00" + testCode},
		{message(phone, idHeartbeat, 6, ""), "8001 0006 0002 01"},
		{message(phone, idAuthenticate, 7, testCode), "8001 0007 0102 00"},
		{message("013900000002", idPosition, 8, block), "8001 0008 0200 01"},
		{message(phone, idDeregister, 9, ""), "8001 0009 0003 00"},
	} {
		c.Want(summary(c.Read(step.frame)), step.want)
	}
	if len(c.Reports) > 0 || c.ID != phone || c.Err != nil {
		t.Errorf("reports %v, id %q, error %v", c.Reports, c.ID, c.Err)
	}
}

func TestRegistrationOfEachEdition(t *testing.T) {
	for _, e := range []struct {
		phone            string
		maker, model, id int
	}{{phone, 5, 8, 7}, {phone, 5, 20, 7}, {phone2019, 11, 30, 30}} {
		c := online(t, e.phone)
		pad := func(s string, n int) string { return s + strings.Repeat("\x00", n-len(s)) }
		c.Read(message(e.phone, idRegister, 2, fmt.Sprintf("002c 012f %x%x%x 01 bea94131", pad("ACME", e.maker), pad(" M1", e.model), pad("T1", e.id))))
		_, o := c.Command(device.Message{Type: "status"}, 0)
		if want := `"province":44,"city":303,"maker":"ACME","model":"M1","device":"T1","plate_colour":1,"plate":"京A1"`; !strings.Contains(string(o.Answer.Body), want) {
			t.Errorf("%v: status = %s", e, o.Answer.Body)
		}
	}
}

func TestFramingQuirks(t *testing.T) {
	const answered = "8001 0007 0002 00"
	for quirk, q := range map[string]struct {
		input []byte
		want  string
	}{
		"noise":                   {unhex("0102 7e 0304" + heartbeat + "ffff"), answered},
		"marks in a row":          {unhex("7e7e7e" + heartbeat + "7e" + heartbeat), answered + answered},
		"bad check":               {unhex("7e 0002 0000 013900000001 0008 3c 7e" + heartbeat), answered},
		"frame cut short":         {unhex("7e 0002 0000 0139" + heartbeat), answered},
		"endless frame":           {unhex("7e" + strings.Repeat("55", 5000) + heartbeat), answered},
		"escaped check":           {unhex("7e 0002 0000 013900000001 0045 7d02 7e"), "8001 0045 0002 00"},
		"bare 7d as check":        {unhex("7e 0002 0000 013900000001 0046 7d 7e"), "8001 0046 0002 00"},
		"version bit, old header": {raw("0002 4000 013900000001 0007"), answered},
		"heartbeat with a body":   {message(phone, idHeartbeat, 7, "010203"), answered},
		"unknown type":            {message(phone, 0x0f01, 7, "00"), "8001 0007 0f01 03"},
		"encrypted":               {raw("0200 0401 013900000001 0007 00"), "8001 0007 0200 03"},
		"short position":          {message(phone, idPosition, 7, "00"), "8001 0007 0200 02"},
		"answer to nothing":       {message(phone, idAnswer, 7, "0001 8300 00"), ""},
	} {
		t.Run(quirk, func(t *testing.T) {
			for _, size := range []int{1, len(q.input)} {
				c := online(t, phone)
				var written []byte
				for fragment := range slices.Chunk(q.input, size) {
					written = append(written, c.Read(fragment)...)
				}
				c.Want(summary(written), q.want)
			}
		})
	}
	if c := online(t, "4e7e00ab12f1"); c.ID != "4e7e00ab12f1" {
		t.Errorf("a phone number with hex digits logs in as %q", c.ID)
	}
}

func TestPositionQuirks(t *testing.T) {
	for body, want := range map[string]string{
		"00000000 0000000e fde9f140 fc80a600 fff6 0000 0000 250102030405": `"lat":-35,"lon":-58.67776`,
		"00000000 00000002 fde9f140 037f5a00 fff6 0000 0000 250102030405": `"lat":35,"lon":58.67776`,
		"00000000 0000000c 00000000 00000000 fff6 0000 0000 250102030405": `"lat":0,"lon":0,"speed":0,"course":0,"valid":false`,
		"00000000 00000002 00000000 00000000 fff6 0000 0000 000000000000": `"received":1735787045000,"ignition":false,"details":{"altitude":-10`,
		"00000000 00000002 00000000 00000000 0000 0000 0000 251301000000": `"received":1735787045000,"ignition":false,"details"`,
		"00000000 00000002 00000000 00000000 0000 0000 0000 25010a000000": `"received":1735787045000,"ignition":false,"details"`,
		"80000006 00000002 00000000 00000000 0000 0000 0000 250102030405": `"alarms":["overspeed","fatigue","door"]`,
		block + "0104 00000064 0202 0037 3001 1f 3101 0c":                 `"odometer":10,"fuel":5.5,"signal":31,"satellites":12}`,
		block + "0103 000064 e202 0000 3101 0c 30ff 00":                   `"satellites":12,"unknown":{"0x01":"000064","0xE2":"0000","end":"30ff00"}}`,
		block + "0602 0005":                            `"temperature":5}`,
		block + "0602 8012":                            `"temperature":-18}`,
		block + "0602 ffee":                            `"temperature":-18}`,
		block + "1206 02 00000009 01 2b04 00020001 31": `"area":{"kind":2,"id":9,"leaving":true},"analogue":[1,2],"unknown":{"end":"31"}}`,
	} {
		c := online(t, phone)
		c.Want(summary(c.Read(message(phone, idPosition, 2, body))), "8001 0002 0200 00")
		c.WantJSON(want)
	}
}

func TestFragmentedBatch(t *testing.T) {
	body := unhex("0003 01" + strings.Repeat("001c"+block, 3))
	fragment := func(number, serial int) []byte {
		part := body[(number-1)*31:][:31]
		return raw(fmt.Sprintf("0704 %04x %s %04x 0003 %04x %x", fragmented|len(part), phone, serial, number, part))
	}
	c := online(t, phone)
	c.Want(summary(c.Read(fragment(1, 0xffff))), "8001 ffff 0704 00")
	c.Want(summary(c.Read(fragment(3, 1))), "8001 0001 0704 00  8003 ffff 01 0002")
	c.Full = true
	c.Want(c.Read(fragment(2, 9)), "")
	c.Full = false
	c.Want(summary(c.Read(fragment(2, 0))), "8001 0000 0704 00")
	c.Read(fragment(2, 0))
	c.WantJSON(`"lat":-35`, `"stored":true`)
	if r := c.Reports; len(r) != 6 || r[0].ID != r[3].ID || r[0].ID == r[1].ID {
		t.Errorf("want three positions, and then the same ids again: %+v", r)
	}

	c.Read(fragment(1, 20))
	c.Want(summary(c.Wait(10*time.Second)), "8003 0014 02 0002 0003")
	c.Wait(time.Minute)
	c.WantFaults(device.Unfinished)
	for serial := range maxAssemblies + 1 {
		c.Read(fragment(1, 100+10*serial))
	}
	c.Want(summary(c.Read(raw("0704 2000"+phone+"0001 ffff 0001"))), "8001 0001 0704 02")
	c.WantFaults(device.Unfinished, device.Malformed)
}

func TestCommandsOnTheWire(t *testing.T) {
	for _, e := range []struct{ phone, kind, body, want string }{
		{phone, "locate", "", "8201"},
		{phone, "command", "TIMER,10#", "8300 01 54494d45522c313023"},
		{phone, "reboot", "", "8105 04"},
		{phone, "engine-stop", "", "8105 f0"},
		{phone, "engine-resume", "", "8105 f1"},
		{phone, "raw", "8500 01", "8500 01"},
		{phone2019, "text", "hi", "8300 07 01 6869"},
		{phone, "parameters", `{"Interval": 10, "apn": "x", "0xF001": {"hex": "01ff"}}`, "8103 03 00000010 01 78 00000029 04 0000000a 0000f001 02 01ff"},
		{phone, "parameters", `{"server": "a:258"}`, "8103 02 00000013 01 61 00000018 04 00000102"},
		{phone2019, "parameters", `{"server": "a:2"}`, "8103 01 00000013 03 613a32"},
		{phone, "text", strings.Repeat("a", maxText), "8300 04" + strings.Repeat("61", 1022) + "8300 6161"},
	} {
		c := online(t, e.phone)
		written, _ := c.Command(device.Message{Type: e.kind, Body: []byte(e.body)}, 0)
		c.Want(summary(written), e.want)
		if again := c.Wait(10 * time.Second); !bytes.Equal(again, written) {
			t.Errorf("%s is repeated as %x, want %x", e.kind, again, written)
		}
	}
	c := online(t, phone)
	written, _ := c.Command(device.Message{Type: "text", Body: []byte("a"), Properties: map[string]any{"speak": true, "urgent": "true", "display": false}}, 0)
	c.Want(summary(written), "8300 09 61")
}

func TestBadCommandsSayWhy(t *testing.T) {
	for command, remedy := range map[string]string{
		"raw 81": "give a message id", "raw zz": "in hex",
		"text ": "give 1 to 1024", "text 🚚": "GBK lacks", "track soon": "give the seconds", "track 99999999999": "whole number",
		"parameters interval=1": "JSON object", `parameters {"pace": 1}`: "one of answer-timeout", `parameters {"interval": -1}`: "whole number",
		`parameters {"apn": true}`: "give a number", `parameters {"apn": "` + strings.Repeat("a", 256) + `"}`: "limit 255",
	} {
		kind, body, _ := strings.Cut(command, " ")
		written, o := online(t, phone).Command(device.Message{Type: kind, Body: []byte(body)}, 0)
		if written != nil || o.Err == nil || !strings.Contains(o.Err.Error(), remedy) {
			t.Errorf("%s: wrote %x, error %v, want %q", command, written, o.Err, remedy)
		}
	}
}

func TestTrackIsAChain(t *testing.T) {
	c, track := online(t, phone), device.Message{Type: "track", Body: []byte("5\n")}
	written, o := c.Command(track, 0)
	c.Want(summary(written), "8103 02 00000020 04 00000000 00000029 04 00000005")
	c.Want(summary(c.Read(message(phone, idAnswer, 2, "0001 8103 00"))), "8201")
	c.Want(c.Read(message(phone, idAnswer, 3, "0002 8201 00")), "")
	c.Want(c.Read(message(phone, idLocated, 4, "0002"+block)), "")
	if o.Ends != 1 || o.Answer.Properties["speed"] != 60.1 || len(c.Reports) != 1 {
		t.Errorf("outcome %+v, reports %v", o, c.Reports)
	}

	_, o = c.Command(track, 0)
	c.Want(c.Read(message(phone, idAnswer, 5, "0003 8103 03")), "")
	if o.Err == nil || !strings.Contains(o.Err.Error(), "unsupported") {
		t.Errorf("after a refusal: %+v", o)
	}
}

// FuzzStream gives the protocol any bytes, and then any message, which must not cost the heartbeat its answer.
func FuzzStream(f *testing.F) {
	for id := range typeNames {
		f.Add(unhex("7e7d"), id, uint16(0), unhex(block+"0104"))
		f.Add([]byte{}, id, uint16(0), unhex(block+"eb08 00060089fffffffe fe07 7c010400000001"))
		f.Add([]byte{}, id, uint16(0), unhex(vehicleAlarm))
		f.Add(unhex(heartbeat), id, uint16(fragmented), unhex("0001 0001 0001 01 001c"+block))
	}
	f.Fuzz(func(t *testing.T, noise []byte, id, flags uint16, body []byte) {
		c := online(t, phone)
		length := len(body) - int(flags&fragmented)>>11
		c.Read(noise)
		c.Read(raw(fmt.Sprintf("%04x %04x %s 0001 %x", id, flags&^maxBody|uint16(length)&maxBody, phone, body)))
		c.Read(raw(fmt.Sprintf("%04x %04x %s 01 %x", id, flags&^maxBody|uint16(len(body))&maxBody, phone, body))) // as Jointech sends it
		answers := summary(c.Read(unhex(heartbeat)))
		c.Wait(2 * time.Minute)
		if c.Err != nil || c.ID == phone && !bytes.HasSuffix(answers, unhex("8001 0007 0002 00")) {
			t.Errorf("the heartbeat got %x, %v", answers, c.Err)
		}
	})
}

func FuzzCommands(f *testing.F) {
	f.Add([]byte(`{"server": "a:1", "0x1": "2", "0xf000": {"hex": "00"}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, kind := range []string{"text", "command", "parameters", "track"} {
			c := online(t, phone)
			written, o := c.Command(device.Message{Type: kind, Body: body}, 0)
			c.Wait(time.Hour)
			if c.Err != nil || o.Ends != 1 || (written != nil) != errors.Is(o.Err, device.ErrNoAnswer) {
				t.Errorf("%s wrote %x, and ended as %+v, %v", kind, written, o, c.Err)
			}
		}
	})
}
