package device

import (
	"net/netip"
	"slices"
	"time"
)

// A Device is one connection, as its protocol sees it. Use it only within the calls that the
// protocol receives for this connection.
type Device struct {
	// State is for the protocol's own use.
	State any

	protocol *Protocol
	host     Host
	options  *Options
	now      time.Time
	id       string // empty before Login
	name     string // PROTOCOL/ID

	commands []*Command // in progress
	tasks    []task     // scheduled by After

	// These are from the handler that is running, for an Observer.
	skipped  []string
	reported []Report

	pending output // passed to the host when the current event ends
}

// An output is what a protocol has produced during one event. It holds the arguments of Host.Send.
type output struct {
	reports    []Report
	ifStored   []byte // all frames written, including the answers to the reports
	ifRefused  []byte // the same frames without those answers
	whenStored []func()
}

type task struct {
	at time.Time
	do func()
}

// Now returns the time of the event being handled.
func (d *Device) Now() time.Time { return d.now }

// Zone returns the time zone of the device's clock.
func (d *Device) Zone() *time.Location {
	if c, ok := d.host.(Configurer); ok && c.Zone() != nil {
		return c.Zone()
	}
	return d.options.Zone
}

// Network returns how the device has reached its listener.
func (d *Device) Network() Network { return d.options.Network }

// Addr returns the connection's remote address.
func (d *Device) Addr() netip.AddrPort { return d.host.Addr() }

// ID returns the id that the device has logged in with, or "".
func (d *Device) ID() string { return d.id }

// Check returns ErrRefused if the listener does not allow id. The gateway then lists id among the refused devices.
func (d *Device) Check(id string) error { return d.host.Check(id) }

// Secret returns 32 bytes derived from id and the cluster key. A protocol can make a password
// from them that survives a restart without being stored.
func (d *Device) Secret(id string) []byte { return d.host.Secret(id) }

// Login makes the device reachable as PROTOCOL/ID, replacing any older connection with that id.
// It fails as Check does. A second Login with the same id does nothing. One with a different id
// takes the first id offline.
func (d *Device) Login(id string) error {
	if id == d.id && id != "" {
		return nil
	}
	if err := d.host.Check(id); err != nil {
		return err
	}
	d.failAll(ErrGone)
	if d.id != "" {
		d.flush() // The host takes the reports of each call as those of the id that is logged in.
	}
	d.host.Login(id)
	d.id = id
	d.name = d.protocol.Name + "/" + id
	return nil
}

// Write sends a frame. Frames are sent in the order of the calls to Write, Report and Command.Send.
func (d *Device) Write(frame []byte) {
	d.pending.ifStored = append(d.pending.ifStored, frame...)
	d.pending.ifRefused = append(d.pending.ifRefused, frame...)
	d.endDatagram()
}

// endDatagram gives each frame a datagram of its own over UDP, where a call of Host.Send is one datagram.
func (d *Device) endDatagram() {
	if d.options.Network == UDP {
		d.flush()
	}
}

// Report publishes the positions that the frame f carried, and the events of their alarms. The answer, which
// may be nil, is sent to the device once every durable subscription has those on disk. If they are refused, the
// answer is not sent, so that the device tries again.
//
// Report returns Stranger before Login, and Malformed for a position that is not [Position.Possible].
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
		d.pending.reports = append(d.pending.reports, Report{
			Position: p, ID: reportID(d.name, f, n), Terminal: d.name, Protocol: d.protocol.Name, Received: d.now,
		})
	}
	if latest := d.pending.reports[len(d.pending.reports)-len(positions):]; d.reported == nil {
		d.reported = slices.Clip(latest)
	} else {
		d.reported = append(d.reported, latest...)
	}
	d.pending.ifStored = append(d.pending.ifStored, answer...)
	d.endDatagram()
	return nil
}

// WhenStored calls do once the reports that the running handler has made are stored, and never if they are refused.
// Call it after Report. Over UDP, where Report is passed on at once, and under a Host that is no [Confirmer], do does not wait.
func (d *Device) WhenStored(do func()) {
	if _, confirms := d.host.(Confirmer); !confirms || len(d.pending.reports) == 0 {
		do()
		return
	}
	d.pending.whenStored = append(d.pending.whenStored, do)
}

// After calls do once the wait is over, to within a second, unless the connection has closed.
func (d *Device) After(wait time.Duration, do func()) {
	d.tasks = append(d.tasks, task{at: d.now.Add(wait), do: do})
}

// Count adds to the metrics a fault that the protocol has handled itself.
func (d *Device) Count(fault Fault) { d.host.Count(fault) }

// flush passes the current event's output to the host.
func (d *Device) flush() {
	out := d.pending
	d.pending = output{}
	if len(out.reports) > 0 || len(out.ifStored) > 0 {
		d.host.Send(out.reports, out.ifStored, out.ifRefused)
	}
	if len(out.whenStored) == 0 {
		return
	}
	d.host.(Confirmer).Confirm(func(now time.Time) error {
		return d.event(now, func(*Device) error {
			for _, do := range out.whenStored {
				do()
			}
			return nil
		})
	})
}
