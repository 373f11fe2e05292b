package gt06

import (
	"encoding/hex"
	"fmt"
	"math"

	"github.com/mooring/mooring/pkg/device"
)

// A Terminal is the tracker's side of one connection, for simulations.
type Terminal struct {
	imei   []byte
	serial uint16
}

// NewTerminal returns a simulated tracker with the given IMEI.
func NewTerminal(imei string) (*Terminal, error) {
	bcd, err := hex.DecodeString("0" + imei)
	if err != nil || len(bcd) != 8 {
		return nil, fmt.Errorf("%q is not an IMEI; give 15 digits", imei)
	}
	return &Terminal{imei: bcd}, nil
}

func (t *Terminal) frame(kind byte, body []byte) []byte {
	t.serial++
	return encode(kind, body, t.serial)
}

// Hello returns the first frame of a connection.
func (t *Terminal) Hello() []byte { return t.frame(typeLogin, t.imei) }

// Report returns a frame that reports p. It is an alarm frame if p has an SOS.
func (t *Terminal) Report(p device.Position) []byte {
	flags := uint16(p.Course)
	if p.Valid {
		flags |= hasFix
	}
	if p.Lat >= 0 {
		flags |= north
	}
	if p.Lon < 0 {
		flags |= west
	}
	const nineSatellites = 0xc9
	b := append(appendTime(make([]byte, 0, 32), p.Time), nineSatellites)
	b = be.AppendUint32(b, uint32(math.Abs(p.Lat)*perDegree+0.5))
	b = be.AppendUint32(b, uint32(math.Abs(p.Lon)*perDegree+0.5))
	b = be.AppendUint16(append(b, byte(p.Speed)), flags)
	emptyCell := make([]byte, 8)
	if p.Alarms&device.SOS == 0 {
		return t.frame(typePosition, append(b, emptyCell...))
	}
	const cellLength, sosStatus = 9, "\x46\x06\x04\x01\x02"
	b = append(append(b, cellLength), emptyCell...)
	return t.frame(typeAlarm, append(b, sosStatus...))
}

// Take handles a frame from the server, given the tracker's present position. It returns the
// answer, if there is one, and whether the frame completes the login.
func (t *Terminal) Take(f device.Frame, at device.Position) (answer []byte, online bool, err error) {
	if f.Header[0] != typeCommand || len(f.Body) < 5 {
		return nil, f.Header[0] == typeLogin, nil
	}
	text := "OK"
	if string(f.Body[5:]) == "WHERE#" {
		text = fmt.Sprintf("Lat:%.6f,Lon:%.6f,Course:%d,Speed:%.0f", at.Lat, at.Lon, at.Course, at.Speed)
	}
	const english = "\x00\x02"
	body := append([]byte{byte(4 + len(text))}, f.Body[1:5]...)
	return t.frame(typeAnswer, append(body, text+english...)), false, nil
}
