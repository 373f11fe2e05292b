// Package device is what a maker's TCP protocol implements, so that its terminals
// appear in Mooring as Agents.
//
// A [Protocol] is a function that finds frames in bytes, and a table of handlers.
// Sockets, goroutines, locks and timers belong to the gateway. All calls for one
// device are serial, none may block, and a panic closes that device alone.
//
// Give a Protocol to server.New. docs/devices.md builds one step by step.
package device

import (
	"errors"
	"time"
)

// A Protocol describes one maker's devices. Name, MaxFrame and Split are required.
type Protocol struct {
	// Name is what the setting devices calls it. Its devices are reachable as NAME/ID.
	Name string

	// Split looks at the bytes that no frame has used yet, and returns one of:
	//
	//	a frame, its length, nil   the frame at the start of data
	//	_, 0, nil                  the frame is unfinished: ask again with more
	//	_, n, a Fault              skip n bytes, and count them
	//	_, _, any other error      the stream is out of step: close the connection
	//
	// It keeps no state, so it gives the same frames wherever the reads were cut.
	Split func(data []byte) (Frame, int, error)
	// MaxFrame is the most bytes that a frame takes on the wire.
	MaxFrame int
	// Unmarked says that frames have no mark to find the next one by. One that stays
	// unfinished then closes the connection, where otherwise it is skipped.
	Unmarked bool

	// Handlers are mounted by message type: that of a Frame, or of a command.
	Handlers map[string]Handler

	// Accepted, if set, is the first call for a connection. An error closes it.
	Accepted func(d *Device) error
	// Read, if set, sees each frame before its handler. An error, taken as one of
	// Handler.Up would be, keeps it from that handler.
	Read func(d *Device, f *Frame) error
	// Unknown, if set, gets the frames that no handler takes. They are counted anyway.
	Unknown func(d *Device, f Frame)
	// Closed, if set, is the last call for a connection.
	Closed func(d *Device, cause error)

	// Shared lets many connections log in with one id. Each gets a temporary name.
	Shared bool
	// Zone is that of the devices' clocks, unless the listener sets one. Nil means UTC.
	Zone *time.Location
	// Idle is how long a device may be silent, unless the listener says. Zero means ten minutes.
	Idle time.Duration
	// Service, if set, answers Agents' requests to mooring/NAME. Its calls may overlap.
	Service func(now time.Time, request Message) (Message, error)
}

// A Frame is one message from a device. Its bytes are valid only during a call.
type Frame struct {
	Type   string // chooses the handler
	Serial int    // the device's count of its frames, if it keeps one
	Header []byte // for the protocol's own use
	Body   []byte
}

// A Handler deals with one type of message, in either direction or both.
type Handler struct {
	// Up takes a frame from the device. A Fault is counted; any other error closes
	// the connection, after what was written has gone out.
	Up func(d *Device, f Frame) error
	// Down starts a command. It calls one of Send, Then, Reply and Fail, or returns
	// an error, which fails the command.
	Down func(c *Command) error
	// Timeout is how long Send first waits for an answer, unless the listener says.
	// The second wait is twice as long, the third three times the second, and so on.
	// Zero means ten seconds.
	Timeout time.Duration
}

// A Message is a command from an Agent, or its answer.
type Message struct {
	Type string
	Body []byte
	// Properties hold strings, booleans and numbers. They arrive as string, bool, int64 and float64.
	Properties map[string]any
}

// A Fault is bad input that is counted and passed over.
type Fault string

// The faults, as mooring_devices_faults_total labels them.
const (
	Noise       Fault = "noise"      // bytes outside any frame
	BadCheck    Fault = "check"      // a frame whose check or length is wrong
	Malformed   Fault = "malformed"  // a frame whose body makes no sense
	UnknownType Fault = "unknown"    // a frame that no handler takes
	Unfinished  Fault = "unfinished" // a frame that grew too large or too old
	Stranger    Fault = "stranger"   // a frame from a device that has not logged in
	Unasked     Fault = "unasked"    // an answer that no command waits for
)

func (f Fault) Error() string { return "bad input from a device: " + string(f) }

// Why a command, a login or a request to a Service fails.
var (
	ErrNoAnswer = errors.New("the device did not answer")
	ErrExpired  = errors.New("the command expired")
	ErrGone     = errors.New("the device's connection closed")
	ErrBusy     = errors.New("the device has too many commands in progress")
	ErrRefused  = errors.New("the device is not allowed")
	// ErrNotFound from a Service reaches the Agent as "nobody there".
	ErrNotFound = errors.New("not found")
	// ErrHandled from Protocol.Read means that the frame needs nothing more.
	ErrHandled = errors.New("the frame is dealt with")
)
