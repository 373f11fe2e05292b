// Package device is the interface for adding a vendor's protocol to Mooring, over TCP, TLS, UDP or HTTP. The devices that
// speak the protocol then appear as ordinary clients, which report positions and answer commands.
//
// A [Protocol] is a function that finds frames in bytes, and a table of handlers. The gateway owns
// the sockets, goroutines, locks and timers. Calls for one device never overlap, and must not block.
// A panic closes only that device's connection.
//
// Pass a Protocol to server.New to serve it, or to package devicetest to test it without a network.
// docs/adding-a-protocol.md builds one step by step.
package device

import (
	"errors"
	"time"
)

// A Protocol describes one vendor's protocol. Name and MaxFrame are required, and Split, Datagram or Request.
type Protocol struct {
	// Name selects the protocol in the devices setting. Its devices are reachable as NAME/ID.
	Name string

	// Split examines the bytes that are not yet part of a frame, and returns one of:
	//
	//	a frame, its length, nil   the frame at the start of data
	//	_, 0, nil                  the frame is unfinished: call again with more data
	//	_, n, a Fault              skip n bytes, and count the fault
	//	_, _, any other error      the stream cannot be resynchronised: close the connection
	//
	// Split must be stateless, so that it finds the same frames however the stream is divided into reads.
	Split func(data []byte) (Frame, int, error)
	// Gap, if set, is called before each Split. It returns how many bytes at the start of data are to be expected between
	// frames, such as line ends. They are skipped, and are no fault. Unlike Split, it may depend on the frames before.
	Gap func(d *Device, data []byte) int
	// Datagram, if set, takes the place of Split over UDP. It returns the one frame that a datagram holds, or a Fault.
	// A protocol whose frames are the same over UDP as over TCP does not need it.
	Datagram func(data []byte) (Frame, error)
	// Request, if set, makes the listener an HTTP server. It returns the id of a request's device, and the request as a frame.
	// Its error is the text of a 400 response. It may be called concurrently.
	//
	// The gateway logs the device in, and calls the frame's handler. It responds once the handler's reports are
	// stored, with all that the protocol has written since the last response. A Fault from the handler gives a 400 response.
	Request func(r *Request) (id string, f Frame, err error)
	// MaxFrame is the largest size of a frame on the wire, in bytes.
	MaxFrame int
	// Unmarked says that frames have no start marker by which to find the next one. A frame that stays
	// unfinished then closes the connection. Otherwise such a frame is skipped.
	Unmarked bool

	// Handlers holds the handler for each Frame.Type and for each command's Message.Type.
	Handlers map[string]Handler

	// Accepted, if set, is the first call for a connection. An error closes the connection.
	Accepted func(d *Device) error
	// Read, if set, sees each frame before its handler does, and may change it. If Read returns an
	// error, the handler is not called, and the error is treated like one from Handler.Up.
	Read func(d *Device, f *Frame) error
	// Unknown, if set, receives the frames that have no handler. They still count as UnknownType, and the gateway passes them on.
	Unknown func(d *Device, f Frame)
	// Closed, if set, is the last call for a connection.
	Closed func(d *Device, cause error)

	// Options are those that [Device.Option] can be asked for, by their keys in lower case.
	Options map[string]Option

	// Shared lets many connections log in with one id. Each gets a temporary name.
	Shared bool
	// Zone is the time zone of the devices' clocks. A listener can override it. Nil means UTC.
	Zone *time.Location
	// Idle is how long a device may be silent. A listener can override it. Zero means ten minutes.
	Idle time.Duration
	// Service, if set, answers Agents' requests to mooring/NAME. It may be called concurrently.
	Service func(now time.Time, request Message) (Message, error)
}

// A Frame is one message from a device. Its byte slices are valid only during the call that receives it.
type Frame struct {
	Type   string // chooses the handler
	Serial int    // the frame's serial number, if the protocol has one
	Header []byte // for the protocol's own use
	Body   []byte
}

// A Handler deals with one type of message, in either direction or both.
type Handler struct {
	// Up handles a frame from the device. If it returns a Fault, the fault is counted. Any other
	// error closes the connection, after the frames already written have been sent.
	Up func(d *Device, f Frame) error
	// Down starts a command to the device. It must call one of the Command's methods Send, Hold, Then,
	// Reply and Fail, or return an error, which fails the command.
	Down func(c *Command) error
	// Timeout is how long Command.Send first waits for an answer. A listener can override it.
	// The second wait is twice as long, the third is three times the second, and so on.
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

// A Fault is bad input that is counted and skipped. The connection stays open.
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

// The errors with which a command, a login or a request to a Service fails.
var (
	ErrNoAnswer = errors.New("the device did not answer")
	ErrExpired  = errors.New("the command expired")
	ErrGone     = errors.New("the device's connection closed")
	ErrBusy     = errors.New("the device has too many commands in progress")
	ErrRefused  = errors.New("the device is not allowed")
	// ErrNotFound, returned by a Service, reaches the Agent as "nobody there".
	ErrNotFound = errors.New("not found")
	// ErrHandled, returned by Protocol.Read, means that the frame needs no further handling.
	ErrHandled = errors.New("the frame is dealt with")
)
