package h02

import (
	"fmt"
	"math"
	"strings"

	"github.com/mooring/mooring/internal/frontend/tracker/ascii"
	"github.com/mooring/mooring/pkg/device"
)

// A Terminal is the tracker's side of one connection, for simulations.
type Terminal struct{ id string }

// NewTerminal returns a simulated tracker with the given id.
func NewTerminal(id string) (*Terminal, error) {
	if !ascii.IsDigits(id) || len(id) != 10 && len(id) != 15 {
		return nil, fmt.Errorf("%q is not an H02 id; give 10 or 15 digits", id)
	}
	return &Terminal{id: id}, nil
}

func (t *Terminal) frame(fields ...string) []byte {
	return fmt.Appendf(nil, "*HQ,%s,%s#", t.id, strings.Join(fields, ","))
}

// Hello returns the first frame of a connection, which is a heartbeat.
func (t *Terminal) Hello() []byte { return t.frame("HTBT") }

// Report returns a frame that reports p.
func (t *Terminal) Report(p device.Position) []byte { return t.frame("V1", positionFields(p)) }

// Take handles a frame from the server, given the tracker's present position. It returns the
// answer, if there is one, and whether the frame completes the login.
func (t *Terminal) Take(f device.Frame, at device.Position) (answer []byte, online bool, err error) {
	clock := fieldsOf(f)[0]
	if f.Type == "V4" || f.Type == "R12" || len(clock) != len(clockLayout) || !ascii.IsDigits(clock) {
		return nil, f.Type == "HTBT", nil
	}
	return t.frame("V4", f.Type, "DONE", clock, positionFields(at)), false, nil
}

func positionFields(p device.Position) string {
	validity := "V"
	if p.Valid {
		validity = "A"
	}
	var active uint32
	if p.Alarms&device.SOS != 0 {
		active |= bitSOS
	}
	if p.Ignition == device.IgnitionOff {
		active |= bitIgnitionOff
	}
	at := p.Time.UTC()
	return fmt.Sprintf("%s,%s,%s,%s,%06.2f,%03d,%s,%08X", at.Format(clockLayout), validity,
		coordinate(p.Lat, "N", "S"), coordinate(p.Lon, "E", "W"), p.Speed/kmhPerKnot, p.Course, at.Format(dateLayout), ^active)
}

func coordinate(degrees float64, positive, negative string) string {
	letter := positive
	if degrees < 0 {
		letter = negative
	}
	const perMinute, perDegree = 10_000, 600_000
	n := int(math.Round(math.Abs(degrees) * perDegree))
	return fmt.Sprintf("%02d%02d.%04d,%s", n/perDegree, n%perDegree/perMinute, n%perMinute, letter)
}
