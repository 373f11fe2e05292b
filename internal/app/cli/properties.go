package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mooring/mooring/pkg/agent"
)

// properties is the value of --prop. Each use of the flag adds one entry.
type properties map[string]any

func (properties) Type() string   { return "property" }
func (properties) String() string { return "" }

func (p properties) Set(s string) error {
	key, given, ok := strings.Cut(s, "=")
	kind := "string"
	if i := strings.LastIndexByte(key, ':'); i >= 0 {
		key, kind = key[:i], key[i+1:]
	}
	key = strings.TrimSpace(key)
	if !ok || key == "" {
		return errors.New("write KEY=TEXT, or KEY:long=5 for a number")
	}
	if _, repeated := p[key]; repeated {
		return fmt.Errorf("%s is given twice; keep one", key)
	}
	value, err := parseProperty(strings.ToLower(strings.TrimSpace(kind)), given)
	p[key] = value
	return err
}

// parseProperty converts the text of a property to the type that has the given name.
func parseProperty(kind, given string) (any, error) {
	trimmed := strings.TrimSpace(given)
	switch kind {
	case "string":
		return given, nil
	case "byte":
		return parseInteger[int8](kind, given, 8)
	case "short":
		return parseInteger[int16](kind, given, 16)
	case "int":
		return parseInteger[int32](kind, given, 32)
	case "long":
		return parseInteger[int64](kind, given, 64)
	case "float":
		return parseReal[float32](kind, given, 32)
	case "double":
		return parseReal[float64](kind, given, 64)
	case "bool":
		flag, err := strconv.ParseBool(trimmed)
		if err != nil {
			return nil, fmt.Errorf("%q is not a bool; give true or false", given)
		}
		return flag, nil
	case "char":
		if utf8.RuneCountInString(given) != 1 {
			return nil, fmt.Errorf("%q is not a char; give one character", given)
		}
		return agent.Char([]rune(given)[0]), nil
	case "null":
		if trimmed != "" {
			return nil, fmt.Errorf("a null has no value, and %q is one; write KEY:null=", given)
		}
		return nil, nil
	}
	return nil, fmt.Errorf("%q is not a property type; use long, double, bool or string, or else byte, short, int, float, char or null", kind)
}

func parseInteger[T int8 | int16 | int32 | int64](kind, given string, bits int) (any, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(given), 10, bits)
	if err != nil {
		return nil, fmt.Errorf("%q is not a %s; give a whole number that fits %d bits", given, kind, bits)
	}
	return T(n), nil
}

func parseReal[T float32 | float64](kind, given string, bits int) (any, error) {
	x, err := strconv.ParseFloat(strings.TrimSpace(given), bits)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return nil, fmt.Errorf("%q is not a %s; give a finite number such as 0.5", given, kind)
	}
	return T(x), nil
}
