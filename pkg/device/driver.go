package device

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"runtime/debug"
	"slices"
	"time"
)

// maxFrameAge is how long the rest of a frame may take to arrive.
const maxFrameAge = 30 * time.Second

// A Host is the world around one connection: the gateway, or a protocol's test.
// Device has the meaning of Addr, Check, Secret, Login and Count.
type Host interface {
	Addr() netip.AddrPort
	Check(id string) error
	Secret(id string) []byte
	Login(id string)
	Count(Fault)
	// Send keeps the reports, if any, all or none. Once they would survive a crash
	// it writes ifKept, and if they are refused ifRefused. Calls take effect in order.
	Send(reports []Report, ifKept, ifRefused []byte)
}

// Options are a listener's changes to a Protocol. Zero values change nothing.
type Options struct {
	Zone    *time.Location // in place of the Protocol's
	Timeout time.Duration  // in place of each Handler's
	Tries   int            // of a command; 3 by default
}

// A Driver runs a Protocol for one connection. It has no goroutine and reads no
// clock: its owner makes one call at a time, and calls Close after any error.
type Driver struct {
	device  Device
	partial []byte    // the start of a frame
	since   time.Time // when that began to arrive
}

// A PanicError is what a Driver returns for a protocol's panic.
type PanicError struct {
	Value any
	Stack []byte
}

func (p *PanicError) Error() string { return fmt.Sprintf("its protocol panicked: %v", p.Value) }

// NewDriver returns a Driver whose first call is to be Accept.
func NewDriver(p *Protocol, host Host, options Options) *Driver {
	options.Zone, options.Tries = cmp.Or(options.Zone, p.Zone, time.UTC), cmp.Or(options.Tries, 3)
	return &Driver{device: Device{protocol: p, host: host, options: &options}}
}

// event runs the protocol's code, and then does what that asked for.
func (r *Driver) event(now time.Time, run func(*Device) error) (err error) {
	d := &r.device
	d.now = now
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{value, debug.Stack()}
		}
	}()
	err = run(d)
	d.flush()
	return err
}

// Accept tells of the connection.
func (r *Driver) Accept(now time.Time) error {
	return r.event(now, func(d *Device) error {
		if d.protocol.Accepted == nil {
			return nil
		}
		return d.protocol.Accepted(d)
	})
}

// Read takes the next bytes of the connection, cut anywhere.
func (r *Driver) Read(now time.Time, data []byte) error {
	return r.event(now, func(*Device) error { return r.split(data, false) })
}

// split handles the frames that data completes, and keeps the rest. With stale,
// no more is expected of a frame that has begun.
func (r *Driver) split(data []byte, stale bool) error {
	d, p := &r.device, r.device.protocol
	older := len(r.partial)
	if older > 0 {
		data = append(r.partial, data...)
	}
	r.partial = nil
	var last error // so that a run of bad bytes counts once
	for len(data) > 0 {
		f, n, err := p.Split(data)
		if n == 0 && err == nil {
			if !stale && len(data) < p.MaxFrame {
				break
			}
			if p.Unmarked {
				d.Count(Unfinished)
				return errors.New("it left a frame unfinished")
			}
			n, err = 1, Unfinished // a good frame may start anywhere in it
		}
		fault, skip := err.(Fault) //nolint:errorlint // a wrapped Fault is another error
		switch {
		case err == nil:
			if err := d.handle(f); err != nil {
				return err
			}
		case !skip:
			d.Count(Malformed)
			return err
		case last == nil || fault == BadCheck:
			d.Count(fault)
		}
		n = max(n, 1)
		data, older, last = data[n:], older-n, err
	}
	if older <= 0 {
		r.since = d.now
	}
	if len(data) > 0 {
		r.partial = slices.Clone(data)
	}
	return nil
}

func (d *Device) handle(f Frame) (err error) {
	p := d.protocol
	if p.Read != nil {
		err = p.Read(d, &f)
	}
	if up := p.Handlers[f.Type].Up; err == nil && up != nil {
		err = up(d, f)
	} else if err == nil {
		err = UnknownType
		if p.Unknown != nil {
			p.Unknown(d, f)
		}
	}
	if fault, ok := errors.AsType[Fault](err); ok {
		d.Count(fault)
		return nil
	} else if errors.Is(err, ErrHandled) {
		return nil
	}
	return err
}

// Command starts an Agent's command, and calls done once with its outcome. Unless
// expires is zero, nothing of it is sent from then on.
func (r *Driver) Command(now time.Time, m Message, expires time.Time, done func(answer Message, err error)) error {
	return r.event(now, func(d *Device) error {
		d.start(&Command{Message: m, expires: expires, done: done})
		return nil
	})
}

// Next returns when Tick has work, or the zero time for never.
func (r *Driver) Next() (next time.Time) {
	consider := func(t time.Time) {
		if !t.IsZero() && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	if r.partial != nil {
		consider(r.since.Add(maxFrameAge))
	}
	for _, c := range r.device.commands {
		consider(c.expires)
		if c.frame != nil {
			consider(c.timer.Next())
		}
	}
	for _, t := range r.device.later {
		consider(t.at)
	}
	return next
}

// Tick does what is due. Calling it early is harmless.
func (r *Driver) Tick(now time.Time) error {
	return r.event(now, func(d *Device) error {
		for _, c := range slices.Clone(d.commands) {
			c.tick()
		}
		tasks := d.later
		d.later = nil
		for _, t := range tasks {
			if now.Before(t.at) {
				d.later = append(d.later, t)
			} else {
				t.do()
			}
		}
		if r.partial != nil && now.Sub(r.since) >= maxFrameAge {
			return r.split(nil, true)
		}
		return nil
	})
}

// Close fails the commands in progress with ErrGone, and tells the protocol.
func (r *Driver) Close(now time.Time, cause error) error {
	return r.event(now, func(d *Device) error {
		d.failAll(ErrGone)
		if d.protocol.Closed != nil {
			d.protocol.Closed(d, cause)
		}
		d.reports, d.ifKept, d.ifRefused = nil, nil, nil
		return nil
	})
}
