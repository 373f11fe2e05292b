// Package frame reads and writes the frames of STOMP 1.0, 1.1 and 1.2.
package frame

import "strings"

// A Version decides how headers are escaped.
type Version string

// The versions. Before one is agreed, in CONNECT and CONNECTED, nothing is escaped. Nor is anything in 1.0.
const (
	Unagreed Version = ""
	V10      Version = "1.0"
	V11      Version = "1.1"
	V12      Version = "1.2"
)

// A Header is one name and its value, unescaped.
type Header struct{ Name, Value string }

// A Frame is a command with its headers and body.
type Frame struct {
	Command string
	Headers []Header // of several with one name, the first counts
	Body    []byte
}

// Lookup returns a header's value, and whether the frame has it.
func (f *Frame) Lookup(name string) (string, bool) {
	for _, h := range f.Headers {
		if h.Name == name {
			return h.Value, true
		}
	}
	return "", false
}

// Get returns a header's value, or "".
func (f *Frame) Get(name string) string {
	value, _ := f.Lookup(name)
	return value
}

// Add adds a header, unless its value is empty.
func (f *Frame) Add(name, value string) *Frame {
	if value != "" {
		f.Headers = append(f.Headers, Header{name, value})
	}
	return f
}

// No version can escape a NUL, which clients take for the end of the frame.
var escapers = map[Version]*strings.Replacer{
	Unagreed: strings.NewReplacer("\x00", "\ufffd", "\n", " ", "\r", " "),
	V10:      strings.NewReplacer("\x00", "\ufffd", "\n", " ", "\r", " "),
	V11:      strings.NewReplacer("\x00", "\ufffd", `\`, `\\`, "\n", `\n`, ":", `\c`),
	V12:      strings.NewReplacer("\x00", "\ufffd", `\`, `\\`, "\n", `\n`, ":", `\c`, "\r", `\r`),
}

// nameEscaper10 keeps a property named "ack:x" or " ack" from passing for the header ack in STOMP 1.0.
var nameEscaper10 = strings.NewReplacer(":", "_", " ", "_", "\t", "_")

// Append appends the frame. A body that may hold a NUL needs its content-length header.
func (f *Frame) Append(b []byte, v Version) []byte {
	escaper := escapers[v]
	b = append(append(b, f.Command...), '\n')
	for _, h := range f.Headers {
		name := escaper.Replace(h.Name)
		if v == V10 {
			name = nameEscaper10.Replace(name)
		}
		b = append(append(b, name...), ':')
		b = append(append(b, escaper.Replace(h.Value)...), '\n')
	}
	return append(append(append(b, '\n'), f.Body...), 0)
}
