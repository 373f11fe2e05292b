package frame

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MaxHeaders bounds the number of headers in a frame.
const MaxHeaders = 1000

// Why a stream cannot be read further. No error quotes a header's value, which may be a passcode.
var (
	ErrMalformed = errors.New("malformed frame")
	ErrTooLarge  = errors.New("frame too large")
)

// A Parser cuts a byte stream into frames, resuming at any byte. It looks at each byte
// once, and holds memory only for what has arrived. Its fields may change between frames.
type Parser struct {
	Version Version
	MaxHead int // the command and the headers, in bytes
	MaxBody int

	data    []byte // not yet parsed
	scanned int    // how much of data has been searched for the end of a line or a body

	// These describe the frame that is being read.
	frame  *Frame
	head   int  // the size of its command and headers so far
	crlf   bool // Its command ended in CR LF.
	inBody bool
	length int // from content-length, or -1
}

// Feed adds a copy of data to what Next reads.
func (p *Parser) Feed(data []byte) { p.data = append(p.data, data...) }

// Held returns about how many bytes it keeps of frames that Next has yet to return.
func (p *Parser) Held() int { return p.head + len(p.data) }

// Next returns the next frame, or nil until that has arrived whole. With an error
// it returns what it has of the frame, if anything, and must not be called again.
func (p *Parser) Next() (*Frame, error) {
	for !p.inBody {
		line, whole := p.cut('\n')
		if p.head+len(line) >= p.MaxHead {
			return p.frame, fmt.Errorf("%w: its command and headers take over %d bytes; move some into the body", ErrTooLarge, p.MaxHead)
		}
		if !whole && bytes.IndexByte(line[p.scanned:], 0) < 0 {
			p.scanned = len(line)
			return nil, nil
		}
		if err := p.line(line); err != nil {
			return p.frame, err
		}
	}
	body, whole, err := p.body()
	if err != nil {
		return p.frame, err
	}
	if !whole {
		return nil, nil
	}
	f := p.frame
	f.Body = body
	p.frame = nil
	p.head = 0
	p.inBody = false
	return f, nil
}

// cut takes the bytes before the delimiter. If that has not arrived, it returns all bytes without taking them.
func (p *Parser) cut(delimiter byte) (_ []byte, whole bool) {
	if i := bytes.IndexByte(p.data[p.scanned:], delimiter); i >= 0 {
		return p.take(p.scanned + i), true
	}
	return p.data, false
}

// take returns the first n bytes, and drops the one after them.
func (p *Parser) take(n int) []byte {
	taken := p.data[:n:n]
	p.data = p.data[n+1:]
	p.scanned = 0
	if len(p.data) == 0 {
		p.data = nil
	}
	return taken
}

func (p *Parser) line(raw []byte) error {
	line, crlf := bytes.CutSuffix(raw, []byte("\r"))
	if p.frame != nil && p.Version == V11 && !p.crlf { // In STOMP 1.1, a carriage return is part of the value.
		line = raw
	}
	switch {
	case bytes.IndexByte(line, 0) >= 0:
		return fmt.Errorf("%w: a NUL comes before the blank line that ends the headers; "+
			"if the frame before has a NUL in its body, give it a content-length", ErrMalformed)
	case !utf8.Valid(line):
		return fmt.Errorf("%w: its command and headers must be UTF-8", ErrMalformed)
	case p.frame == nil && len(line) == 0: // a heart-beat
		return nil
	case p.frame == nil:
		p.frame = &Frame{Command: string(line), Headers: make([]Header, 0, 6)}
		p.crlf = crlf
		p.head = len(raw) + 1
		return nil
	case len(line) == 0:
		return p.endHead()
	}
	p.head += len(raw) + 1
	return p.header(string(line))
}

func (p *Parser) header(line string) error {
	number := len(p.frame.Headers) + 1
	name, value, found := strings.Cut(line, ":")
	if !found || name == "" {
		return fmt.Errorf("%w: header %d is not NAME:VALUE; put a blank line before the body", ErrMalformed, number)
	}
	if number > MaxHeaders {
		return fmt.Errorf("%w: it has over %d headers; move some into the body", ErrTooLarge, MaxHeaders)
	}
	version := p.Version
	if version == Unagreed && p.frame.Command == "STOMP" { // Of the first frame's two names, only CONNECT has no escapes.
		version = V12
	}
	if version == V10 { // Its specification writes a space after the colon, and its clients do either.
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	}
	name, nameOK := version.unescape(name)
	value, valueOK := version.unescape(value)
	if !nameOK || !valueOK {
		return fmt.Errorf(`%w: header %d has an escape that STOMP %s does not define; write a backslash as \\`, ErrMalformed, number, version)
	}
	p.frame.Headers = append(p.frame.Headers, Header{name, value})
	return nil
}

func (v Version) unescape(s string) (_ string, ok bool) {
	if v == Unagreed || v == V10 || !strings.Contains(s, `\`) {
		return s, true
	}
	var b strings.Builder
	for {
		before, after, escaped := strings.Cut(s, `\`)
		b.WriteString(before)
		if !escaped {
			return b.String(), true
		}
		i := strings.Index(`\ncr`, after[:min(len(after), 1)])
		if after == "" || i < 0 || after[0] == 'r' && v == V11 {
			return "", false
		}
		b.WriteByte("\\\n:\r"[i])
		s = after[1:]
	}
}

func (p *Parser) endHead() error {
	p.inBody = true
	p.length = -1
	given, ok := p.frame.Lookup("content-length")
	if !ok {
		return nil
	}
	n, err := strconv.ParseUint(strings.TrimSpace(given), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return fmt.Errorf("%w: its content-length is not a number; give the body's size in bytes", ErrMalformed)
	case n > uint64(p.MaxBody):
		return p.bodyTooLarge()
	}
	p.length = int(n)
	return nil
}

func (p *Parser) body() (_ []byte, whole bool, _ error) {
	switch {
	case p.length < 0:
		body, whole := p.cut(0)
		if len(body) > p.MaxBody {
			return nil, false, p.bodyTooLarge()
		}
		if !whole {
			p.scanned = len(body)
		}
		return body, whole, nil
	case len(p.data) <= p.length:
		return nil, false, nil
	case p.data[p.length] != 0:
		return nil, false, fmt.Errorf("%w: no NUL follows the %d bytes of its content-length; count bytes, not characters", ErrMalformed, p.length)
	}
	return p.take(p.length), true, nil
}

func (p *Parser) bodyTooLarge() error {
	if p.Version == Unagreed {
		return fmt.Errorf("%w: the first frame must be CONNECT, which has no body", ErrTooLarge)
	}
	return fmt.Errorf("%w: its body is over %d bytes; split it or raise gateway.max-body", ErrTooLarge, p.MaxBody)
}
