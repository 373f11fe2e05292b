package jt808

import (
	"crypto/subtle"
	"encoding/hex"
	"strings"

	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/mooring/mooring/pkg/device"
)

// unknownTerminal is the result with which a registration is refused.
const unknownTerminal = 4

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

// authCode returns the code that a tracker receives when it registers, and presents when it authenticates.
func authCode(d *device.Device, id string) []byte {
	return hex.AppendEncode(nil, d.Secret(id)[:6])
}

// idOf returns the id under which the tracker a logs in.
func idOf(d *device.Device, a address) string {
	s := sessionOf(d)
	if s.shortIDs == nil {
		// Only the listener's value counts, which is read before the first Check. A label belongs to a name, so it cannot choose one.
		s.shortIDs = new(d.Option(optionShortID) == "true")
	}
	if *s.shortIDs && a.is2019() {
		return strings.TrimPrefix(a.String(), "00000000")
	}
	return a.String()
}

// checkCode reports whether the allowed tracker a may log in with a code. If not, it lists the tracker as refused.
func checkCode(d *device.Device, a address, code []byte) bool {
	id := idOf(d, a)
	// The second code is one that was issued before the option short_id was set.
	for _, issuedTo := range []string{id, a.String()} {
		if subtle.ConstantTimeCompare(code, authCode(d, issuedTo)) == 1 {
			return true
		}
	}
	if d.Option(optionAuth) == "any" {
		return true
	}
	d.Refuse(id, "its authentication code is not this server's; to accept another server's codes, set the option auth=any")
	return false
}

func onRegister(d *device.Device, f device.Frame) error {
	h := header(f.Header)
	s := sessionOf(d)
	a := address(h.phone())
	body := be.AppendUint16(nil, h.serial())
	id := idOf(d, a)
	if d.Check(id) != nil {
		body = append(body, unknownTerminal)
	} else {
		body = append(append(body, success), authCode(d, id)...)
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
	// Most trackers that are rejected here register again.
	id := idOf(d, a)
	authentic := d.Check(id) == nil && checkCode(d, a, given)
	if !authentic || d.Login(id) != nil {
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
