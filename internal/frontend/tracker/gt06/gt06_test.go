package gt06

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

const (
	login        = "7878 0d 01 0123456789012345 0001 8cdd 0d0a"
	loginAck     = "7878 05 01 0001 d9dc 0d0a"
	heartbeatAck = "7878 05 13 0001 e9f1 0d0a"
	gps          = "190102030405 c8 03c14dc0 06323d80 3c 185a"
)

var (
	unhex     = devicetest.Hex
	heartbeat = short(typeHeartbeat, "46 06 64 00 02")
)

func short(kind byte, body string) []byte { return encode(kind, unhex(body), 1) }

func long(kind byte, body string) []byte {
	b := unhex(fmt.Sprintf("7979 %04x %02x %s 0001", len(unhex(body))+overhead, kind, body))
	return append(be.AppendUint16(b, crc(b[2:])), trailer...)
}

func online(t testing.TB) *devicetest.Conn {
	c := devicetest.Open(t, Protocol())
	c.Want(c.Read(unhex(login)), loginAck)
	return c
}

func TestKnownFrames(t *testing.T) {
	c := online(t)
	c.Want(c.Read(unhex("7878 1f 12 "+gps+" 0000000000000000 0002 b88f 0d0a")), "")
	c.WantJSON(`"terminal":"gt06/123456789012345"`, `"lat":-35,"lon":-57.753244`, `"speed":60,"course":90,"valid":true`, `"time":1735787045000`)
	c.Want(c.Read(encode(typeTime, nil, 3)), "7878 0b 8a 190102030405 0003 5a21 0d0a")
	c.Want(c.Read(short(typeLogin, "0123456789012345 1234 1908")), loginAck)
	c.Want(c.Read(heartbeat), heartbeatAck)
	_, o := c.Command(device.Message{Type: "status"}, 0)
	const want = `{"model":4660,"zone":"-04:00","armed":false,"ignition":true,"charging":true,"tracking":true,"relay_cut":false,"battery":6,"signal":100}`
	if string(o.Answer.Body) != want || len(c.Reports) != 1 {
		t.Errorf("status = %s, with %d reports", o.Answer.Body, len(c.Reports))
	}
}

func TestNothingPassesBeforeLogin(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	c.Refused = "123456789012345"
	c.Want(c.Read(slices.Concat(heartbeat, short(typePosition, gps), short(typeLogin, "01"), unhex(login))), "")
	c.WantFaults(device.Stranger, device.Stranger, device.Malformed)
	if !errors.Is(c.Err, device.ErrRefused) {
		t.Errorf("a refused login gives %v", c.Err)
	}
}

func TestLookingBehindAnUnfinishedFrameIsBounded(t *testing.T) {
	unfinished, damaged := unhex("7979 0f00"), slices.Clone(heartbeat)
	damaged[5]++
	c := online(t)
	c.Want(c.Read(slices.Concat(unfinished, bytes.Repeat(damaged, 200), heartbeat)), heartbeatAck)

	nested := unhex("00 0001 ffff 0d0a") // false frames that share one trailer
	for range 200 {
		nested = append(be.AppendUint16(unhex("7979"), uint16(len(nested)-len(trailer))), nested...)
	}
	c.Want(c.Read(slices.Concat(unfinished, nested, heartbeat)), "")
	c.Want(c.Wait(time.Minute), heartbeatAck)
}

func TestNothingCostsTheNextFrameItsAnswer(t *testing.T) {
	damaged := slices.Clone(heartbeat)
	damaged[5]++
	for quirk, before := range map[string][]byte{
		"noise": unhex("00 78 79 0d0a 78"), "false start": unhex("7878ff"), "false long start": unhex("7979 0f00"), "absurd length": unhex("7979 ffff"),
		"bad check": damaged, "frame cut short": heartbeat[:9], "other protocol": unhex("7878 01 08 0d0a"),
		"unknown type": long(0x94, "0d0a 7878 05"), "empty position": short(typePosition, ""), "marks inside": short(typePosition, "19010d0a7878"+gps[12:]),
	} {
		t.Run(quirk, func(t *testing.T) {
			for _, size := range []int{1, 1000} {
				c := online(t)
				var written []byte
				for piece := range slices.Chunk(slices.Concat(before, heartbeat), size) {
					written = append(written, c.Read(piece)...)
				}
				c.Want(written, heartbeatAck)
			}
		})
	}
}

func TestPositionQuirks(t *testing.T) {
	const cell = "01cc 00 1234 00abcd"
	for _, e := range []struct {
		frame []byte
		want  string
	}{
		{short(typePosition, gps), `"details":{"satellites":8}`},
		{long(typePosition, gps[:len(gps)-4]+"c45a"), `"lat":35,"lon":57.75324444444445,"speed":60,"course":90,"valid":false`},
		{short(typePosition, "190d01000000"+gps[12:]), `"received":1735787045000,"details"`},
		{short(typeNewPosition, gps+cell+"01 02 01 00000009"), `"ignition":true,"cell":{"country":460,"network":0,"area":4660,"id":43981},"reason":2,"stored":true,"mileage":9`},
		{short(typeNewPosition, gps+"81cc 0102 1234 00abcd 00 03 00"), `"cell":{"country":460,"network":258,"area":4660,"id":43981},"reason":3}`},
		{short(typeAlarm, gps+"09"+cell+"00 04 03 01 02"), `"alarms":["sos"]`},
		{short(typeAlarm, gps+"00"+cell+"10 04 03 00 02"), `"alarms":["power-cut"]`},
		{short(typeAlarm, gps+"00 00 04 03 06 02"), `"alarms":["overspeed"]`},
		{short(typeNewAlarm, gps+"08"+cell+"00 04 03 fe 02"), `"valid":true,"alarm":254`},
		{short(typeAlarm, gps+"09"+cell+"00 04"), `"valid":true,"alarm":0`},
	} {
		c := online(t)
		f, _, _ := split(e.frame)
		if written := c.Read(e.frame); (f.Type == "alarm") != bytes.Equal(written, ack(f)) {
			t.Errorf("%x is answered with %x", e.frame, written)
		}
		c.WantJSON(e.want)
	}

	c := online(t)
	c.Want(c.Read(short(typeAlarm, "0123456789012345"+"19ff02030405"+gps[12:])), fmt.Sprintf("%x", short(typeAlarm, "")))
	c.Full = true
	c.Want(c.Read(short(typeAlarm, gps)), "")
	c.WantFaults(device.Malformed)
	if len(c.Reports) > 0 {
		t.Errorf("reported %v", c.Reports)
	}
}

func TestAnswersAreMatchedByCommandID(t *testing.T) {
	c := online(t)
	for layout, kind := range map[string]byte{
		"06 %x 4f4b 0002": typeAnswer, "08 %x 4f4b 0002": typeAnswer, "06 %x 4f4b": typeAnswer, "00 %x 4f4b 000000 0001": typeAnswer,
		"%x 01 4f4b": typeLongAnswer, "%x 02 004f004b": typeLongAnswer,
	} {
		written, o := c.Command(device.Message{Type: "locate"}, 0)
		f, _, _ := split(written)
		commandID := f.Body[1:5]
		c.Want(slices.Concat(f.Header, f.Body), fmt.Sprintf("80 0a %x 574845524523", commandID))
		c.Read(long(kind, fmt.Sprintf(layout, []byte("none"))))
		c.WantFaults(device.Unasked)
		c.Read(long(kind, fmt.Sprintf(layout, commandID)))
		if string(o.Answer.Body) != "OK" {
			t.Errorf("%s gives %q, %v", layout, o.Answer.Body, o.Err)
		}
	}
	for _, text := range [][]byte{nil, []byte("é"), bytes.Repeat([]byte("a"), maxCommand+1)} {
		if written, o := c.Command(device.Message{Type: "command", Body: text}, 0); written != nil || o.Err == nil {
			t.Errorf("%q is sent as %x", text, written)
		}
	}
}

// collision and the heartbeat behind it make one frame, whose CRC holds by a chance of 1 in 65,536.
var collision = unhex("7878 10 4f 72e2")

func TestAFrameInsideAValidFrameIsItsBody(t *testing.T) {
	c := online(t)
	c.Want(c.Read(slices.Concat(collision, heartbeat)), "")
	c.WantFaults(device.UnknownType)
	c.Want(c.Read(heartbeat), heartbeatAck)
}

// swallows says whether a valid frame starts in noise and ends in the heartbeat.
func swallows(noise []byte) bool {
	data := slices.Concat(noise, heartbeat)
	for i := range noise {
		if _, n := frameBounds(data[i:]); i+n > len(noise) && hasValidCRC(data[i:][:n]) {
			return true
		}
	}
	return false
}

// FuzzStream gives the protocol any message and any bytes, which must not cost the heartbeat its answer.
func FuzzStream(f *testing.F) {
	for kind := range typeNames {
		f.Add(unhex("7878ff"), kind, unhex(gps+"09 81cc 0000 1234 00abcd 00"))
	}
	f.Add(unhex("7878 7819 094b7e59 7878 7878 10 783578"), byte(0), []byte{}) // two false frames that end with the heartbeat
	f.Add(collision, byte(0), []byte{})
	f.Fuzz(func(t *testing.T, noise []byte, kind byte, body []byte) {
		c := online(t)
		c.Read(long(kind, fmt.Sprintf("%x", body)))
		c.Read(noise)
		if swallows(noise) {
			c.Read(heartbeat) // the next one is owed its answer
		}
		written := c.Read(heartbeat)
		if len(noise) > 64 { // enough for false frames to hold it up, as in TestLookingBehindAnUnfinishedFrameIsBounded
			written = append(written, c.Wait(time.Minute)...)
		}
		if c.Err != nil || !bytes.HasSuffix(written, unhex(heartbeatAck)) {
			t.Errorf("the heartbeat got %x, %v", written, c.Err)
		}
	})
}
