// Package h02 implements one sentence of H02, the protocol of Tianqin trackers. It is the worked example
// of docs/adding-a-protocol.md. The H02 that is built into Mooring reads the other sentences and the binary form too.
//
//	*HQ,1000000001,V1,030405,A,3500.0000,S,05830.0000,W,010.00,090,020125,FFFFFBFF#
package h02

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

const kmPerNauticalMile = 1.852

// Protocol returns the server's side of H02.
func Protocol() *device.Protocol {
	return &device.Protocol{
		Name: "h02", Split: split, MaxFrame: 512,
		// Every sentence names its tracker, so each one logs in. Repeating a login costs nothing.
		Read:     func(d *device.Device, f *device.Frame) error { return d.Login(string(f.Header)) },
		Handlers: map[string]device.Handler{"V1": {Up: onPosition}},
	}
}

// split finds the sentence at the start of data, which runs from * to #.
func split(data []byte) (device.Frame, int, error) {
	if data[0] != '*' { // such as a frame of H02's binary form
		return device.Frame{}, 1, device.Noise
	}
	end := 1 + bytes.IndexAny(data[1:], "*#")
	switch {
	case end == 0:
		return device.Frame{}, 0, nil
	case data[end] == '*':
		return device.Frame{}, end, device.Unfinished
	}
	parts := bytes.SplitN(data[1:end], []byte(","), 4) // the vendor, the tracker's id, the type, and the rest
	if len(parts) < 3 || len(parts[0]) != 2 || !isDigits(parts[1]) {
		return device.Frame{}, end + 1, device.Malformed
	}
	f := device.Frame{Type: string(parts[2]), Header: parts[1]}
	if len(parts) == 4 {
		f.Body = parts[3]
	}
	return f, end + 1, nil
}

func isDigits(b []byte) bool { return len(b) > 0 && len(bytes.Trim(b, "0123456789")) == 0 }

// The fields of a V1 sentence, after its type.
const (
	clock = iota
	validity
	latitude
	northSouth
	longitude
	eastWest
	knots
	course
	date
	status
	fields
)

func onPosition(d *device.Device, f device.Frame) error {
	field := strings.Split(strings.ReplaceAll(string(f.Body), " ", ""), ",")
	if len(field) < fields {
		return device.Malformed
	}
	var n numbers
	p := device.Position{
		Lat:     n.degrees(field[latitude], field[northSouth] == "S"),
		Lon:     n.degrees(field[longitude], field[eastWest] == "W"),
		Speed:   n.read(field[knots]) * kmPerNauticalMile,
		Course:  int(math.Round(n.read(field[course]))) % 360,
		Valid:   field[validity] == "A",
		Details: map[string]string{"status": field[status]},
	}
	if n.bad {
		return device.Malformed
	}
	// An empty or impossible date leaves the zero time, which means that the device gave none.
	p.Time, _ = time.ParseInLocation("020106 150405", field[date]+" "+field[clock], d.Zone())
	setAlarms(&p, field[status])

	answer := fmt.Appendf(nil, "*HQ,%s,V4,V1,%s#", d.ID(), d.Now().UTC().Format("20060102150405"))
	return d.Report(f, answer, p)
}

// The bits of the status that the example reads. Each is active when it is clear.
const (
	sosBit      = 1 << 1
	powerCutBit = 1 << 19
)

// setAlarms reads a status of eight hex digits. Its bits repeat in every sentence,
// so the alarms are Lasting: each raises one event, when it begins.
func setAlarms(p *device.Position, status string) {
	bits, err := strconv.ParseUint(status, 16, 32)
	if err != nil || len(status) != 8 {
		return
	}
	p.Lasting = device.SOS | device.PowerCut
	if bits&sosBit == 0 {
		p.Alarms |= device.SOS
	}
	if bits&powerCutBit == 0 {
		p.Alarms |= device.PowerCut
	}
}

// numbers parses several numeric fields, and remembers whether any of them was invalid.
type numbers struct{ bad bool }

// read parses a field. An empty one, which a tracker without a fix sends, is zero.
func (n *numbers) read(field string) float64 {
	x, err := strconv.ParseFloat(cmp.Or(field, "0"), 64)
	n.bad = n.bad || err != nil || strings.Trim(field, ".0123456789") != ""
	return x
}

// degrees parses a coordinate in the form DDMM.MMMM: degrees, and then minutes with their decimals.
func (n *numbers) degrees(field string, negative bool) float64 {
	x := n.read(field)
	whole := math.Floor(x / 100)
	x = whole + (x-100*whole)/60
	if negative && x != 0 {
		return -x
	}
	return x
}
