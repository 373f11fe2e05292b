package selector

import (
	"strings"
	"unicode/utf8"
)

// A pattern is a LIKE pattern, split at each % into segments. A segment matches a fixed number of characters.
//
// The first segment must begin the text and the last must end it. Each segment between them is matched at
// its leftmost position, which leaves the most text for the rest. Matching therefore never backtracks, and
// at worst takes time proportional to the product of the two lengths.
type pattern []segment

// A segment is literal text in which the byte anyCharacter stands for _.
type segment string

// anyCharacter is a byte that never occurs in UTF-8, and so never in a selector.
const anyCharacter = "\xff"

// compilePattern parses a LIKE pattern. The escape character, if not "", has effect only before _, % or itself.
func compilePattern(text, escape string) pattern {
	var p pattern
	var current strings.Builder
	for text != "" {
		char, rest := cutCharacter(text)
		following, afterwards := cutCharacter(rest)
		switch {
		case char == escape && (following == "_" || following == "%" || following == escape):
			current.WriteString(following)
			rest = afterwards
		case char == "%":
			p = append(p, segment(current.String()))
			current.Reset()
		case char == "_":
			current.WriteString(anyCharacter)
		default:
			current.WriteString(char)
		}
		text = rest
	}
	return append(p, segment(current.String()))
}

func (p pattern) matches(text string) bool {
	text, ok := p[0].cutPrefix(text)
	if !ok || len(p) == 1 {
		return ok && text == ""
	}
	for _, r := range p[1 : len(p)-1] {
		text, ok = r.cutThrough(text)
		if !ok {
			return false
		}
	}
	return p[len(p)-1].isSuffixOf(text)
}

// cutPrefix returns the rest of text after r, if text begins with r.
func (r segment) cutPrefix(text string) (rest string, ok bool) {
	for i := range len(r) {
		switch {
		case text == "":
			return "", false
		case r[i] == anyCharacter[0]:
			_, text = cutCharacter(text)
		case r[i] == text[0]:
			text = text[1:]
		default:
			return "", false
		}
	}
	return text, true
}

// cutThrough returns what follows the first occurrence of r in text.
func (r segment) cutThrough(text string) (rest string, ok bool) {
	lead, _, _ := strings.Cut(string(r), anyCharacter)
	for len(text) >= len(r) {
		start := strings.Index(text, lead)
		if start < 0 {
			break
		}
		if rest, ok := r.cutPrefix(text[start:]); ok {
			return rest, true
		}
		_, text = cutCharacter(text[start:])
	}
	return "", false
}

// isSuffixOf reports whether text ends with r.
func (r segment) isSuffixOf(text string) bool {
	start := len(text)
	for range r {
		_, size := utf8.DecodeLastRuneInString(text[:start])
		start -= size
	}
	_, ok := r.cutPrefix(text[start:])
	return ok
}

func cutCharacter(text string) (char, rest string) {
	_, size := utf8.DecodeRuneInString(text)
	return text[:size], text[size:]
}
