package selector

import (
	"strings"
	"unicode/utf8"
)

// A pattern is a LIKE pattern, cut at each % into runs of a fixed number of characters.
//
// The first run must begin the text and the last must end it. Each run between takes its leftmost place,
// which leaves the most room for the others, so no choice is ever undone and the time is at worst the
// product of the two lengths.
type pattern []run

// A run is literal text in which the byte anyCharacter stands for _.
type run string

// anyCharacter never occurs in UTF-8, which every selector is.
const anyCharacter = "\xff"

// compilePattern reads a LIKE pattern. The escape character, if not "", acts only before _, % or itself.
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
			p = append(p, run(current.String()))
			current.Reset()
		case char == "_":
			current.WriteString(anyCharacter)
		default:
			current.WriteString(char)
		}
		text = rest
	}
	return append(p, run(current.String()))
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
	return p[len(p)-1].ends(text)
}

// cutPrefix returns what follows r, if text begins with it.
func (r run) cutPrefix(text string) (rest string, ok bool) {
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
func (r run) cutThrough(text string) (rest string, ok bool) {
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

// ends reports whether text ends with r.
func (r run) ends(text string) bool {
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
