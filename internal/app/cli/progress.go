package cli

import (
	"fmt"
	"strings"
	"time"
)

// A progressBar redraws one line on a terminal. Elsewhere it prints a line a second, if there is news.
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
	case isTerminal(b.out.stderr):
		_ = b.out.write(b.out.stderr, fmt.Appendf(nil, "\r%-79s", line))
	case done == total || line != b.last && time.Since(b.drawn) >= time.Second:
		b.drawn, b.last = time.Now(), line
		b.out.remark("%s", line)
	}
}

func (b *progressBar) end() {
	if isTerminal(b.out.stderr) {
		b.out.remark("")
	}
}
