// Package jt808 implements JT/T 808, the Chinese standard for vehicle trackers, in its
// editions of 2011, 2013 and 2019. The standard calls the server "the platform".
package jt808

import (
	"crypto/subtle"
	"encoding/hex"
	"strings"
	"time"

	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/mooring/mooring/pkg/device"
)

// china is the time zone that the standard prescribes for a tracker's clock.
var china = time.FixedZone("+08:00", 8*60*60)

// Protocol returns the server's side of JT/T 808.
func Protocol() *device.Protocol {
	return &device.Protocol{
		Name: "jt808", Split: split, MaxFrame: maxFrame, Zone: china,
		Accepted: func(d *device.Device) error {
			d.State = new(session)
			return nil
		},
		Read:    filterFrame,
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

// unknownTerminal is the result with which a registration is refused.
const unknownTerminal = 4

// A session is the state of one connection.
type session struct {
	encoder
	address    address // empty until the tracker has authenticated
	identity   *identity
	assemblies []*assembly
	checking   bool // a check of the assemblies is scheduled
}

func sessionOf(d *device.Device) *session { return d.State.(*session) }

// An identity is what a tracker has reported about itself on this connection. It is the answer to the "status" command.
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

	address address // the tracker that it describes
}

// identityOf returns the identity of the tracker a. It discards what another tracker reported on this connection.
func (s *session) identityOf(a address) *identity {
	if s.identity == nil || s.identity.address != a {
		s.identity = &identity{address: a}
	}
	return s.identity
}

// answer returns the server's general answer to f.
func answer(d *device.Device, f device.Frame, result byte) []byte {
	h := header(f.Header)
	return sessionOf(d).encode(address(h.phone()), idPlatformAnswer, answerBody(h, result))
}

func answerBody(h header, result byte) []byte {
	return append(be.AppendUint16(be.AppendUint16(make([]byte, 0, 5), h.serial()), h.id()), result)
}

// reject answers f with a result other than success, unless f is itself an answer. It returns fault.
func reject(d *device.Device, f device.Frame, result byte, fault device.Fault) error {
	if id := header(f.Header).id(); id != idAnswer && id != idLocated {
		d.Write(answer(d, f, result))
	}
	return fault
}

// filterFrame implements device.Protocol.Read. It rejects encrypted messages, and all but registration
// and authentication from a tracker that has not authenticated. It also reassembles fragments.
func filterFrame(d *device.Device, f *device.Frame) error {
	h := header(f.Header)
	isLogin := h.id() == idRegister || h.id() == idAuthenticate
	switch {
	case !isLogin && string(h.phone()) != string(sessionOf(d).address):
		return reject(d, *f, failure, device.Stranger)
	case h.attributes()&encryption != 0:
		return reject(d, *f, unsupported, device.UnknownType)
	case h.attributes()&fragmented != 0 && f.Type != "":
		return assemble(d, f)
	}
	return nil
}

func acknowledge(d *device.Device, f device.Frame) error {
	d.Write(answer(d, f, success))
	return nil
}

// authCode returns the code that a tracker receives when it registers, and presents when it authenticates.
func authCode(d *device.Device, a address) []byte {
	return hex.AppendEncode(nil, d.Secret(a.String())[:6])
}

func onRegister(d *device.Device, f device.Frame) error {
	h := header(f.Header)
	s := sessionOf(d)
	a := address(h.phone())
	body := be.AppendUint16(nil, h.serial())
	if d.Check(a.String()) != nil {
		body = append(body, unknownTerminal)
	} else {
		body = append(append(body, success), authCode(d, a)...)
		s.identityOf(a).readRegistration(f.Body)
	}
	d.Write(s.encode(a, idRegistered, body))
	return nil
}

// readRegistration reads the body of a registration. It ignores a body that is too short,
// which is harmless because the tracker is identified by the header.
func (i *identity) readRegistration(b []byte) {
	maker, model, id := 5, 20, 7 // the fields' sizes in the 2013 edition
	if i.address.is2019() {
		maker, model, id = 11, 30, 30
	} else if len(b) < 37 { // too short for the 2013 edition, so it is of 2011
		model = 8
	}
	if len(b) < 4+maker+model+id+1 {
		return
	}
	take := func(n int) (field []byte) {
		field, b = b[:n], b[n:]
		return field
	}
	i.Province = int(be.Uint16(take(2)))
	i.City = int(be.Uint16(take(2)))
	i.Maker = fromGBK(take(maker))
	i.Model = fromGBK(take(model))
	i.Device = fromGBK(take(id))
	i.PlateColour = int(take(1)[0])
	i.Plate = fromGBK(b)
}

func fromGBK(b []byte) string {
	text, _ := simplifiedchinese.GBK.NewDecoder().Bytes(b) // the decoder replaces invalid bytes, and does not fail
	return strings.Trim(string(text), "\x00 ")
}

// onAuthenticate logs the tracker in if it presents its authCode. Before 2019 the body is only the
// code. In the 2019 edition it is the code's length (1), the code, the IMEI (15) and the software version.
func onAuthenticate(d *device.Device, f device.Frame) error {
	a := address(header(f.Header).phone())
	s := sessionOf(d)
	given := f.Body
	var rest []byte
	if a.is2019() {
		if len(given) == 0 || len(given) <= int(given[0]) {
			return reject(d, f, malformed, device.Malformed)
		}
		end := 1 + int(given[0])
		given, rest = given[1:end], given[end:]
	}
	// A tracker that is rejected here registers again.
	authentic := d.Check(a.String()) == nil && subtle.ConstantTimeCompare(given, authCode(d, a)) == 1
	if !authentic || d.Login(a.String()) != nil {
		return reject(d, f, failure, device.Stranger)
	}
	s.address = a
	if len(rest) >= 15 {
		i := s.identityOf(a)
		i.IMEI = fromGBK(rest[:15])
		i.Software = fromGBK(rest[15:])
	}
	return acknowledge(d, f)
}
