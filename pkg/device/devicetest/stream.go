package devicetest

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/mooring/mooring/pkg/device"
)

// WantText checks bytes against text.
func (c *Conn) WantText(got []byte, want string) {
	c.t.Helper()
	if string(got) != want {
		c.t.Errorf("got %q, want %q", got, want)
	}
}

// CheckStream is the body of a fuzz target. It gives a protocol any bytes, one by one and then all at once.
// The protocol must not panic, its reports must be valid, and it must write and report the same both times.
func CheckStream(t testing.TB, p *device.Protocol, stream []byte) {
	t.Helper()
	bytewise := transcript(t, p, stream, 1)
	whole := transcript(t, p, stream, len(stream)+1)
	if !bytes.Equal(bytewise, whole) {
		t.Errorf("byte by byte the protocol gives %q, and at once %q", bytewise, whole)
	}
}

// transcript returns all that a protocol writes and reports when it reads a stream in pieces of one size.
func transcript(t testing.TB, p *device.Protocol, stream []byte, size int) (out []byte) {
	t.Helper()
	c := Open(t, p)
	for piece := range slices.Chunk(stream, size) {
		out = append(out, c.Read(piece)...)
	}
	return append(out, c.CheckReports()...)
}

// CheckReports fails the test if the protocol has panicked, or has made a report that cannot be published. It returns the reports' bodies.
func (c *Conn) CheckReports() (bodies []byte) {
	c.t.Helper()
	if panicked, ok := errors.AsType[*device.PanicError](c.Err); ok {
		c.t.Fatalf("%v\n%s", panicked, panicked.Stack)
	}
	for _, r := range slices.Concat(c.Reports, c.Absent) {
		body, err := r.AppendJSON(nil)
		if err != nil {
			c.t.Fatalf("%+v cannot be published: %v", r, err)
		}
		bodies = append(bodies, body...)
	}
	return bodies
}
