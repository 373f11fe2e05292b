package teltonika

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

const (
	imei = "350000000000001"
	// place is a record's fixed part after the priority: 58.5 W, 35 S, 25 m below the sea, course 90, 9 satellites, 60 km/h.
	place = "dd219bc0 eb236c80 ffe7 005a 09 003c"
	clock = "0000019424f86088" // 2025-01-02T03:04:05Z
	// noElements is the rest of a record in codec 8 that has none.
	noElements = "00 00 00 00 00 00"
)

var login = []byte(loginStart + imei)

// payload returns records in a codec. Each is given by its priority and by its elements, in hex.
func payload(codec byte, priority int, elements ...string) []byte {
	var content []byte
	for _, e := range elements {
		content = append(content, devicetest.Hex(fmt.Sprintf("%s %02x %s %s", clock, priority, place, e))...)
	}
	return encodePayload(codec, byte(len(elements)), content)
}

func packet(codec byte, priority int, elements ...string) []byte {
	return encodePacket(payload(codec, priority, elements...))
}

// oneByte returns the elements of a record in codec 8 that has one value of one byte.
func oneByte(cause, id, value int) string {
	return fmt.Sprintf("%02x 01 01 %02x%02x 00 00 00", cause, id, value)
}

func message(kind byte, text string) []byte { return encodePacket(encodeMessage(kind, []byte(text))) }

func loggedIn(t testing.TB) *devicetest.Conn {
	c := devicetest.Open(t, Protocol())
	c.Want(c.Read(login), "01")
	return c
}

func TestLogin(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	c.Want(c.Read(packet(codec8, 0, noElements)), "")
	c.WantFaults(device.Stranger)
	c.Refused = imei
	c.Want(c.Read(login), "00")
	if !errors.Is(c.Err, device.ErrRefused) {
		t.Errorf("closed with %v, want a refusal", c.Err)
	}
}

func TestEachCodecGivesThePositionAndItsReadings(t *testing.T) {
	for name, frame := range map[string][]byte{
		"8":            packet(codec8, 0, "00 04 02 ef01 c803 01 423138 01 100001e240 00"),
		"8, 16 bytes":  packet(codec8, 0, "00 05 02 ef01 c803 01 423138 01 100001e240 00 01 90"+strings.Repeat("ab", 16)),
		"8, no values": packet(codec8, 0, "00 04 02 ef01 c803 01 423138 01 100001e240 00 00"),
		"8E":           packet(codec8E, 0, "0000 0004 0001 00ef01 0001 00423138 0001 00100001e240 0000 0001 00c8 0001 03"),
		"16":           packet(codec16, 0, "0000 07 04 02 00ef01 00c803 01 00423138 01 00100001e240 00"),
	} {
		t.Run(name, func(t *testing.T) {
			c := loggedIn(t)
			c.Want(c.Read(frame), "00000001")
			c.WantJSON(`"lat":-35,"lon":-58.5,"speed":60,"course":90,"valid":true`, `"time":1735787045000,"ignition":true`,
				`"satellites":9,"altitude":-25`, `"odometer":123.456`, `"supply_volts":12.6`, `"200":"03"`)
			c.WantFaults()
			c.WantEvents()
			if !slices.Contains(c.Skipped, "element 200") {
				t.Errorf("skipped %q, want element 200 named", c.Skipped)
			}
		})
	}
}

func TestAlarms(t *testing.T) {
	for _, test := range []struct {
		name, model string
		records     []string
		want        []string
	}{
		{"a general alarm", "", []string{oneByte(236, 236, 1)}, []string{"other"}},
		{"each cause is an event", "", []string{oneByte(253, 253, 2), oneByte(253, 253, 2), oneByte(253, 253, 3)},
			[]string{"harsh-braking", "harsh-braking", "harsh-turn"}},
		{"another family's id", "", []string{oneByte(252, 252, 1), oneByte(175, 175, 1)}, nil},
		{"a repeated value is no new event", fmb, []string{oneByte(252, 252, 1), oneByte(0, 252, 1), oneByte(0, 252, 1)}, []string{"power-cut"}},
		{"a state whose cause never came", fmb, []string{oneByte(0, 249, 1), oneByte(0, 249, 1), oneByte(0, 249, 0), oneByte(0, 249, 1)},
			[]string{"jamming", "jamming"}},
		{"the end of an alarm", fmb, []string{oneByte(246, 246, 0)}, nil},
		{"a crash", fmb, []string{oneByte(247, 247, 1)}, []string{"accident"}},
		{"a fence", fmb, []string{oneByte(175, 175, 0), oneByte(0, 175, 0), oneByte(175, 175, 1)}, []string{"fence-exit", "fence-enter"}},
		{"an alarm's id with another size", "", []string{"ec 01 00 01 ec0102 00 00"}, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := loggedIn(t)
			c.Options[modelOption] = test.model
			c.Want(c.Read(packet(codec8, 1, test.records...)), fmt.Sprintf("%08x", len(test.records)))
			c.WantEvents(test.want...)
		})
	}
}

func TestAnSOSSurvivesWhatIsUnreadable(t *testing.T) {
	offTheMap := payload(codec8, panicPriority, noElements)
	offTheMap[2+13] = 0x7f
	for _, body := range [][]byte{offTheMap, payload(codec8, panicPriority, "00 01 09 ef01")} {
		c := loggedIn(t)
		c.Want(c.Read(encodePacket(body)), "00000001")
		c.WantEvents("sos")
		c.WantFaults(device.Malformed)
	}
}

func TestOnlyStoredRecordsAreAcknowledged(t *testing.T) {
	c := loggedIn(t)
	good := packet(codec8, 0, noElements)
	bad := slices.Clone(good)
	bad[len(bad)-1]++
	c.Want(c.Read(slices.Concat(bad, []byte{keepAlive}, []byte("noise"), packet(7, 0, ""), good)), "00000001")
	c.WantFaults(device.BadCheck, device.Noise, device.UnknownType)
	c.Full = true
	c.Want(c.Read(good), "")
}

func TestDatagrams(t *testing.T) {
	c := devicetest.OpenUDP(t, Protocol())
	wrap := func(ids string) []byte {
		return slices.Concat(devicetest.Hex("0036"+ids), login, payload(codec8, panicPriority, noElements))
	}
	c.Want(c.Read(wrap("cafe 01 22")), "0005 cafe 01 22 01")
	c.WantEvents("sos")
	c.Want(c.Read(wrap("caff 01 23")), "0005 caff 01 23 01")
	if c.ID != imei || c.Reports[0].ID != c.Reports[1].ID {
		t.Errorf("%q reported %+v, want the same message id for the same record", c.ID, c.Reports)
	}
	c.Want(c.Read(wrap("cafe 01 22")[:40]), "")
	c.WantFaults(device.BadCheck)

	_, outcome := c.Command(device.Message{Type: "status"}, 0)
	c.Read(message(kindReply, "Data Link: 1"))
	if string(outcome.Answer.Body) != "Data Link: 1" {
		t.Errorf("the command ended with %+v", outcome)
	}
}

func TestCommands(t *testing.T) {
	for _, test := range []struct{ kind, body, sent, reply, want string }{
		{"command", "getver", "getver", "Ver:03.27", "Ver:03.27"},
		{"command", "getvre", "getvre", "unknown command or invalid format", "refused"},
		{"command", "getver\r\ncpureset", "", "", "printable"},
		{"engine-stop", "", "setdigout 1", "DOUT1:1", "DOUT1:1"},
		{"engine-resume", "", "setdigout 0", "DOUT1:0", "DOUT1:0"},
		{"reboot", "", "cpureset", "", "sent"},
		{"track", "30", "setparam 10050:30;10150:30;10250:30", "New value", "New value"},
		{"track", "30;2004:elsewhere", "", "", "seconds"},
		{"raw", "00ff", "\x00\xff", "\x01\xfe", "01fe"},
		{"raw", "0g", "", "", "hex"},
		{"locate", "", "getgps", "GPS:1 Sat:7 Lat:-35.5 Long:-58.25 Alt:14 Speed:8 Dir:77 Date: 2025/1/2 Time: 3:4:5",
			`"lat":-35.5,"lon":-58.25,"speed":8,"course":77,"valid":true`},
		{"locate", "", "getgps", "GPS is off", "GPS is off"},
	} {
		c := loggedIn(t)
		c.Options[modelOption] = fmb
		written, outcome := c.Command(device.Message{Type: test.kind, Body: []byte(test.body)}, 0)
		var want []byte
		if test.sent != "" {
			want = message(kindCommand, test.sent)
		}
		if test.reply != "" {
			c.Want(c.Read(message(kindReply, test.reply)), "")
		}
		result := fmt.Sprintf("%s %v", outcome.Answer.Body, outcome.Err)
		if !bytes.Equal(written, want) || outcome.Ends != 1 || !strings.Contains(result, test.want) {
			t.Errorf("%s %q sent %q and ended with %s, want %q and %s", test.kind, test.body, written, result, test.sent, test.want)
		}
	}
}

func TestCommandsGoOneAtATime(t *testing.T) {
	const getinfo = "00000000 0000000f 0c 01 05 00000007 676574696e666f 01 00004312"
	c := loggedIn(t)
	m := device.Message{Type: "command", Body: []byte("getinfo")}
	written, first := c.Command(m, 0)
	c.Want(written, getinfo)
	written, second := c.Command(m, 3*time.Second)
	c.Want(written, "")
	_, third := c.Command(m, 0)
	c.Want(c.Read(message(kindReply, "one")), getinfo)
	c.Want(c.Wait(4*time.Second), getinfo)
	c.Read(message(kindReply, "three"))
	if string(first.Answer.Body) != "one" || !errors.Is(second.Err, device.ErrExpired) || string(third.Answer.Body) != "three" {
		t.Errorf("they ended with %+v, %+v and %+v", first, second, third)
	}
}

func TestSerialDataIsKeptAndPassedOn(t *testing.T) {
	c := loggedIn(t)
	c.Want(c.Read(message(kindReply, "hi")), "")
	c.Want(c.Read(encodePacket(encodePayload(codec13, 1, devicetest.Hex("06 00000006 67760225 6869")))), "")
	c.WantFaults(device.UnknownType, device.UnknownType)
	want := map[string]string{"serial_data": "6869"}
	if len(c.Absent) != 2 || !reflect.DeepEqual(c.Absent[0].Details, want) || !reflect.DeepEqual(c.Absent[1].Details, want) || !c.Absent[1].Time.Equal(c.Now) {
		t.Errorf("reported %+v", c.Absent)
	}
}

// Any bytes give the same reports whole and bytewise, and do no harm as a datagram or as a payload with a good CRC.
func FuzzTeltonika(f *testing.F) {
	f.Add(payload(codec8, 2, oneByte(253, 253, 1), noElements))
	f.Add(payload(codec8E, 0, "0000 0001 0000 0000 0000 0000 0001 0100 0002 4142"))
	f.Add(payload(codec16, 0, "0000 07 01 01 00ef01 00 00 00"))
	f.Add(encodeMessage(kindReply, []byte("GPS:1 Sat:7 Lat:1 Long:2 Alt:3 Speed:4 Dir:5 Date: 2025/1/2 Time: 3:4:5")))
	f.Add(slices.Concat(devicetest.Hex("0036 cafe 01 22"), login, payload(codec8, 0, noElements)))
	f.Fuzz(func(t *testing.T, data []byte) {
		stream := slices.Concat(encodePacket(data), data)
		whole, bytewise, udp := loggedIn(t), loggedIn(t), devicetest.OpenUDP(t, Protocol())
		whole.Command(device.Message{Type: "locate"}, 0)
		bytewise.Command(device.Message{Type: "locate"}, 0)
		whole.Read(stream)
		for b := range slices.Chunk(stream, 1) {
			bytewise.Read(b)
		}
		if answer := udp.Read(data); len(answer) > len(data) {
			t.Errorf("a datagram of %d bytes is answered with %d", len(data), len(answer))
		}
		if err := errors.Join(whole.Err, bytewise.Err, udp.Err); err != nil || !reflect.DeepEqual(whole.Reports, bytewise.Reports) {
			t.Fatalf("%v; reported %+v whole and %+v bytewise", err, whole.Reports, bytewise.Reports)
		}
		for _, r := range slices.Concat(whole.Reports, whole.Absent, udp.Reports) {
			if _, err := r.AppendJSON(nil); err != nil {
				t.Errorf("%+v: %v", r, err)
			}
		}
	})
}
