package h02

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

const (
	start = "*HQ,1000000001,"
	place = "030405,A,3500.0000,S,05830.0000,W,010.00,090,020125,"
	// binaryPlace is the same place in a binary frame, with the battery at 80%.
	binaryPlace = "030405 020125 35000000 50 0583000002 010090"
	wantPlace   = `"lat":-35,"lon":-58.5,"speed":18.52,"course":90,"valid":true`
	wantTime    = `"time":1735787045000`
)

var binaryFrame = devicetest.Hex("24 1000000001" + binaryPlace + "fffffbff ff0001")

func v1(status string) []byte { return []byte(start + "V1," + place + status + "#") }

func TestSentences(t *testing.T) {
	for rest, want := range map[string][]string{
		"V1," + place + "FFFFFBFF":                                       {wantPlace, wantTime, `"ignition":false`},
		"V6," + place + "FFFFFDFF,722,7":                                 {wantPlace, `"ignition":true`, `"armed":true`, `"fields":"722,7"`},
		"V19," + place + ",55501234,8954,FFFFFFFF":                       {wantPlace, `"status":"FFFFFFFF"`},
		"V4,S17,010203," + place + "FFFFFFFF":                            {wantPlace, wantTime},
		"V2,030405,0,-35-0.0,S,-58-30.0,W,  10.0,89.6,020125,FFFFFFFF":   {wantPlace, wantTime},
		"V1,030405,A,35000000,S,058300000,W,10,90,4,020125,FFF7FFFD,1,2": {wantPlace, wantTime, `"battery":4`, `"alarms":["sos"]`},
		"VP1,B,930.0000,N,130.0000,E,0,0,020125":                         {`"lat":9.5,"lon":1.5`, `"valid":false`, `"received":1735787045000,"details"`},
		"V1,030405,A,3500.0,S,5830.0,W,10,90,310225,FFFFFFFF":            {wantPlace, `"received":1735787045000,"ignition"`},
	} {
		t.Run(rest, func(t *testing.T) {
			c := devicetest.Open(t, Protocol())
			c.Read([]byte(start + rest + "#\r\n"))
			c.WantJSON(want...)
			c.WantFaults()
		})
	}
}

func TestBinaryFrameWithEitherID(t *testing.T) {
	for field, id := range map[string]string{"1000000001": "1000000001", "2400000001": "2400000001", "860024000000001f": "860024000000001"} {
		c := devicetest.Open(t, Protocol())
		c.Read(devicetest.Hex("24" + field + binaryPlace + "fffffbfd 00000000"))
		c.WantJSON(`"h02/`+id+`"`, wantPlace, wantTime, `"battery_percent":80`, `"alarms":["sos"]`)
		c.WantFaults()
	}
}

func TestTailOfBinaryFrameIsNoFrameAndNoFault(t *testing.T) {
	// With the next frame, each $ here starts something that has decimal digits in all the right places.
	for _, tail := range []string{"", "24", "240000", "2a23 24 0000 2a 00000000 24 0000 00"} {
		frame := slices.Concat(binaryFrame, devicetest.Hex(tail))
		stream := slices.Concat(frame, frame, v1("FFFFFBFF"), frame, frame)
		for _, size := range []int{1, 7, len(stream)} {
			c := devicetest.Open(t, Protocol())
			for piece := range slices.Chunk(stream, size) {
				c.Read(piece)
			}
			if len(c.Reports) != 5 || slices.ContainsFunc(c.Reports, func(r device.Report) bool { return r.Terminal != "h02/1000000001" || r.Lat != -35 }) {
				t.Errorf("the tail %q in pieces of %d gave %+v", tail, size, c.Reports)
			}
			if got := devicetest.Hex(c.Reports[1].Details.(*details).PreviousTail); !slices.Equal(got, devicetest.Hex(tail)) {
				t.Errorf("the tail %q in pieces of %d was passed on as %x", tail, size, got)
			}
			c.WantFaults()
			c.WantEvents()
		}
	}
}

func TestCutSentenceDoesNotSwallowTheNextFrame(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	cut := []byte(start + "V1,0304")
	c.Read(slices.Concat(cut, v1("FFFFFFFF"), cut, binaryFrame))
	c.WantFaults(device.Unfinished, device.Unfinished)
	if len(c.Reports) != 2 {
		t.Errorf("%d positions, want 2", len(c.Reports))
	}
}

func TestBitThatStaysActiveIsOneEvent(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	c.Read(slices.Concat(v1("FFF7FFFD"), v1("FFF7FFFD")))
	c.WantEvents("sos", "power-cut")
	c.Read(slices.Concat(v1("FFF7FFFF"), v1("FFF7FFFD")))
	c.WantEvents("sos")
	c.Read(slices.Concat(v1("FFFFFFFF"), v1("FFFBFFFF")))
	c.WantEvents("other")
	c.Options["bit18"] = "sos"
	c.Read(v1("FFFBFFFF"))
	c.WantEvents("sos")
}

func TestAlarmWithoutPlace(t *testing.T) {
	for rest, faults := range map[string][]device.Fault{
		"V1,,V,,,,,,,,FFFFFFFD":                                  nil,
		"V1,030405,V,,N,,E,,,020125,FFFFFFFD":                    nil,
		"NBR,030405,722,7,0,1,257,515,20,020125,FFFFFFFD":        nil,
		"LINK,030405,20,0,80,0,0,020125,FFFFFFFD":                nil,
		"V4,S20,DONE,010203,030405,V,,,,,,,020125,FFFFFFFD":      nil,
		"V1,030405,A,9900.0,N,0.0,E,0,0,020125,FFFFFFFD":         {device.Malformed},
		"V1,030405,A,NaN,N,0.0,E,0,0,020125,FFFFFFFD":            {device.Malformed},
		"V1,030405,A,3500.0,?,5830.0,W,0,0,020125,FFFFFFFD,more": {device.Malformed},
	} {
		t.Run(rest, func(t *testing.T) {
			c := devicetest.Open(t, Protocol())
			c.Read([]byte(start + rest + "#"))
			c.WantEvents("sos")
			c.WantFaults(faults...)
			if len(c.Reports) != 0 {
				t.Errorf("a place was invented: %+v", c.Reports)
			}
		})
	}
}

func TestAnswers(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	c.WantText(c.Read(v1("FFFFFFFF")), start+"V4,V1,20250102030405#")
	c.WantText(c.Read([]byte(start+"HTBT,80#")), start+"HTBT#")
	c.WantText(c.Read([]byte(start+"V0#")), start+"V0#")
	c.WantText(c.Read(binaryFrame), "")
	c.Options["ack"] = "true"
	c.WantText(c.Read(binaryFrame), start+"R12,030405#")
	c.WantText(c.Read([]byte(start+"XYZ,1#"+start+"V1#")), "")
	c.WantFaults(device.UnknownType, device.Malformed)
	c.Full = true
	c.WantText(c.Read(v1("FFFFFFFD")), "")
}

func TestCommands(t *testing.T) {
	for _, test := range []struct{ kind, body, want string }{
		{"engine-stop", "", "S20,030405,1,1"},
		{"engine-resume", "", "S20,030405,1,0"},
		{"arm", "", "SCF,030405,0,0"},
		{"disarm", "", "SCF,030405,1,1"},
		{"track", "60", "S71,030405,22,60"},
		{"command", "R7", "R7,030405"},
		{"raw", start + "CR#", "CR"},
		{"track", "soon", ""},
		{"command", "R7#*HQ,1,S20", ""},
		{"raw", "zz", ""},
	} {
		c := devicetest.Open(t, Protocol())
		c.Read(v1("FFFFFFFF"))
		sent, outcome := c.Command(device.Message{Type: test.kind, Body: []byte(test.body)}, 0)
		if test.want != "" {
			c.WantText(sent, start+test.want+"#")
		} else if sent != nil || outcome.Err == nil {
			t.Errorf("%s %q sent %q, want a refusal", test.kind, test.body, sent)
		}
	}
}

func TestAnswerEndsItsOwnCommand(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	c.Read(v1("FFFFFFFF"))
	_, stop := c.Command(device.Message{Type: "engine-stop"}, 0)
	_, resume := c.Command(device.Message{Type: "engine-resume"}, 0)
	_, text := c.Command(device.Message{Type: "command", Body: []byte("R7")}, 0)
	c.Read([]byte(start + "V4,S20,ERROR,030406#" + start + "V4,S20,DONE,030405," + place + "FFFFFFFF#" + start + "SMS,one, two\n#"))
	c.WantText(stop.Answer.Body, "S20,DONE,030405")
	c.WantText(text.Answer.Body, "one, two\n")
	if resume.Err == nil || !strings.Contains(resume.Err.Error(), "refused") {
		t.Errorf("the refused command ended with %v", resume.Err)
	}
	c.Read([]byte(start + "V4,S20,DONE,030405#"))
	c.WantFaults(device.Unasked)
}

func TestTerminal(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	terminal, _ := NewTerminal("1000000001")
	at := device.Position{Time: c.Now, Lat: -0.5, Lon: 179.999999, Speed: 18.52, Course: 90, Valid: true, Alarms: device.SOS}
	take := func(sent []byte) ([]byte, bool) {
		f, _, _ := split(sent)
		answer, online, _ := terminal.Take(f, at)
		return answer, online
	}
	if _, online := take(c.Read(terminal.Hello())); !online {
		t.Fatal("the terminal is not online")
	}
	_, located := c.Command(device.Message{Type: "locate"}, time.Minute)
	c.Read(terminal.Report(at))
	c.WantEvents("sos")
	if lon, _ := located.Answer.Properties["lon"].(float64); math.Abs(lon-at.Lon) > 1e-5 {
		t.Errorf("locate gave %+v", located)
	}
	sent, stopped := c.Command(device.Message{Type: "engine-stop"}, 0)
	answer, _ := take(sent)
	c.Read(answer)
	c.WantText(stopped.Answer.Body, "S20,DONE,030405")
}

func FuzzStream(f *testing.F) {
	f.Add(slices.Concat(v1("FFFFFFFD"), binaryFrame, []byte("$\x00"), binaryFrame))
	f.Add([]byte(start + "V4,S20,DONE,030405," + place + "FFFFFFFF#" + start + "LINK,030405,20,0,80,020125,FFFFFFFD#" + start + "VP1,V,1#"))
	f.Fuzz(func(t *testing.T, stream []byte) { devicetest.CheckStream(t, Protocol(), stream) })
}
