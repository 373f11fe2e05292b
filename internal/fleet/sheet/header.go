package sheet

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/mooring/mooring/internal/fleet/label"
)

// The header must be within the first maxHeaderLines lines and maxHeaderBytes bytes.
const (
	maxHeaderLines = 20
	maxHeaderBytes = 1 << 20
)

var (
	errNoHeader = errors.New(`no column is headed "name"; start the file with a header such as name,site,floor`)
	// separatorHint is a first line with which a file tells Excel its separator.
	separatorHint = regexp.MustCompile(`^(?i)"?sep=([^"\n\x00\x{FFFD}])"?[,;\t]*\n`)
)

// A header is the row that names a sheet's columns.
type header struct {
	line      int // from 1
	offset    int // of that line in the file
	separator rune
	keys      []string // for each column, as keyOf gives it; the last is not empty
}

// findHeader returns the first row that has a cell "name". The separator is the one that gives it such a cell.
func findHeader(content string) (header, error) {
	content = content[:min(len(content), maxHeaderBytes)]
	separators := []rune{',', ';', '\t'}
	if hint := separatorHint.FindStringSubmatch(content); hint != nil {
		separators = []rune(hint[1])
	}
	h := header{line: 1}
	for line := range strings.Lines(content) {
		for _, h.separator = range separators {
			cells, err := newCSVReader(content[h.offset:], h.separator).Read()
			h.keys = keysOf(cells)
			if err == nil && line != "\n" && slices.Contains(h.keys, nameColumn) {
				return h, nil
			}
		}
		if h.line == maxHeaderLines {
			break
		}
		h.line++
		h.offset += len(line)
	}
	return header{}, errNoHeader
}

func newCSVReader(content string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(content))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = !unicode.IsSpace(separator) // It would also drop the tabs between empty cells.
	return reader
}

// keysOf returns the keys of a header's cells, up to the last that is not empty.
func keysOf(cells []string) (keys []string) {
	for _, cell := range cells {
		keys = append(keys, keyOf(cell))
	}
	for len(keys) > 0 && keys[len(keys)-1] == "" {
		keys = keys[:len(keys)-1]
	}
	return keys
}

// keyOf turns a heading such as "Serial Number" or "serial-number" into serial_number.
func keyOf(heading string) string {
	words := strings.FieldsFunc(strings.ToLower(heading), func(r rune) bool { return unicode.IsSpace(r) || r == '-' })
	return strings.Join(words, "_")
}

// check refuses two columns with one key, and a row above the header that may be a terminal's and not a title.
func (h header) check(content string) error {
	columns := make(map[string]int)
	for i, key := range h.keys {
		if first, twice := columns[key]; twice {
			return fmt.Errorf("line %d: columns %d and %d are both %.70q; rename or remove one", h.line, first+1, i+1, key)
		}
		if key != "" {
			columns[key] = i
		}
	}
	hasTitle := false
	for i, line := range strings.Split(content[:h.offset], "\n") {
		cells, _ := newCSVReader(line, h.separator).Read() // A title need not be valid CSV.
		filled := len(slices.DeleteFunc(cells, isBlank))
		if filled == 0 || separatorHint.MatchString(line+"\n") {
			continue
		}
		// With a single column, a title cannot be told from a name, so only the first row counts as one.
		if filled >= len(columns) && (filled > 1 || hasTitle) {
			return fmt.Errorf("line %d: this looks like a terminal's row, but the header is on line %d; move the header to the top", i+1, h.line)
		}
		hasTitle = true
	}
	return nil
}

// checkKeys refuses a heading that cannot be a label's key. The gateway would blame the first row for it.
func (h header) checkKeys() error {
	for i, key := range h.keys {
		if err := label.CheckKey(key); isLabel(key) && err != nil {
			return fmt.Errorf("line %d: column %d: %w", h.line, i+1, err)
		}
	}
	return nil
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

// isLabel reports whether the column with this key holds a label.
func isLabel(key string) bool {
	return key != "" && key != nameColumn && !strings.HasPrefix(key, statePrefix)
}
