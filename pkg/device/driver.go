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

const (
	// maxFrameAge is how long the rest of a frame may take to arrive after its first byte.
	maxFrameAge = 30 * time.Second
	// defaultTries applies if Options.Tries is zero.
	defaultTries = 3
)

// A Host is what a [Driver] needs from its environment, which is the gateway or a protocol's test.
// Addr, Check, Secret, Login and Count back the [Device] methods of the same names.
type Host interface {
	Addr() netip.AddrPort
	Check(id string) error
	Secret(id string) []byte
	Login(id string)
	Count(Fault)
	// Send stores the reports, if there are any, atomically. Once they would survive a crash, it writes
	// ifKept to the device. If they are refused, it writes ifRefused instead. Calls take effect in order.
	Send(reports []Report, ifKept, ifRefused []byte)
}

// Options are a listener's overrides of a Protocol's defaults. A zero value overrides nothing.
type Options struct {
	Zone    *time.Location // overrides Protocol.Zone
	Timeout time.Duration  // overrides each Handler.Timeout
	Tries   int            // how many times a command's frame is sent; 3 by default
	Network Network        // TCP by default
}

// A Driver runs a Protocol for one connection. It has no goroutine and reads no clock.
// Its owner makes one call at a time, and calls Close after any error.
type Driver struct {
	device       Device
	partial      []byte    // the start of an unfinished frame
	partialSince time.Time // when the first byte of partial arrived
}

// A PanicError is the error that a Driver returns when its protocol panics.
type PanicError struct {
	Value any
	Stack []byte
}

func (p *PanicError) Error() string { return fmt.Sprintf("its protocol panicked: %v", p.Value) }

// NewDriver returns a Driver for a new connection. Call Accept first.
func NewDriver(p *Protocol, host Host, options Options) *Driver {
	options.Zone = cmp.Or(options.Zone, p.Zone, time.UTC)
	options.Tries = cmp.Or(options.Tries, defaultTries)
	options.Network = cmp.Or(options.Network, TCP)
	return &Driver{device: Device{protocol: p, host: host, options: &options}}
}

func (r *Driver) event(now time.Time, run func(*Device) error) error { return r.device.event(now, run) }

// event runs protocol code and then flushes its output. It turns a panic into an error.
func (d *Device) event(now time.Time, run func(*Device) error) (err error) {
	d.now = now
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	err = run(d)
	d.flush()
	return err
}

// Accept tells the protocol about the new connection.
func (r *Driver) Accept(now time.Time) error {
	return r.event(now, func(d *Device) error {
		if d.protocol.Accepted == nil {
			return nil
		}
		return d.protocol.Accepted(d)
	})
}

// Read handles the next bytes from the connection. They may begin and end in the middle of a frame.
func (r *Driver) Read(now time.Time, data []byte) error {
	return r.event(now, func(*Device) error { return r.split(data, false) })
}

// split handles the frames that data completes, and saves the remainder in r.partial.
// If stale is set, an unfinished frame has timed out and is treated as bad input.
func (r *Driver) split(data []byte, stale bool) error {
	d := &r.device
	p := d.protocol
	older := len(r.partial) // how many bytes of data arrived before this call
	if older > 0 {
		data = append(r.partial, data...)
	}
	r.partial = nil
	var last error // the previous result of Split, so that a run of bad bytes counts as one fault
	for len(data) > 0 {
		if gap := d.gap(data); gap > 0 {
			data = data[gap:]
			older -= gap
			continue
		}
		f, n, err := p.Split(data)
		if n == 0 && err == nil {
			if !stale && len(data) < p.MaxFrame {
				break
			}
			if p.Unmarked {
				d.Count(Unfinished)
				return errors.New("it left a frame unfinished")
			}
			n, err = 1, Unfinished // skip only one byte, because a good frame may start at any later one
		}
		fault, skip := err.(Fault) //nolint:errorlint // a wrapped Fault is another error
		switch {
		case err == nil:
			if err := d.handle(f, data[:min(n, len(data))]); err != nil {
				return err
			}
		case !skip:
			d.Count(Malformed)
			return err
		case last == nil || fault == BadCheck:
			d.Count(fault)
		}
		n = max(n, 1)
		data = data[n:]
		older -= n
		last = err
	}
	if older <= 0 {
		r.partialSince = d.now
	}
	if len(data) > 0 {
		r.partial = slices.Clone(data)
	}
	return nil
}

func (d *Device) gap(data []byte) int {
	if d.protocol.Gap == nil {
		return 0
	}
	return d.protocol.Gap(d, data)
}

// handle passes a frame to the protocol. It returns only the errors that close the connection.
func (d *Device) handle(f Frame, raw []byte) error {
	_, err := d.handleFrame(f, raw)
	return err
}

// handleFrame is handle, and also returns the frame's fault, which it has counted.
func (d *Device) handleFrame(f Frame, raw []byte) (Fault, error) {
	err := d.dispatch(&f)
	fault, faulty := errors.AsType[Fault](err)
	if faulty {
		d.Count(fault)
	}
	if observer, ok := d.host.(Observer); ok {
		observer.Observe(Observation{Raw: raw, Frame: f, Fault: fault, Reports: d.reported, Skipped: d.skipped})
	}
	d.reported = nil
	d.skipped = nil
	if faulty || errors.Is(err, ErrHandled) {
		return fault, nil
	}
	return "", err
}

func (d *Device) dispatch(f *Frame) error {
	p := d.protocol
	if p.Read != nil {
		if err := p.Read(d, f); err != nil {
			return err
		}
	}
	if up := p.Handlers[f.Type].Up; up != nil {
		return up(d, *f)
	}
	if p.Unknown != nil {
		p.Unknown(d, *f)
	}
	return UnknownType
}

// Command starts an Agent's command, and calls done once with the outcome. No frame of the
// command is sent at or after expires, unless that is zero.
func (r *Driver) Command(now time.Time, m Message, expires time.Time, done func(answer Message, err error)) error {
	return r.event(now, func(d *Device) error {
		d.start(&Command{Message: m, expires: expires, done: done})
		return nil
	})
}

// Next returns when Tick next has work to do, or the zero time if it has none.
func (r *Driver) Next() (next time.Time) {
	consider := func(t time.Time) {
		if !t.IsZero() && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	if r.partial != nil {
		consider(r.partialSince.Add(maxFrameAge))
	}
	for _, c := range r.device.commands {
		consider(c.expires)
		if c.frame != nil {
			consider(c.timer.Next())
		}
	}
	for _, t := range r.device.tasks {
		consider(t.at)
	}
	return next
}

// Tick handles what is due: retries, expiries, calls scheduled by After, and a stale frame. Calling it early is harmless.
func (r *Driver) Tick(now time.Time) error {
	return r.event(now, func(d *Device) error {
		for _, c := range slices.Clone(d.commands) {
			c.tick()
		}
		tasks := d.tasks
		d.tasks = nil
		for _, t := range tasks {
			if now.Before(t.at) {
				d.tasks = append(d.tasks, t)
			} else {
				t.do()
			}
		}
		if r.partial != nil && now.Sub(r.partialSince) >= maxFrameAge {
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
		d.pending = output{} // there is no connection to write to
		return nil
	})
}
