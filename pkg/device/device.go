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

	reports  []Report
	output   []output
	commands []*Command
	later    []task
}

// An output is a frame that waits for the end of this event.
type output struct {
	frame    []byte
	confirms bool // it goes out only if the reports are kept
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

// Write sends a frame, which the caller must not change afterwards. Frames leave
// in the order of the calls of Write, Report and Send.
func (d *Device) Write(frame []byte) { d.output = append(d.output, output{frame: frame}) }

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
	d.output = append(d.output, output{answer, true})
	return nil
}

// After calls do once the wait is over, to within a second, unless the connection has closed.
func (d *Device) After(wait time.Duration, do func()) {
	d.later = append(d.later, task{d.now.Add(wait), do})
}

// Count notes a fault that the protocol has dealt with.
func (d *Device) Count(fault Fault) { d.host.Count(fault) }

// flush ends an event: it stores first, and answers second.
func (d *Device) flush() error {
	kept := len(d.reports) == 0 || d.host.Keep(d.reports) == nil
	var out []byte
	for _, o := range d.output {
		if kept || !o.confirms {
			out = append(out, o.frame...)
		}
	}
	if d.reports, d.output = nil, nil; len(out) == 0 {
		return nil
	}
	return d.host.Write(out)
}
