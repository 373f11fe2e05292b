package sheet

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

const apostrophe = "'"

var (
	// roundedNumber is how a spreadsheet saves a long number, such as an IMEI, whose last digits it has dropped.
	roundedNumber = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+(0[5-9]|[1-9]\d\d?)$`)
	// failedFormula is what a spreadsheet saves in place of text that it took for a formula.
	failedFormula = regexp.MustCompile(`^#(NAME\?|REF!|VALUE!|DIV/0!|NUM!|NULL!|ERROR!|N/A|#{3,})$`)
	// notAName is what a repeated header or a row of totals has in the column of names.
	notAName = regexp.MustCompile(`^(?i)(name|(grand |sub)?totals?|sum):?$`)
)

// checkDamage refuses a cell whose text a spreadsheet has lost.
func checkDamage(cell string) error {
	switch {
	case roundedNumber.MatchString(cell):
		return fmt.Errorf("%.60q is a number that a spreadsheet has rounded; format the column as text and enter "+
			"its values again, or put ' before this one if it is right", cell)
	case failedFormula.MatchString(cell):
		return fmt.Errorf("%.60q is a spreadsheet's error; enter the value again as text, or put ' before it if it is right", cell)
	}
	return nil
}

// guard returns the cell for a value. No spreadsheet takes it for a formula, and unguard gives the value back exactly.
//
// It puts an apostrophe before a value that needs one, and after a value that ends in a space, which would be taken for padding.
// What follows a semicolon is guarded too, because in many countries a spreadsheet starts a new cell there.
func guard(value string) string {
	if endsInSpace(value) {
		value += apostrophe
	}
	parts := strings.Split(value, ";")
	for i, part := range parts {
		if startsFormula(part) || i == 0 && wouldBeMisread(value) {
			parts[i] = apostrophe + part
		}
	}
	return strings.Join(parts, ";")
}

// unguard removes only the apostrophes that guard would have added, so a place such as 's-Hertogenbosch keeps its own.
func unguard(cell string) string {
	parts := strings.Split(cell, ";")
	for i, part := range parts {
		if startsFormula(part) || i == 0 && wouldBeMisread(cell) {
			parts[i] = strings.TrimPrefix(part, apostrophe)
		}
	}
	value := strings.Join(parts, ";")
	if endsInSpace(value) {
		return strings.TrimSuffix(value, apostrophe)
	}
	return value
}

// The three functions below look past apostrophes, and so give the same answer for a value and for its cell.

func startsFormula(s string) bool {
	s = strings.TrimLeftFunc(s, func(r rune) bool { return r == '\'' || r == '"' || unicode.IsSpace(r) })
	return strings.IndexAny(s, "=+-@＝＋－＠") == 0
}

// wouldBeMisread reports whether Read would trim the start of s, or take s for damage, a header or a total.
func wouldBeMisread(s string) bool {
	s = strings.TrimLeft(s, apostrophe)
	return strings.IndexFunc(s, unicode.IsSpace) == 0 || checkDamage(s) != nil || notAName.MatchString(s)
}

func endsInSpace(s string) bool {
	s = strings.TrimRight(s, apostrophe)
	return strings.TrimRightFunc(s, unicode.IsSpace) != s
}
