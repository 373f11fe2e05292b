// Package jt808 speaks JT/T 808, the Chinese standard for vehicle terminals, in its
// editions of 2011, 2013 and 2019.
package jt808

import (
	"crypto/subtle"
	"encoding/hex"
	"strings"
	"time"

	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/mooring/mooring/pkg/device"
)

// china is the zone of a terminal's clock.
var china = time.FixedZone("+08:00", 8*60*60)

// Protocol returns the platform's side.
func Protocol() *device.Protocol {
	return &device.Protocol{
		Name: "jt808", Split: split, MaxFrame: maxFrame, Zone: china,
		Accepted: func(d *device.Device) error {
			d.State = new(session)
			return nil
		},
		Read:    screen,
		Unknown: func(d *device.Device, f device.Frame) { d.Write(answer(d, f, unsupported)) },
		Handlers: map[string]device.Handler{
			"register":     {Up: onRegister},
			"authenticate": {Up: onAuthenticate},
			"heartbeat":    {Up: acknowledge},
			"deregister":   {Up: acknowledge},
			"position":     {Up: onPosition},
			"batch":        {Up: onBatch},
			"answer":       {Up: onAnswer},
			"locate":       {Up: onLocated, Down: locate},
			"text":         {Down: showText},
			"parameters":   {Down: setParameters},
			"track":        {Down: track},
			"status":       {Down: status},
		},
	}
}

// Results in a general answer.
const (
	success = iota
	failure
	malformed
	unsupported
)

// unknownTerminal is a result in the answer to a registration.
const unknownTerminal = 4

// A session is the state of one connection.
type session struct {
	sender
	address    address // once authenticated
	identity   *identity
	assemblies []*assembly
	watching   bool // the assemblies
}

func sessionOf(d *device.Device) *session { return d.State.(*session) }

// An identity is what a terminal has said of itself on this connection.
type identity struct {
	Province    int    `json:"province,omitempty"`
	City        int    `json:"city,omitempty"`
	Maker       string `json:"maker,omitempty"`
	Model       string `json:"model,omitempty"`
	Device      string `json:"device,omitempty"`
	PlateColour int    `json:"plate_colour,omitempty"`
	Plate       string `json:"plate,omitempty"`
	IMEI        string `json:"imei,omitempty"`
	Software    string `json:"software,omitempty"`

	of address
}

func (s *session) identityOf(a address) *identity {
	if s.identity == nil || s.identity.of != a {
		s.identity = &identity{of: a}
	}
	return s.identity
}

// answer returns the platform's general answer to f.
func answer(d *device.Device, f device.Frame, result byte) []byte {
	h, s := header(f.Header), sessionOf(d)
	frame, _ := s.encode(address(h.phone()), idPlatformAnswer, answerBody(h, result))
	return frame
}

func answerBody(h header, result byte) []byte {
	return append(be.AppendUint16(be.AppendUint16(make([]byte, 0, 5), h.serial()), h.id()), result)
}

// reject answers f with a result other than success, unless f is itself an answer.
func reject(d *device.Device, f device.Frame, result byte, fault device.Fault) error {
	if id := header(f.Header).id(); id != idAnswer && id != idLocated {
		d.Write(answer(d, f, result))
	}
	return fault
}

// screen lets through only whole, readable messages that the terminal may send by now.
func screen(d *device.Device, f *device.Frame) error {
	h := header(f.Header)
	switch greeting := h.id() == idRegister || h.id() == idAuthenticate; {
	case !greeting && string(h.phone()) != string(sessionOf(d).address):
		return reject(d, *f, failure, device.Stranger)
	case h.attributes()&encryption != 0:
		return reject(d, *f, unsupported, device.UnknownType)
	case h.attributes()&inPieces != 0 && f.Type != "":
		return assemble(d, f)
	}
	return nil
}

func acknowledge(d *device.Device, f device.Frame) error {
	d.Write(answer(d, f, success))
	return nil
}

// code returns what a terminal authenticates with.
func code(d *device.Device, a address) []byte {
	return hex.AppendEncode(nil, d.Secret(a.String())[:6])
}

func onRegister(d *device.Device, f device.Frame) error {
	h, s := header(f.Header), sessionOf(d)
	a := address(h.phone())
	body := be.AppendUint16(nil, h.serial())
	if d.Check(a.String()) != nil {
		body = append(body, unknownTerminal)
	} else {
		body = append(append(body, success), code(d, a)...)
		s.identityOf(a).readRegistration(f.Body)
	}
	frame, _ := s.encode(a, idRegistered, body)
	d.Write(frame)
	return nil
}

// readRegistration takes what is there: it is the header that names the terminal.
func (i *identity) readRegistration(b []byte) {
	maker, model, id := 5, 20, 7
	if i.of.is2019() {
		maker, model, id = 11, 30, 30
	} else if len(b) < 37 { // the edition of 2011
		model = 8
	}
	if len(b) < 4+maker+model+id+1 {
		return
	}
	take := func(n int) (field []byte) {
		field, b = b[:n], b[n:]
		return field
	}
	i.Province, i.City = int(be.Uint16(take(2))), int(be.Uint16(take(2)))
	i.Maker, i.Model, i.Device = fromGBK(take(maker)), fromGBK(take(model)), fromGBK(take(id))
	i.PlateColour = int(take(1)[0])
	i.Plate = fromGBK(b)
}

func fromGBK(b []byte) string {
	text, _ := simplifiedchinese.GBK.NewDecoder().Bytes(b) // it replaces what it cannot read
	return strings.Trim(string(text), "\x00 ")
}

func onAuthenticate(d *device.Device, f device.Frame) error {
	a, s := address(header(f.Header).phone()), sessionOf(d)
	given, rest := f.Body, []byte(nil)
	if a.is2019() {
		if len(given) == 0 || len(given) <= int(given[0]) {
			return reject(d, f, malformed, device.Malformed)
		}
		end := 1 + int(given[0])
		given, rest = given[1:end], given[end:]
	}
	// A terminal whose code fails registers again.
	if d.Check(a.String()) != nil || subtle.ConstantTimeCompare(given, code(d, a)) != 1 || d.Login(a.String()) != nil {
		return reject(d, f, failure, device.Stranger)
	}
	s.address = a
	if len(rest) >= 15 {
		i := s.identityOf(a)
		i.IMEI, i.Software = fromGBK(rest[:15]), fromGBK(rest[15:])
	}
	return acknowledge(d, f)
}
