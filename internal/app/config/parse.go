package config

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

var durationType = reflect.TypeFor[time.Duration]()

// sizeUnits are the suffixes that a whole number may have, the largest first.
var sizeUnits = []struct {
	suffix string
	bytes  int64
}{{"TiB", 1 << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}}

// parseList returns the items of a list. The list may be given as text: [a, b] as in YAML, or just a,b.
// A list of entries, which are structs, can only be written in the first way.
func parseList(given any, ofEntries bool) (items []any, err error) {
	switch given := given.(type) {
	case []any:
		return given, nil
	case map[string]any:
		return nil, errors.New("takes a list; start each entry with a dash")
	case []string: // one text for each use of a flag
		for _, text := range given {
			more, err := parseList(text, ofEntries)
			if err != nil {
				return nil, err
			}
			items = append(items, more...)
		}
		return items, nil
	}
	list := strings.TrimSpace(fmt.Sprint(given))
	// A bracket does not prove that the text is YAML: [::1]:7400 is an address.
	if list == "" || strings.HasPrefix(list, "[") && decodeYAML(list, &items) == nil {
		return items, nil
	}
	if ofEntries { // The text is not quoted, because an entry may hold a secret.
		return nil, errors.New("is not a list of entries; write [{key: value, key: value}]")
	}
	for item := range strings.SplitSeq(list, ",") {
		items = append(items, item)
	}
	return items, nil
}

// parseScalar converts a single value from a flag, a variable or a file to the type of the setting to.
func parseScalar(given any, to reflect.Value) (any, error) {
	switch given.(type) {
	case []any, map[string]any:
		return nil, errors.New("takes one value, not a list or a section; put quotes around text that holds brackets or a colon")
	}
	s := strings.TrimSpace(fmt.Sprint(given))
	switch {
	case to.Type() == durationType:
		return ParseDuration(s)
	case to.CanInt():
		return parseInteger(s, to.Type())
	case to.CanFloat():
		x, err := strconv.ParseFloat(s, 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return nil, fmt.Errorf("%q is not a number; write one such as 0.5", s)
		}
		return x, nil
	case to.Kind() == reflect.Bool:
		switch strings.ToLower(s) {
		case "true", "yes", "on", "1":
			return true, nil
		case "false", "no", "off", "0":
			return false, nil
		}
		return nil, fmt.Errorf("%q is not a truth value; write true or false", s)
	}
	return s, nil
}

// parseInteger reads a decimal number that must fit the signed type target. The number may have
// underscores, an exponent and one of the sizeUnits.
func parseInteger(s string, target reflect.Type) (int64, error) {
	digits := strings.ToLower(strings.ReplaceAll(s, "_", ""))
	scale := int64(1)
	for _, unit := range sizeUnits {
		if rest, ok := strings.CutSuffix(digits, strings.ToLower(unit.suffix)); ok {
			digits, scale = strings.TrimSpace(rest), unit.bytes
			break
		}
	}
	// Programs that generate YAML write a million as 1e+06.
	if x, err := strconv.ParseFloat(digits, 64); err == nil && strings.ContainsAny(digits, ".e") {
		digits = strconv.FormatFloat(x, 'f', -1, 64)
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0, fmt.Errorf("%q is not a whole number; write digits alone or, for bytes, with KiB, MiB, GiB or TiB", s)
	}
	scaled := n * scale
	if err != nil || scaled/scale != n || target.OverflowInt(scaled) {
		return 0, fmt.Errorf("%s is out of range; give a number that fits %v", s, target.Kind())
	}
	return scaled, nil
}

// ParseSize reads a number of bytes, such as 4096 or 16GiB, in the same way as a setting.
func ParseSize(s string) (int64, error) {
	return parseInteger(strings.TrimSpace(s), reflect.TypeFor[int64]())
}

// ParseDuration is time.ParseDuration with a remedy in its errors.
func ParseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if err == nil {
		return d, nil
	}
	if _, err := time.ParseDuration(s + "s"); err == nil && strings.Trim(s, "-.0123456789") == "" {
		return 0, fmt.Errorf("%s has no unit; write %[1]ss for seconds, or use ms, m or h", s)
	}
	return 0, fmt.Errorf("%q is not a duration; write one such as 500ms, 16s, 5m or 720h", s)
}
