package queclink

import (
	"fmt"
	"strings"

	"github.com/mooring/mooring/internal/frontend/tracker/ascii"
	"github.com/mooring/mooring/pkg/device"
)

// A Terminal is the tracker's side of one connection, for simulations.
type Terminal struct {
	imei    string
	counter uint16
}

// NewTerminal returns a simulated tracker with the given IMEI.
func NewTerminal(imei string) (*Terminal, error) {
	if !isID(imei) {
		return nil, fmt.Errorf("%q is not an IMEI; give 15 digits", imei)
	}
	return &Terminal{imei: imei}, nil
}

// frame returns a frame with the given fields between the tracker's name and the counter.
func (t *Terminal) frame(kind, fields string) []byte {
	t.counter++
	return fmt.Appendf(nil, "%s,020102,%s,,%s,%04X$", kind, t.imei, fields, t.counter)
}

// Hello returns the first frame of a connection, which is a heartbeat.
func (t *Terminal) Hello() []byte { return t.frame(startAck+"GTHBD", "") }

// Report returns a frame that reports p.
func (t *Terminal) Report(p device.Position) []byte {
	if p.Alarms&device.SOS != 0 {
		return t.report("GTSOS", p)
	}
	return t.report("GTFRI", p)
}

func (t *Terminal) report(kind string, p device.Position) []byte {
	at := p.Time.UTC().Format(timeLayout)
	return t.frame(startLive+kind, fmt.Sprintf("0,0,1,1,%.1f,%d,0.0,%.6f,%.6f,%s,,,,,,100,%s", p.Speed, p.Course, p.Lon, p.Lat, at, at))
}

// Take handles a frame from the server, given the tracker's present position. It returns the
// answer, if there is one, and whether the frame completes the login. It takes any password.
func (t *Terminal) Take(f device.Frame, at device.Position) (answer []byte, online bool, err error) {
	text := string(f.Body)
	if string(f.Header) != startCommand {
		return nil, strings.HasPrefix(text, "GTHBD,"), nil
	}
	name, values, _ := strings.Cut(text, "=")
	fields := strings.Split(values, ",") // the password first, and the serial last
	serial := counterOf(fields)
	if len(fields) < 3 || !ascii.IsHex(serial, 4) {
		return nil, false, nil
	}
	answer = t.frame(startAck+"GT"+name, serial+","+at.Time.UTC().Format(timeLayout))
	if name == "RTO" && fields[1] == "1" {
		answer = append(answer, t.report("GTRTL", at)...)
	}
	return answer, false, nil
}
