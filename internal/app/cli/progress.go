package cli

import (
	"fmt"
	"strings"
	"time"
)

// A progressBar shows progress on standard error. On a tty it redraws one line. Elsewhere it prints
// a new line when the text has changed, at most once a second, and always when the work is complete.
type progressBar struct {
	out   *output
	drawn time.Time
	last  string
}

func (b *progressBar) draw(done, total int, label string) {
	const width = 30
	full := width * done / total
	line := "[" + strings.Repeat("#", full) + strings.Repeat("-", width-full) + "] " + label
	switch {
	case isTTY(b.out.stderr):
		_ = b.out.write(b.out.stderr, fmt.Appendf(nil, "\r%-79s", line))
	case done == total || line != b.last && time.Since(b.drawn) >= time.Second:
		b.drawn = time.Now()
		b.last = line
		b.out.notice("%s", line)
	}
}

// clear removes the bar from a tty, so that a result can take its place.
func (b *progressBar) clear() {
	if isTTY(b.out.stderr) {
		_ = b.out.write(b.out.stderr, fmt.Appendf(nil, "\r%79s\r", ""))
	}
}

func (b *progressBar) end() {
	if isTTY(b.out.stderr) {
		b.out.notice("")
	}
}
