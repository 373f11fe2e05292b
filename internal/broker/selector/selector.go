// Package selector compiles and evaluates the message selectors of Jakarta Messaging, section 3.8.1.
//
// The scanner cuts the text into tokens, the parser builds a tree and checks what can be known of its
// types, and Match walks that tree. docs/selectors.md describes the language.
package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// MaxLength is the most bytes that a selector may have.
	MaxLength = 256 << 10
	// MaxDepth is how deep parentheses, NOT and signs may nest. Chains such as a OR b OR c do not nest.
	MaxDepth = 256
)

// A Selector is a compiled condition on a message. The nil Selector matches every message.
type Selector struct {
	text string
	root *node
}

// An Error says where and why Compile refused a selector.
type Error struct {
	Column int    // in characters from the start of the text, which is column 1
	Cause  string // what is wrong, and the remedy
}

func (e *Error) Error() string {
	return fmt.Sprintf("bad selector at column %d: %s", e.Column, e.Cause)
}

// Compile parses text. Blank text gives the nil Selector. Any error is an *Error.
func Compile(text string) (*Selector, error) {
	rest, converts := strings.CutPrefix(text, Converting)
	p := parser{scanner: scanner{text: rest}}
	root := p.selector()
	switch {
	case p.err != nil:
		return nil, p.err
	case root == nil:
		return nil, nil
	case converts:
		root.convert(classCondition)
	}
	return &Selector{text: text, root: root}, nil
}

// Match reports whether the selector is true of a message; false and unknown both fail to match.
//
// lookup returns the header field or property of that name as a bool, int64, float64 or string. Anything
// else, such as nil, is NULL. It may be asked for one name several times. Match is safe for concurrent use
// and allocates nothing.
func (s *Selector) Match(lookup func(identifier string) any) bool {
	return s == nil || s.root.test(lookup) == yes
}

// String returns the text that was compiled, or "" for the nil Selector.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}

// columnAt returns the column of the character that holds the given byte of text.
func columnAt(text string, offset int) (column int) {
	for start := range text + " " { // the space gives the end of the text a column of its own
		if start <= offset {
			column++
		}
	}
	return column
}

// quote shortens and escapes a piece of a selector so that it can appear in an error.
func quote(piece string) string {
	const most = 32
	if utf8.RuneCountInString(piece) > most {
		return fmt.Sprintf("%.*q...", most, piece)
	}
	return fmt.Sprintf("%q", piece)
}
