package selector

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A symbol is a kind of token. Keywords and operators also name the operation of a node.
type symbol uint8

const (
	symEnd symbol = iota
	symName
	symString
	symNumber
	symTrue
	symFalse
	symNull
	symNot
	symAnd
	symOr
	symBetween
	symLike
	symEscape
	symIn
	symIs
	symEqual
	symUnequal
	symLess
	symLessOrEqual
	symGreater
	symGreaterOrEqual
	symPlus
	symMinus
	symTimes
	symDivide
	symOpen
	symClose
	symComma
)

func (s symbol) isKeyword() bool    { return symTrue <= s && s <= symIs }
func (s symbol) isComparison() bool { return symEqual <= s && s <= symGreaterOrEqual }

var keywords = map[string]symbol{
	"TRUE": symTrue, "FALSE": symFalse, "NULL": symNull, "NOT": symNot, "AND": symAnd, "OR": symOr,
	"BETWEEN": symBetween, "LIKE": symLike, "ESCAPE": symEscape, "IN": symIn, "IS": symIs,
}

var operators = map[string]symbol{
	"=": symEqual, "<>": symUnequal, "<": symLess, "<=": symLessOrEqual, ">": symGreater, ">=": symGreaterOrEqual,
	"+": symPlus, "-": symMinus, "*": symTimes, "/": symDivide, "(": symOpen, ")": symClose, ",": symComma,
}

// commonMistakes holds the remedy for each piece of syntax that people bring from other languages and from word processors.
var commonMistakes = map[string]string{
	"==": "write =", "!=": "write <>", "≠": "write <>",
	"=>": "write >=", "≥": "write >=", "=<": "write <=", "≤": "write <=",
	"&&": "write AND", "&": "write AND", "||": "write OR", "|": "write OR", "!": "write NOT",
	"=~": "use LIKE", "~": "use LIKE", "[": "use parentheses", "{": "use parentheses",
	`"`: useSingleQuotes, "`": useSingleQuotes, "‘": useSingleQuotes, "’": useSingleQuotes,
	"“": useSingleQuotes, "”": useSingleQuotes,
	"%":  "put a LIKE pattern in single quotes, and write a remainder as a - a / b * b",
	".":  "a name holds only letters, digits, _ and $",
	"/*": "remove the comment",
}

const (
	useSingleQuotes = "put strings in straight single quotes, as in 'text', and names in none"
	whiteSpace      = " \t\f\r\n"
	byteOrderMark   = "\uFEFF"
)

type token struct {
	symbol symbol
	offset int    // in bytes
	text   string // as written
}

// unquoted returns the content of a string literal.
func (t token) unquoted() string {
	return strings.ReplaceAll(t.text[1:len(t.text)-1], "''", "'")
}

// A scanner reads one token at a time. It keeps the first error and from then on reports the end of the
// text, so the parser unwinds without checking for errors at each step.
type scanner struct {
	text string
	tok  token // the current token
	err  *Error
}

func (s *scanner) fail(offset int, format string, args ...any) {
	if s.err == nil {
		s.err = &Error{Column: columnAt(s.text, offset), Cause: fmt.Sprintf(format, args...)}
	}
	s.tok = token{symbol: symEnd, offset: len(s.text)}
}

// failHere fails at the current token.
func (s *scanner) failHere(format string, args ...any) { s.fail(s.tok.offset, format, args...) }

// start checks the text as a whole and reads its first token.
func (s *scanner) start() {
	if len(s.text) > MaxLength {
		s.fail(MaxLength, "the selector has %d bytes and the limit is %d; shorten it", len(s.text), MaxLength)
		return
	}
	for offset, r := range s.text {
		if r == utf8.RuneError && !strings.HasPrefix(s.text[offset:], string(utf8.RuneError)) {
			s.fail(offset, "byte %#x is not valid UTF-8; encode the selector as UTF-8", s.text[offset])
			return
		}
	}
	if strings.HasPrefix(s.text, byteOrderMark) {
		s.tok.offset = len(byteOrderMark)
	}
	s.next()
}

// next advances by one token, and returns the token that was current.
func (s *scanner) next() token {
	last := s.tok
	rest := strings.TrimLeft(s.text[last.offset+len(last.text):], whiteSpace)
	offset := len(s.text) - len(rest)
	sym, text, err := scan(rest)
	s.tok = token{symbol: sym, offset: offset, text: text}
	if err != nil {
		s.failHere("%v", err)
	}
	return last
}

// accept moves past the current token if it is sym.
func (s *scanner) accept(sym symbol) bool {
	if s.tok.symbol != sym {
		return false
	}
	s.next()
	return true
}

// scan returns the token that rest begins with.
func scan(rest string) (symbol, string, error) {
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		return symEnd, "", nil
	case first == '\'':
		return scanString(rest)
	case startsName(first):
		word := leadingWord(rest)
		return classify(word), word, nil
	case startsNumber(rest):
		return scanNumber(rest)
	}
	for _, text := range []string{rest[:min(2, len(rest))], string(first)} { // try the longer operator first
		if sym, ok := operators[text]; ok {
			return sym, text, nil
		}
		if remedy, ok := commonMistakes[text]; ok {
			return symEnd, "", fmt.Errorf("selectors have no %s; %s", text, remedy)
		}
	}
	if unicode.IsSpace(first) {
		return symEnd, "", fmt.Errorf("%U does not count as white space; use a plain space", first)
	}
	return symEnd, "", fmt.Errorf("unexpected character %#U; remove it or put it in a 'string'", first)
}

func scanString(rest string) (symbol, string, error) {
	end := 0
	for strings.HasPrefix(rest[end:], "'") { // a doubled quote is scanned as two adjacent strings
		length := strings.IndexByte(rest[end+1:], '\'')
		if length < 0 {
			return symEnd, "", fmt.Errorf("the string %s never ends; close it with ', and write a quote inside it as ''", quote(rest))
		}
		end += length + 2
	}
	return symString, rest[:end], nil
}

// classify tells a keyword from a name. Only ASCII letters are case-insensitive, so "ın" and "iſ" are names.
func classify(word string) symbol {
	if len(word) == utf8.RuneCountInString(word) {
		if sym, ok := keywords[strings.ToUpper(word)]; ok {
			return sym
		}
	}
	return symName
}

// startsName and continuesName follow Java's rules for identifiers, but reject the invisible characters
// that Java ignores. Here those would make a name that looks right and never matches.
func startsName(r rune) bool {
	return unicode.IsLetter(r) || unicode.In(r, unicode.Nl, unicode.Sc, unicode.Pc)
}

func continuesName(r rune) bool {
	return startsName(r) || unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc)
}

func leadingWord(text string) string {
	return text[:len(text)-len(strings.TrimLeftFunc(text, continuesName))]
}
