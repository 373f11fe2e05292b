// Package devicetest runs a [device.Protocol] without a gateway or a socket, on a fake clock.
// A test feeds it bytes, and checks what it writes and reports. Mooring's own protocols are tested with it.
//
//	c := devicetest.Open(t, myProtocol())
//	answer := c.Read(devicetest.Hex("7878 0d01 …"))
//	c.WantJSON(`"lat":-35`)
//	c.WantEvents("sos")
package devicetest

import (
	"bytes"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// A Conn is one tracker's connection. It also plays the gateway, as the protocol's device.Host.
type Conn struct {
	// The test sets these.
	Now     time.Time
	Refused string            // an id that is not allowed
	Full    bool              // whether reports are refused, as by a full queue
	Options map[string]string // for device.Device.Option

	// These record what the protocol has done.
	ID       string          // under which the tracker logged in
	Reports  []device.Report // those that have a place
	Absent   []device.Report // the others
	Events   []string        // the alarms that the gateway would raise
	Skipped  []string        // see device.Device.Skip
	Refusals []string        // the reasons given to device.Device.Refuse
	Faults   []device.Fault
	Err      error // the error that closed the connection

	t        testing.TB
	protocol *device.Protocol
	driver   *device.Driver
	network  device.Network
	alarms   device.AlarmState
	written  []byte
}

// Open accepts a connection.
func Open(t testing.TB, p *device.Protocol) *Conn {
	if p.Request != nil {
		return open(t, p, device.HTTP)
	}
	return open(t, p, device.TCP)
}

// OpenUDP is Open for a device whose calls of Read are datagrams.
func OpenUDP(t testing.TB, p *device.Protocol) *Conn { return open(t, p, device.UDP) }

func open(t testing.TB, p *device.Protocol, network device.Network) *Conn {
	c := &Conn{t: t, protocol: p, network: network, Options: make(map[string]string), Now: time.Date(2025, 1, 2, 3, 4, 5, 0, time.UTC)}
	c.driver = device.NewDriver(p, (*host)(c), device.Options{Network: network})
	c.finish(c.driver.Accept(c.Now))
	return c
}

// finish takes the result of a call to the driver. It closes the connection on an error, and returns what the call wrote.
func (c *Conn) finish(err error) []byte {
	if err != nil && c.Err == nil {
		c.Err = err
		_ = c.driver.Close(c.Now, err) // the first error is the one that counts
	}
	written := c.written
	c.written = nil
	return written
}

// Read gives the protocol bytes, and returns what it writes.
func (c *Conn) Read(data []byte) []byte {
	if c.Err != nil {
		return nil
	}
	if c.network == device.UDP {
		return c.finish(c.driver.ReadDatagram(c.Now, data))
	}
	return c.finish(c.driver.Read(c.Now, data))
}

// Request gives the protocol an HTTP request. It returns the body of the response, or why the request is refused.
func (c *Conn) Request(r *device.Request) ([]byte, error) {
	id, f, err := c.protocol.Request(r)
	if err != nil {
		return nil, err
	}
	fault, err := c.driver.ReadRequest(c.Now, id, f, r.Body)
	body := c.finish(err)
	if fault != "" {
		return nil, fault
	}
	return body, err
}

// Wait lets time pass, calling Tick only when Next says, and returns what is written.
func (c *Conn) Wait(d time.Duration) (written []byte) {
	end := c.Now.Add(d)
	for next := c.driver.Next(); !next.IsZero() && !next.After(end) && c.Err == nil; next = c.driver.Next() {
		c.Now = next
		written = append(written, c.finish(c.driver.Tick(c.Now))...)
	}
	c.Now = end
	return written
}

// An Outcome is how a command has ended, if it has.
type Outcome struct {
	Ends   int // how often it has ended, which must be once at most
	Answer device.Message
	Err    error
}

// Command starts a command that expires after life, or never if life is 0. It returns what the protocol
// writes at once, and an Outcome that is filled in when the command ends.
func (c *Conn) Command(m device.Message, life time.Duration) ([]byte, *Outcome) {
	var expires time.Time
	if life != 0 {
		expires = c.Now.Add(life)
	}
	o := new(Outcome)
	end := func(answer device.Message, err error) { *o = Outcome{Ends: o.Ends + 1, Answer: answer, Err: err} }
	return c.finish(c.driver.Command(c.Now, m, expires, end)), o
}

// Want checks bytes against hex digits, which may have spaces between them.
func (c *Conn) Want(got []byte, want string) {
	c.t.Helper()
	if !bytes.Equal(got, Hex(want)) {
		c.t.Errorf("got %x, want %s", got, want)
	}
}

// WantFaults checks the faults since it was last called.
func (c *Conn) WantFaults(want ...device.Fault) {
	c.t.Helper()
	if !slices.Equal(c.Faults, want) {
		c.t.Errorf("counted %q, want %q", c.Faults, want)
	}
	c.Faults = nil
}

// WantEvents checks the alarms that were raised since it was last called. Those of one frame are in the order of their constants.
func (c *Conn) WantEvents(want ...string) {
	c.t.Helper()
	if !slices.Equal(c.Events, want) {
		c.t.Errorf("raised %q, want %q", c.Events, want)
	}
	c.Events = nil
}

// WantJSON checks that the last report's body holds each of the parts.
func (c *Conn) WantJSON(parts ...string) {
	c.t.Helper()
	if len(c.Reports) == 0 {
		c.t.Fatal("nothing was reported")
	}
	body, err := c.Reports[len(c.Reports)-1].AppendJSON(nil)
	for _, part := range parts {
		if !strings.Contains(string(body), part) {
			c.t.Errorf("the report is %s (%v), want %s in it", body, err, part)
		}
	}
}

// Hex decodes hex digits, which may have spaces between them.
func Hex(digits string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

// A host is the Conn as the driver sees it.
type host Conn

func (h *host) Addr() netip.AddrPort     { return netip.MustParseAddrPort("192.0.2.1:4000") }
func (h *host) Secret(id string) []byte  { return bytes.Repeat([]byte(id[len(id)-1:]), 32) }
func (h *host) Login(id string)          { h.ID = id }
func (h *host) Count(fault device.Fault) { h.Faults = append(h.Faults, fault) }

func (h *host) Option(key string) string     { return h.Options[key] }
func (h *host) Zone() *time.Location         { return nil }
func (h *host) Observe(o device.Observation) { h.Skipped = append(h.Skipped, o.Skipped...) }

func (h *host) Confirm(stored func(time.Time) error) {
	if h.Full {
		return
	}
	if err := stored(h.Now); err != nil {
		h.t.Errorf("after the reports were stored: %v", err)
	}
}

func (h *host) Refuse(_, reason string) { h.Refusals = append(h.Refusals, reason) }

func (h *host) Check(id string) error {
	if id == h.Refused {
		return device.ErrRefused
	}
	return nil
}

func (h *host) Send(reports []device.Report, ifStored, ifRefused []byte) {
	if h.Full && len(reports) > 0 {
		h.written = append(h.written, ifRefused...)
		return
	}
	h.written = append(h.written, ifStored...)
	for _, r := range reports {
		var raised device.Alarms
		raised, h.alarms = h.alarms.Apply(r.Position)
		h.Events = append(h.Events, raised.Names()...)
		if r.Absent {
			h.Absent = append(h.Absent, r)
		} else {
			h.Reports = append(h.Reports, r)
		}
	}
}
