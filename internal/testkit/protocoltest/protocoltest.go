// Package protocoltest runs a device protocol with no gateway, on a clock of its own.
package protocoltest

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

// A Conn is one connection, and the device.Host around it.
type Conn struct {
	Now     time.Time
	Refused string // an id that is not allowed
	Full    bool   // reports are refused

	ID      string
	Reports []device.Report
	Faults  []device.Fault
	Err     error // that closed it

	t       testing.TB
	driver  *device.Driver
	written []byte
}

// Open accepts a connection.
func Open(t testing.TB, p *device.Protocol) *Conn {
	c := &Conn{t: t, Now: time.Date(2025, 1, 2, 3, 4, 5, 0, time.UTC)}
	c.driver = device.NewDriver(p, (*host)(c), device.Options{})
	c.after(c.driver.Accept(c.Now))
	return c
}

func (c *Conn) after(err error) []byte {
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
	return c.after(c.driver.Read(c.Now, data))
}

// Wait lets time pass, calling Tick only when Next says, and returns what is written.
func (c *Conn) Wait(d time.Duration) (written []byte) {
	end := c.Now.Add(d)
	for next := c.driver.Next(); !next.IsZero() && !next.After(end) && c.Err == nil; next = c.driver.Next() {
		c.Now = next
		written = append(written, c.after(c.driver.Tick(c.Now))...)
	}
	c.Now = end
	return written
}

// An Outcome is how a command has ended, if it has.
type Outcome struct {
	Ends   int
	Answer device.Message
	Err    error
}

// Command starts one that expires after life, unless that is 0. It returns what is written at once.
func (c *Conn) Command(m device.Message, life time.Duration) ([]byte, *Outcome) {
	var expires time.Time
	if life != 0 {
		expires = c.Now.Add(life)
	}
	o := new(Outcome)
	return c.after(c.driver.Command(c.Now, m, expires, func(answer device.Message, err error) { *o = Outcome{o.Ends + 1, answer, err} })), o
}

// Want checks bytes against hex digits, among which spaces do not count.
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

// Hex decodes digits, among which spaces do not count.
func Hex(digits string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

type host Conn

func (h *host) Addr() netip.AddrPort     { return netip.MustParseAddrPort("192.0.2.1:4000") }
func (h *host) Secret(id string) []byte  { return bytes.Repeat([]byte(id[len(id)-1:]), 32) }
func (h *host) Login(id string)          { h.ID = id }
func (h *host) Count(fault device.Fault) { h.Faults = append(h.Faults, fault) }

func (h *host) Check(id string) error {
	if id == h.Refused {
		return device.ErrRefused
	}
	return nil
}

func (h *host) Send(reports []device.Report, ifKept, ifRefused []byte) {
	if h.Full && len(reports) > 0 {
		h.written = append(h.written, ifRefused...)
	} else {
		h.Reports, h.written = append(h.Reports, reports...), append(h.written, ifKept...)
	}
}
