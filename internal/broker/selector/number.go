package selector

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Regular expressions for Java's numeric literals. Underscores may appear between digits.
const (
	digits    = `[0-9](?:[0-9_]*[0-9])?`
	hexDigits = `[0-9a-fA-F](?:[0-9a-fA-F_]*[0-9a-fA-F])?`
	exponent  = `[+-]?` + digits

	integerPattern  = `(?:` + digits + `|0[xX]` + hexDigits + `|0[bB][01](?:[01_]*[01])?)[lL]?`
	floatPattern    = `(?:` + digits + `(?:\.(?:` + digits + `)?)?|\.` + digits + `)(?:[eE]` + exponent + `)?[fFdD]?`
	hexFloatPattern = `0[xX](?:` + hexDigits + `\.?|(?:` + hexDigits + `)?\.` + hexDigits + `)[pP]` + exponent + `[fFdD]?`
)

var leadingNumber = func() *regexp.Regexp {
	re := regexp.MustCompile(`^(?:` + integerPattern + `|` + floatPattern + `|` + hexFloatPattern + `)`)
	re.Longest()
	return re
}()

var (
	errNotOctal   = errors.New("begins with 0, so it is octal and cannot hold 8 or 9; remove the leading zeros")
	errLongRange  = errors.New("does not fit in a 64-bit integer; write it with a decimal point or an exponent")
	errFloatRange = errors.New("is out of range; keep it between 4.9E-324 and 1.7E308, or with an F between 1.4E-45 and 3.4E38")
)

func startsNumber(text string) bool {
	text = strings.TrimPrefix(text, ".")
	return text != "" && '0' <= text[0] && text[0] <= '9'
}

func scanNumber(rest string) (symbol, string, error) {
	text := leadingNumber.FindString(rest)
	if tail := leadingWord(rest[len(text):]); tail != "" && classify(tail) == symName {
		return symEnd, "", fmt.Errorf("%s is neither a number nor a name; write a number such as 42, 0x2A or 4.2E1, or a 'string'",
			quote(text+tail))
	}
	return symNumber, text, nil
}

// parseNumber returns the value of a scanned literal. It handles a preceding minus sign itself,
// because the most negative 64-bit integer cannot be written as the negation of a positive one.
func parseNumber(literal string, negative bool) (value, error) {
	text := strings.ToLower(strings.ReplaceAll(literal, "_", ""))
	floatMarkers := ".efd"
	if strings.HasPrefix(text, "0x") {
		floatMarkers = "p"
	}
	var v value
	var err error
	if strings.ContainsAny(text, floatMarkers) {
		v, err = parseFloat(text)
	} else {
		v, err = parseInteger(text, negative)
	}
	if err != nil {
		return value{}, fmt.Errorf("%s %w", quote(literal), err)
	}
	if negative {
		v = negate(v)
	}
	return v, nil
}

func parseInteger(text string, negative bool) (value, error) {
	text, suffixed := strings.CutSuffix(text, "l")
	decimal := text[0] != '0'
	if !decimal && !strings.ContainsAny(text, "xb") && strings.ContainsAny(text, "89") {
		return value{}, errNotOctal
	}
	n, err := strconv.ParseUint(text, 0, 64)
	isMinInt64 := n == 1<<63 && negative
	maySetSignBit := suffixed && !decimal // as in Java, a hexadecimal, octal or binary literal with an L may
	fits := n < 1<<63 || isMinInt64 || maySetSignBit
	if err != nil || !fits {
		return value{}, errLongRange
	}
	return long(int64(n)), nil
}

func parseFloat(text string) (value, error) {
	bits := 64
	if strings.HasSuffix(text, "f") {
		bits = 32
	}
	f, err := strconv.ParseFloat(strings.TrimRight(text, "fd"), bits)
	if err != nil || (f == 0 && !spellsZero(text)) {
		return value{}, errFloatRange
	}
	return double(f), nil
}

// spellsZero reports whether a literal is exactly zero, as opposed to so small that it rounds to zero.
func spellsZero(text string) bool {
	text, hex := strings.CutPrefix(text, "0x")
	rest := strings.TrimLeft(text, "0.")
	if hex {
		return rest[0] == 'p'
	}
	return !startsNumber(rest)
}
