package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mooring/mooring/internal/common/text"
)

// An output prints results to standard output, and notices to standard error. It escapes control characters,
// so that no remote party can send commands to the user's tty. It has no buffer: when a method
// returns nil, the line has been written, and the message that it shows may be acknowledged.
type output struct {
	json bool

	mu             sync.Mutex
	stdout, stderr io.Writer
}

func newOutput(cmd *cobra.Command) *output {
	asJSON, _ := cmd.Flags().GetBool("json")
	return &output{json: asJSON, stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr()}
}

// result prints one result: the object with --json, and otherwise the lines.
func (o *output) result(object any, lines ...string) error {
	if o.json {
		return o.object(object)
	}
	var b []byte
	for _, line := range lines {
		b = fmt.Appendln(b, text.Escape(line))
	}
	return o.write(o.stdout, b)
}

func (o *output) object(v any) error {
	line, err := text.JSON(v)
	if err != nil {
		return err
	}
	return o.write(o.stdout, line)
}

// file prints what write produces, such as CSV. It is exact in a file or a pipe, and escaped on a tty.
func (o *output) file(write func(io.Writer) error) error {
	if !isTTY(o.stdout) {
		return write(o.stdout)
	}
	var content strings.Builder
	if err := write(&content); err != nil {
		return err
	}
	return o.result(nil, strings.Split(strings.TrimSuffix(content.String(), "\n"), "\n")...)
}

// notice prints a line of progress or advice to standard error.
func (o *output) notice(format string, args ...any) {
	_ = o.write(o.stderr, fmt.Appendln(nil, text.Escape(fmt.Sprintf(format, args...))))
}

func (o *output) write(w io.Writer, b []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, err := w.Write(b)
	return err
}

// maxNameWidth limits a table's first column, in bytes. An MQTT client chooses its own id, and escaping can
// make that three times as long. One such name would otherwise push all other columns off the screen.
const maxNameWidth = 100

// A table prints results as aligned columns, or as objects with --json.
type table struct {
	out     *output
	heading []string // printed with the first row
	columns *tabwriter.Writer
	wide    []string // the rows that are over maxNameWidth, which follow the others without alignment
	rows    int
	err     error // of the first row that could not be printed
}

func (o *output) table(heading ...string) *table {
	return &table{out: o, heading: heading, columns: tabwriter.NewWriter(o.stdout, 0, 0, 2, ' ', 0)}
}

// row adds one result: the object with --json, and otherwise the cells. If it fails, end returns the error.
func (t *table) row(object any, cells ...any) {
	if t.err != nil {
		return
	}
	t.rows++
	if t.out.json {
		t.err = t.out.object(object)
		return
	}
	if t.rows == 1 {
		fmt.Fprintln(t.columns, strings.Join(t.heading, "\t"))
	}
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(text.Escape(fmt.Sprint(cell)), "-")
	}
	if len(texts[0]) > maxNameWidth {
		t.wide = append(t.wide, strings.Join(texts, "  "))
		return
	}
	_, t.err = fmt.Fprintln(t.columns, strings.Join(texts, "\t"))
}

// end prints the table, or the notice ifEmpty if the table has no rows.
func (t *table) end(ifEmpty string) error {
	if t.rows == 0 {
		t.out.notice("%s", ifEmpty)
	}
	err := cmp.Or(t.err, t.columns.Flush())
	for _, row := range t.wide {
		err = cmp.Or(err, t.out.write(t.out.stdout, fmt.Appendln(nil, row)))
	}
	return err
}

func isTTY(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// plural returns "1 message" or "2 messages".
func plural[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
