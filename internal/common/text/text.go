// Package text handles text from outside the program. It reads files in the encodings and line
// endings that editors produce, and escapes untrusted text so that it is safe to print.
package text

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r without its byte-order mark. If the mark says UTF-16, the text is converted to UTF-8.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadFile returns the text of a file of at most limit bytes.
func ReadFile(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(NewReader(file), limit+1))
	if int64(len(content)) > limit {
		return "", fmt.Errorf("%s is over the limit of %d bytes; check that it is the right file", path, limit)
	}
	return string(content), err
}

// A Line is one line of input, without its LF or CRLF.
type Line struct {
	Number int // from 1
	Text   string
}

var errCRLineEndings = errors.New("the lines end in CR alone, so all would be one; save the text with LF or CRLF")

// Lines yields the lines of r. If a line is longer than limit bytes, it yields an error and stops.
func Lines(r io.Reader, limit int) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		scanner := bufio.NewScanner(NewReader(r))
		scanner.Buffer(nil, limit+len("\r\n"))
		number := 1
		scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			size, line, err := bufio.ScanLines(data, atEOF)
			// If the first line is also the last and contains a CR, the file uses CR as its line ending.
			onlyLine := number == 1 && size > 0 && data[size-1] != '\n'
			if onlyLine && bytes.IndexByte(line, '\r') >= 0 {
				return 0, nil, errCRLineEndings
			}
			return size, line, err
		})
		for ; scanner.Scan() && len(scanner.Bytes()) <= limit; number++ {
			if !yield(Line{Number: number, Text: scanner.Text()}, nil) {
				return
			}
		}
		err := scanner.Err()
		if errors.Is(err, bufio.ErrTooLong) || len(scanner.Bytes()) > limit {
			err = fmt.Errorf("line %d is over the limit of %d bytes; split it", number, limit)
		}
		if err != nil {
			yield(Line{Number: number}, err)
		}
	}
}

// Escape returns s as one line that cannot control a tty: control
// characters, direction marks and invalid bytes appear as Go escapes.
func Escape(s string) string {
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if Visible(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// Visible reports whether a tty displays r without acting on it. The zero-width joiner and
// non-joiner count as visible, because Persian text and emoji need them.
func Visible(r rune) bool { return strconv.IsGraphic(r) || r == '\u200c' || r == '\u200d' }
