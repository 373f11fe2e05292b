package selector

import "strings"

// IsIdentifier reports whether a selector can name a property by this word.
func IsIdentifier(word string) bool {
	kind, text, err := scan(word)
	return err == nil && kind == symName && text == word
}

// And returns the text of a selector that matches what both s and the condition do. s may be nil.
// It takes a compiled Selector because only then are its parentheses known to be balanced.
func And(s *Selector, condition string) string {
	if s == nil {
		return condition
	}
	text, converts := strings.CutPrefix(s.text, Converting)
	text = "(" + text + ") AND (" + condition + ")"
	if converts {
		return Converting + text
	}
	return text
}

var likeEscaper = strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`, "'", "''", "*", "%")

// Like returns the condition that a property matches a pattern whose only wildcard is *, for any run of characters.
func Like(identifier, pattern string) string {
	return identifier + " LIKE '" + likeEscaper.Replace(pattern) + `' ESCAPE '\'`
}

// Texts returns the identifiers that must equal a constant text for the selector to match, each with that text.
func (s *Selector) Texts() map[string]string {
	constants := make(map[string]value)
	if s != nil {
		s.root.collectEqualities(constants)
	}
	texts := make(map[string]string)
	for identifier, constant := range constants {
		if constant.kind == kindString {
			texts[identifier] = constant.text
		}
	}
	return texts
}
