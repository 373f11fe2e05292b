package device

import (
	"net/netip"
	"time"
)

// A Device is one connection, as its protocol sees it. Use it only in that
// protocol's calls for this connection.
type Device struct {
	// State is the protocol's own.
	State any

	protocol *Protocol
	host     Host
	options  *Options
	now      time.Time
	id, name string

	commands []*Command
	later    []task

	// What waits for the end of this event.
	reports           []Report
	ifKept, ifRefused []byte
}

type task struct {
	at time.Time
	do func()
}

// Now returns the time of the event being handled.
func (d *Device) Now() time.Time { return d.now }

// Zone returns the zone in which to read the device's clock.
func (d *Device) Zone() *time.Location { return d.options.Zone }

// Addr returns where the connection comes from.
func (d *Device) Addr() netip.AddrPort { return d.host.Addr() }

// ID returns the id that the device has logged in with, or "".
func (d *Device) ID() string { return d.id }

// Check returns ErrRefused if the listener does not allow id, which is then listed as refused.
func (d *Device) Check(id string) error { return d.host.Check(id) }

// Secret returns 32 bytes that belong to id and follow from the cluster key. They
// make a password that outlives a restart without being stored.
func (d *Device) Secret(id string) []byte { return d.host.Secret(id) }

// Login makes the device reachable as PROTOCOL/ID, in place of any older
// connection with that id. It fails as Check does. To log in again with the same
// id does nothing; with another, the first goes offline.
func (d *Device) Login(id string) error {
	if id == d.id && id != "" {
		return nil
	}
	if err := d.host.Check(id); err != nil {
		return err
	}
	d.failAll(ErrGone)
	d.host.Login(id)
	d.id, d.name = id, d.protocol.Name+"/"+id
	return nil
}

// Write sends a frame. Frames leave in the order of the calls of Write, Report and Send.
func (d *Device) Write(frame []byte) {
	d.ifKept, d.ifRefused = append(d.ifKept, frame...), append(d.ifRefused, frame...)
}

// Report publishes the positions that f held. The answer, which may be nil, is sent
// once every durable subscription has them on disk, and not at all if they are
// refused, so that the device tries again.
//
// It returns Stranger before Login, and Malformed for a position that is not possible.
func (d *Device) Report(f Frame, answer []byte, positions ...Position) error {
	if d.id == "" {
		return Stranger
	}
	for _, p := range positions {
		if !p.Possible() {
			return Malformed
		}
	}
	for n, p := range positions {
		d.reports = append(d.reports, Report{p, reportID(d.name, f, n), d.name, d.protocol.Name, d.now})
	}
	d.ifKept = append(d.ifKept, answer...)
	return nil
}

// After calls do once the wait is over, to within a second, unless the connection has closed.
func (d *Device) After(wait time.Duration, do func()) {
	d.later = append(d.later, task{d.now.Add(wait), do})
}

// Count notes a fault that the protocol has dealt with.
func (d *Device) Count(fault Fault) { d.host.Count(fault) }

func (d *Device) flush() {
	if len(d.reports) > 0 || len(d.ifKept) > 0 {
		d.host.Send(d.reports, d.ifKept, d.ifRefused)
	}
	d.reports, d.ifKept, d.ifRefused = nil, nil, nil
}
