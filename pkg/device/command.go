package device

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/retry"
)

const (
	// maxCommands bounds the commands in progress on one device, and so the depth of a chain of Then calls.
	maxCommands = 64
	// defaultTimeout applies if neither the listener nor the Handler sets a timeout.
	defaultTimeout = 10 * time.Second
)

// A Command is one command to a device, from its request until its answer.
type Command struct {
	Message
	Device *Device
	// State is for the protocol's own use.
	State any

	timeout time.Duration        // the first wait for an answer
	expires time.Time            // zero for never
	done    func(Message, error) // nil once the command has ended
	child   *Command             // the command started by Then that this one is waiting for

	// These fields are set by Send.
	key   uint32
	frame []byte // nil unless the command is waiting for the device's answer
	timer retry.Timer
	held  bool // by Hold
}

// Start runs a command that the protocol itself originates, and calls done once with the outcome.
func (d *Device) Start(m Message, done func(answer Message, err error)) {
	d.start(&Command{Message: m, done: done})
}

func (d *Device) start(c *Command) {
	h := d.protocol.Handlers[c.Type]
	c.Device = d
	c.timeout = cmp.Or(d.options.Timeout, h.Timeout, defaultTimeout)
	switch {
	case h.Down == nil:
		c.Fail(fmt.Errorf("%s has no command of type %q; %s", d.protocol.Name, c.Type, d.protocol.commandTypes()))
	case c.expired():
		c.Fail(ErrExpired)
	case len(d.commands) >= maxCommands:
		c.Fail(ErrBusy)
	default:
		d.commands = append(d.commands, c)
		c.checkProgress(h.Down(c))
	}
}

// checkProgress is called with the result of Handler.Down or of a Then callback. It fails the command if that
// returned an error, or left the command with nothing to wait for, in which case it would never end.
func (c *Command) checkProgress(err error) {
	if err != nil {
		c.Fail(err)
	} else if c.done != nil && c.frame == nil && c.child == nil && !c.held {
		c.Fail(fmt.Errorf("the handler of %q neither sent nor answered anything", c.Type))
	}
}

// commandTypes lists the protocol's commands, as advice for an error message.
func (p *Protocol) commandTypes() string {
	types := slices.DeleteFunc(slices.Sorted(maps.Keys(p.Handlers)), func(t string) bool { return p.Handlers[t].Down == nil })
	if len(types) == 0 {
		return "it takes none"
	}
	return "use " + strings.Join(types, ", ")
}

// Send writes a frame to the device, and repeats it until the command ends or its tries run out.
// The key is a value that the answer will carry, such as a serial number; see [Device.Awaiting].
func (c *Command) Send(key uint32, frame []byte) {
	if c.done == nil {
		return
	}
	d := c.Device
	waits := []time.Duration{0, c.timeout}
	for n := 2; n <= d.options.Tries; n++ {
		waits = append(waits, waits[n-1]*time.Duration(n))
	}
	c.key = key
	c.frame = frame
	c.held = false
	c.timer = retry.Timer{Waits: waits}
	c.timer.Reset(d.now, d.options.Tries)
	c.tick()
}

// Hold makes the command wait, without sending anything, until it expires or the protocol ends it. It is for a device that can
// be given a command only in the answer to one of its own frames. The handler of that frame finds it with [Device.Awaiting].
func (c *Command) Hold(key uint32) {
	if c.done != nil {
		c.key = key
		c.held = true
		c.frame = nil
	}
}

// Awaiting returns the command that was sent with this key and has no answer yet, or nil.
func (d *Device) Awaiting(key uint32) *Command {
	for _, c := range d.commands {
		if (c.frame != nil || c.held) && c.key == key {
			return c
		}
	}
	return nil
}

// Then starts another command and passes its answer to next, which must continue this command
// as a Handler.Down would. If the other command fails, so does this one.
func (c *Command) Then(m Message, next func(answer Message) error) {
	if c.done == nil {
		return
	}
	c.frame = nil
	c.held = false
	c.child = &Command{Message: m, expires: c.expires, done: func(answer Message, err error) {
		c.child = nil
		if err == nil {
			err = next(answer)
		}
		c.checkProgress(err)
	}}
	c.Device.start(c.child)
}

// Reply ends the command with its answer. Only the first Reply or Fail counts.
func (c *Command) Reply(answer Message) { c.end(answer, nil) }

// ReplyPosition replies with a position, in the same form as the messages on topic:positions.
func (c *Command) ReplyPosition(p Position) {
	d := c.Device
	c.end(Report{Position: p, Terminal: d.name, Protocol: d.protocol.Name, Received: d.now}.message())
}

// Fail ends the command without an answer.
func (c *Command) Fail(cause error) { c.end(Message{}, cause) }

func (c *Command) end(answer Message, err error) {
	d := c.Device
	done := c.done
	if done == nil {
		return
	}
	c.done = nil
	c.frame = nil
	d.commands = slices.DeleteFunc(d.commands, func(other *Command) bool { return other == c })
	if c.child != nil {
		c.child.Fail(ErrExpired)
	}
	done(answer, err)
}

func (c *Command) expired() bool { return !c.expires.IsZero() && !c.Device.now.Before(c.expires) }

// tick fails the command if its time is up, or sends its frame if a try is due.
func (c *Command) tick() {
	switch now := c.Device.now; {
	case c.expired():
		c.Fail(ErrExpired)
	case c.frame == nil:
	case c.timer.RunOut(now):
		c.Fail(fmt.Errorf("%w after %d tries", ErrNoAnswer, c.timer.Tries()))
	case c.timer.Try(now):
		c.Device.Write(c.frame)
	}
}

func (d *Device) failAll(cause error) {
	for _, c := range slices.Clone(d.commands) {
		c.Fail(cause)
	}
}
