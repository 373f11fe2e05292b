package sheet

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/pkg/wire"
)

// Read returns a registration for each row of a sheet, and the line on which that row starts. An empty cell gives an
// empty label, which removes it. Where the file is damaged or could mean two things, the error names the line.
//
// Whether the names and values are valid is for the gateway to say.
func Read(r io.Reader) (registrations []*wire.Registration, lines []int, err error) {
	content, err := readText(r)
	if err != nil {
		return nil, nil, err
	}
	h, err := findHeader(content)
	if err != nil {
		return nil, nil, err
	}
	if err := h.checkKeys(); err != nil {
		return nil, nil, err
	}
	var names nameList
	err = h.eachRow(content, func(line int, cells []string) error {
		if err := names.add(line, cells[slices.Index(h.keys, nameColumn)]); err != nil {
			return err
		}
		labels, err := labelsOf(h.keys, cells)
		registrations = append(registrations, &wire.Registration{Name: names.names[len(names.names)-1], Labels: labels})
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return registrations, names.lines, nil
}

// ReadNames returns the names in a sheet, or in a plain list that has one on each line, and the line of each.
func ReadNames(r io.Reader) (names []string, lines []int, err error) {
	content, err := readText(r)
	if err != nil {
		return nil, nil, err
	}
	var list nameList
	first, _, _ := strings.Cut(strings.TrimSpace(content), "\n")
	h, err := findHeader(content)
	// Further down in a plain list, "name" is a name.
	if err == nil && (len(h.keys) > 1 || isBlank(content[:h.offset]) || strings.ContainsAny(first, ",;\t")) {
		err = h.eachRow(content, func(line int, cells []string) error { return list.add(line, cells[slices.Index(h.keys, nameColumn)]) })
	} else {
		err = list.addLines(content)
	}
	if err != nil {
		return nil, nil, err
	}
	return list.names, list.lines, nil
}

// readText returns a file as UTF-8 whose lines end in LF.
func readText(r io.Reader) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(text.NewReader(r), MaxBytes+1))
	if err != nil {
		return "", err
	}
	if len(raw) > MaxBytes {
		return "", fmt.Errorf("the file is over the limit of %d MiB; split it", MaxBytes>>20)
	}
	content := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(raw))
	number := 0
	for line := range strings.Lines(content) {
		number++
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", fmt.Errorf(`line %d: this is not UTF-8 text; save the file as "CSV UTF-8"`, number)
		}
	}
	if number > maxCells {
		return "", errTooManyCells
	}
	return content, nil
}

var errTooManyCells = fmt.Errorf("the file is over the limit of %d cells; split it, or remove empty rows and columns", maxCells)

// eachRow calls do for each row below the header that is not empty, with one trimmed cell for each key.
func (h header) eachRow(content string, do func(line int, cells []string) error) error {
	if strings.Count(content, string(h.separator))+strings.Count(content, "\n") > maxCells {
		return errTooManyCells
	}
	if err := h.check(content); err != nil {
		return err
	}
	reader := newCSVReader(content[h.offset:], h.separator)
	headings, err := reader.Read()
	for err == nil {
		var cells []string
		cells, err = reader.Read()
		if err != nil || isBlank(strings.Join(cells, "")) {
			continue
		}
		line, _ := reader.FieldPos(0)
		line += h.line - 1
		cells, err = h.fit(cells, len(headings))
		if err == nil {
			err = do(line, cells)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
	if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
		return fmt.Errorf(`line %d: a quotation mark is missing or out of place; put the whole cell in quotes, and write "" for one inside it`,
			malformed.StartLine+h.line-1)
	}
	return nil // The error is io.EOF.
}

// fit trims a row's cells, and checks that they line up with the header, which has width cells with its empty ones.
func (h header) fit(cells []string, width int) ([]string, error) {
	// A surplus cell may be empty only because a separator within a value has moved an empty last cell along.
	if len(cells) < len(h.keys) || len(cells) > width {
		return nil, fmt.Errorf("the header has %d cells, and this row has %d; give one for each column, and put quotes around any that holds %q",
			width, len(cells), h.separator)
	}
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
		if cells[i] != "" && (i >= len(h.keys) || h.keys[i] == "") {
			return nil, fmt.Errorf("%.60q is in column %d, which has no heading; give it one, or empty the column", cells[i], i+1)
		}
	}
	return cells[:len(h.keys)], nil
}

func labelsOf(keys, cells []string) (map[string]string, error) {
	labels := make(map[string]string)
	for i, key := range keys {
		if !isLabel(key) {
			continue
		}
		if err := checkDamage(cells[i]); err != nil {
			return nil, fmt.Errorf("%.70s: %w", key, err)
		}
		if _, err := token.Parse(cells[i]); err == nil {
			return nil, fmt.Errorf("%.70s: this is a token, and every viewer can read a label; remove the column", key)
		}
		labels[key] = unguard(cells[i])
	}
	return labels, nil
}

// A nameList collects the names of a file.
type nameList struct {
	names  []string
	lines  []int
	lineOf map[string]int
}

// add takes the trimmed cell that holds a name.
func (l *nameList) add(line int, cell string) error {
	switch {
	case cell == "":
		return errors.New("the name is empty; give one, or remove the row")
	case notAName.MatchString(cell):
		return fmt.Errorf("this looks like a second header or a row of totals; remove it, or write '%s if that is a terminal's name", cell)
	}
	if err := checkDamage(cell); err != nil {
		return err
	}
	terminal := unguard(cell)
	if first, twice := l.lineOf[terminal]; twice {
		return fmt.Errorf("%.140q is on line %d too, and two terminals cannot share a name; remove one", terminal, first)
	}
	if l.lineOf == nil {
		l.lineOf = make(map[string]int)
	}
	l.lineOf[terminal] = line
	l.names = append(l.names, terminal)
	l.lines = append(l.lines, line)
	return nil
}

// addLines takes a plain list, in which a name may hold a separator.
func (l *nameList) addLines(content string) error {
	for i, line := range strings.Split(content, "\n") {
		cell := strings.TrimSpace(line)
		switch {
		case cell == "":
			continue
		case cell[0] == '"' || len(l.names) == 0 && strings.ContainsAny(cell, ",;\t"):
			return fmt.Errorf("line %d: %.140q looks like a table's row, but %w", i+1, cell, errNoHeader)
		case notAName.MatchString(cell):
			cell = guard(cell)
		}
		if err := l.add(i+1, cell); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}
