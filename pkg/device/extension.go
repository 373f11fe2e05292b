package device

import (
	"encoding/hex"
	"time"
)

// A [Host] may also have the methods of these interfaces.

// An Observer is told what became of each frame.
type Observer interface {
	// Observe is called once the frame's handler has returned. Its slices are valid only during the call.
	Observe(Observation)
}

// An Observation is one frame, and what its protocol has made of it.
type Observation struct {
	Raw     []byte // as it arrived
	Frame   Frame
	Fault   Fault    // empty if the frame was understood
	Reports []Report // that it caused
	Skipped []string // the parts of it that were not understood; see Device.Skip
}

// A Confirmer tells a protocol that its reports are stored. It backs [Device.WhenStored].
type Confirmer interface {
	// Confirm follows a call of Send that had reports. Once those are stored, the host calls stored as it would a method of the Driver.
	Confirm(stored func(now time.Time) error)
}

// A Configurer knows the options of a listener and of its devices.
type Configurer interface {
	// Option backs [Device.Option].
	Option(key string) string
	// Zone returns the zone that is set for this one device, or nil.
	Zone() *time.Location
}

// A Refuser lists the devices that their protocol has turned away.
type Refuser interface {
	// Refuse backs [Device.Refuse].
	Refuse(id, reason string)
}

// An Option is a way in which the devices of one protocol differ, which the frames themselves do not show.
type Option struct {
	// Help is one sentence for the manual.
	Help string
	// Values are all that it may have. Without any, it may have any text.
	Values []string
}

// Option returns the value of one of [Protocol.Options], or "" if it is not set. A listener sets it for all its devices. From the
// first Check or Login on, the device's own label "device_" + key takes precedence.
func (d *Device) Option(key string) string {
	if c, ok := d.host.(Configurer); ok {
		return c.Option(key)
	}
	return ""
}

// DeclareZone makes Zone return a zone that the device itself has named, unless one is set for this one device.
func (d *Device) DeclareZone(zone *time.Location) { d.options.Zone = zone }

// Skip notes that a part of the frame being handled is not understood, such as "item 0xE1". The gateway names that part
// in `mooring who`. Skip returns the part's value in hex, for the protocol to keep in the position's Details.
func (d *Device) Skip(part string, value []byte) string {
	d.skipped = append(d.skipped, part)
	return hex.EncodeToString(value)
}

// Refuse tells operators that the protocol has turned away an id that Check allows, as for a wrong password. The gateway shows the
// reason, which should name the remedy, in `mooring devices refused` and `mooring who`. The connection stays open.
func (d *Device) Refuse(id, reason string) {
	if r, ok := d.host.(Refuser); ok {
		r.Refuse(id, reason)
	}
}
