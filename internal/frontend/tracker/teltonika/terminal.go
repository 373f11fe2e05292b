package teltonika

import (
	"fmt"
	"math"

	"github.com/mooring/mooring/pkg/device"
)

// A Terminal is the tracker's side of one connection, for simulations.
type Terminal struct {
	login    []byte
	udp      bool
	packetID uint16 // of the last datagram
	online   bool
}

// NewTerminal returns a simulated tracker with the given IMEI, which uses TCP.
func NewTerminal(imei string) (*Terminal, error) {
	if len(imei) != imeiSize || !allDigits([]byte(imei)) {
		return nil, fmt.Errorf("%q is not an IMEI; give 15 digits", imei)
	}
	return &Terminal{login: []byte(loginStart + imei)}, nil
}

// NewUDPTerminal is NewTerminal for a tracker that uses UDP.
func NewUDPTerminal(imei string) (*Terminal, error) {
	t, err := NewTerminal(imei)
	if err == nil {
		t.udp = true
	}
	return t, err
}

// frame returns a payload in a packet, or in a datagram.
func (t *Terminal) frame(payload []byte) []byte {
	if !t.udp {
		return encodePacket(payload)
	}
	t.packetID++
	b := be.AppendUint16(nil, uint16(datagramHeaderSize-2+len(payload)))
	b = append(be.AppendUint16(b, t.packetID), 1, byte(t.packetID))
	return append(append(b, t.login...), payload...)
}

// Hello returns the first frame of a connection. UDP has no login, so there it is a datagram without records.
func (t *Terminal) Hello() []byte {
	if t.udp {
		return t.frame(encodePayload(codec8, 0, nil))
	}
	return t.login
}

// satellitesOf returns a count that gives p's validity.
func satellitesOf(p device.Position) byte {
	if p.Valid {
		return 9
	}
	return 0
}

// Report returns a frame that reports p, with the ignition on and a supply of 12.6 V. Of its alarms, only SOS is sent.
func (t *Terminal) Report(p device.Position) []byte {
	var priority byte
	if p.Alarms&device.SOS != 0 {
		priority = panicPriority
	}
	b := append(be.AppendUint64(make([]byte, 0, 40), uint64(p.Time.UnixMilli())), priority)
	b = be.AppendUint32(b, uint32(int32(math.Round(p.Lon*perDegree))))
	b = be.AppendUint32(b, uint32(int32(math.Round(p.Lat*perDegree))))
	b = be.AppendUint16(b, 0) // altitude
	b = append(be.AppendUint16(b, uint16(p.Course)), satellitesOf(p))
	b = be.AppendUint16(b, uint16(p.Speed))
	b = append(b, 0, 2) // no cause, and two elements
	b = append(b, 1, idIgnition, 1)
	b = be.AppendUint16(append(b, 1, idSupply), 12_600)
	b = append(b, 0, 0) // no values of four or eight bytes
	return t.frame(encodePayload(codec8, 1, b))
}

// Split finds the server's next frame. It differs from the protocol's Split, because the server's answers are bare numbers.
func (t *Terminal) Split(data []byte) (device.Frame, int, error) {
	var size int
	switch {
	case (t.online || t.udp) && mayStartWith(data, packetStart):
		return splitPacket(data)
	case t.udp:
		size = 7
	case t.online:
		size = 4
	default:
		size = 1
	}
	if len(data) < size {
		return device.Frame{}, 0, nil
	}
	return device.Frame{Type: "answer", Body: data[:size]}, size, nil
}

// Take handles a frame from the server, given the tracker's present position. It returns the
// answer, if there is one, and whether the frame completes the login.
func (t *Terminal) Take(f device.Frame, at device.Position) (answer []byte, online bool, err error) {
	if f.Type == "answer" {
		if string(f.Body) == string([]byte{refused}) {
			return nil, false, device.ErrRefused
		}
		first := !t.online
		t.online = true
		return nil, first, nil
	}
	if len(f.Body) < minPayload {
		return nil, false, device.Malformed
	}
	_, data, err := parseMessage(f.Body)
	if err != nil || string(data) == rebootText {
		return nil, false, err
	}
	text := "OK"
	if string(data) == locateText {
		now := at.Time.UTC()
		text = fmt.Sprintf(locationFormat, 1, satellitesOf(at), at.Lat, at.Lon, 0, int(at.Speed), at.Course,
			now.Year(), now.Month(), now.Day(), now.Hour(), now.Minute(), now.Second())
	}
	return t.frame(encodeMessage(kindReply, []byte(text))), false, nil
}
