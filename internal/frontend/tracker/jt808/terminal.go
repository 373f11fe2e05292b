package jt808

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"

	"github.com/mooring/mooring/pkg/device"
)

// A Terminal is the tracker's side of one connection, for simulations.
type Terminal struct {
	encoder
	address address
}

// NewTerminal returns a simulated tracker. The phone number has 12 digits, or 20 for a tracker of the 2019 edition.
func NewTerminal(phone string) (*Terminal, error) {
	bcd, err := hex.DecodeString(phone)
	if err != nil || (len(bcd) != 6 && len(bcd) != 10) {
		return nil, fmt.Errorf("%q is not a JT/T 808 id; give 12 digits, or 20 for the 2019 edition", phone)
	}
	return &Terminal{address: address(bcd)}, nil
}

func (t *Terminal) frame(id uint16, body []byte) []byte { return t.encode(t.address, id, body) }

// Hello returns the first frame of a connection, a registration whose fields are all zero.
func (t *Terminal) Hello() []byte {
	if t.address.is2019() {
		return t.frame(idRegister, make([]byte, 76))
	}
	return t.frame(idRegister, make([]byte, 37))
}

// Report returns a frame that reports p.
func (t *Terminal) Report(p device.Position) []byte {
	return t.frame(idPosition, appendPosition(make([]byte, 0, blockSize), p))
}

// Take handles a frame from the server, given the tracker's present position. It returns the
// answer, if there is one, and whether the frame completes the login.
func (t *Terminal) Take(f device.Frame, at device.Position) (answer []byte, online bool, err error) {
	switch h, b := header(f.Header), f.Body; h.id() {
	case idRegistered:
		if len(b) < 3 || b[2] != success {
			return nil, false, device.ErrRefused
		}
		b = b[3:]
		if t.address.is2019() {
			b = append([]byte{byte(len(b))}, b...)
			b = append(b, make([]byte, 15+20)...) // an empty IMEI and software version
		}
		return t.frame(idAuthenticate, b), false, nil
	case idPlatformAnswer:
		if len(b) < 5 || b[4] != success {
			return nil, false, errors.New("the platform rejected a message")
		}
		return nil, be.Uint16(b[2:]) == idAuthenticate, nil
	case idLocate:
		return t.frame(idLocated, appendPosition(be.AppendUint16(nil, h.serial()), at)), false, nil
	default:
		return t.frame(idAnswer, answerBody(h, success)), false, nil
	}
}

func appendPosition(b []byte, p device.Position) []byte {
	status := uint32(ignition)
	if p.Valid {
		status |= hasFix
	}
	if p.Lat < 0 {
		status |= south
	}
	if p.Lon < 0 {
		status |= west
	}
	alarmBits := uint32(p.Alarm)
	if p.Alarms&device.SOS != 0 {
		alarmBits |= 1
	}
	b = be.AppendUint32(b, alarmBits)
	b = be.AppendUint32(b, status)
	b = be.AppendUint32(b, uint32(math.Abs(p.Lat)*1e6+0.5))
	b = be.AppendUint32(b, uint32(math.Abs(p.Lon)*1e6+0.5))
	b = be.AppendUint16(b, 0) // altitude
	b = be.AppendUint16(b, uint16(p.Speed*10+0.5))
	b = be.AppendUint16(b, uint16(p.Course))
	return appendTime(b, p.Time.In(china))
}
