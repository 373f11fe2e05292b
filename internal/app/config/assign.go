package config

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

var durationType = reflect.TypeFor[time.Duration]()

var sizeUnits = []struct {
	suffix string
	bytes  int64
}{{"TiB", 1 << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}}

// assign stores what a flag, a variable or a file gave for key. Unlike viper's
// Unmarshal it guesses nothing, and its errors name the key and the remedy.
func assign(key string, dst reflect.Value, given any) error {
	switch {
	case given == nil:
		return nil
	case unmarshaler(dst) != nil:
	case dst.Kind() == reflect.Slice:
		return assignList(key, dst, given)
	case dst.Kind() == reflect.Struct:
		return assignEntry(key, dst, given)
	}
	switch given.(type) {
	case []any, map[string]any:
		return fmt.Errorf("%s: takes one value, not a list or a section; put quotes around text that holds brackets or a colon", key)
	}
	if err := assignText(dst, strings.TrimSpace(fmt.Sprint(given))); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func assignList(key string, dst reflect.Value, given any) error {
	items, err := itemsOf(given, dst.Type().Elem().Kind() == reflect.Struct)
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	dst.Set(reflect.MakeSlice(dst.Type(), len(items), len(items)))
	var errs []error
	for i, item := range items {
		errs = append(errs, assign(fmt.Sprintf("%s[%d]", key, i), dst.Index(i), item))
	}
	return errors.Join(errs...)
}

// itemsOf takes a list, or its text: [a, b] as in YAML, or just a,b.
func itemsOf(given any, ofEntries bool) (items []any, err error) {
	switch given := given.(type) {
	case []any:
		return given, nil
	case map[string]any:
		return nil, errors.New("takes a list; start each entry with a dash")
	case []string: // a flag that may have been repeated
		for _, text := range given {
			more, err := itemsOf(text, ofEntries)
			if err != nil {
				return nil, err
			}
			items = append(items, more...)
		}
		return items, nil
	}
	list := strings.TrimSpace(fmt.Sprint(given))
	switch {
	case list == "" || strings.HasPrefix(list, "[") && decodeYAML(list, &items) == nil: // [::1]:7400 is no YAML list
		return items, nil
	case ofEntries:
		return nil, fmt.Errorf("%q is not a list of entries; write [{key: value, key: value}]", list)
	}
	for item := range strings.SplitSeq(list, ",") {
		items = append(items, item)
	}
	return items, nil
}

// assignEntry fills one struct of a list.
func assignEntry(key string, dst reflect.Value, given any) error {
	fields := fieldsOf(dst, "")
	keys := keysOf(fields)
	entry, ok := given.(map[string]any)
	if !ok {
		return fmt.Errorf("%s: %q is not an entry; write {%s: ...}", key, fmt.Sprint(given), strings.Join(keys, ": ..., "))
	}
	var errs []error
	for _, member := range slices.Sorted(maps.Keys(entry)) {
		if i := slices.Index(keys, strings.ToLower(member)); i >= 0 {
			errs = append(errs, assign(key+"."+member, fields[i].value, entry[member]))
		} else {
			errs = append(errs, fmt.Errorf("%s.%s: no such setting; %s", key, member, Suggest(member, keys, "use "+strings.Join(keys, ", "))))
		}
	}
	return errors.Join(errs...)
}

func assignText(dst reflect.Value, s string) error {
	if u := unmarshaler(dst); u != nil {
		return u.UnmarshalText([]byte(s))
	}
	switch {
	case dst.Type() == durationType:
		d, err := ParseDuration(s)
		dst.SetInt(int64(d))
		return err
	case dst.Kind() == reflect.String:
		dst.SetString(s)
	case dst.Kind() == reflect.Bool:
		switch strings.ToLower(s) {
		case "true", "yes", "on", "1":
			dst.SetBool(true)
		case "false", "no", "off", "0":
			dst.SetBool(false)
		default:
			return fmt.Errorf("%q is not a truth value; write true or false", s)
		}
	case dst.CanFloat():
		x, err := strconv.ParseFloat(s, 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return fmt.Errorf("%q is not a number; write one such as 0.5", s)
		}
		dst.SetFloat(x)
	default:
		return assignInteger(dst, s)
	}
	return nil
}

func assignInteger(dst reflect.Value, s string) error {
	digits, scale := strings.ToLower(strings.ReplaceAll(s, "_", "")), int64(1)
	for _, unit := range sizeUnits {
		if rest, ok := strings.CutSuffix(digits, strings.ToLower(unit.suffix)); ok {
			digits, scale = strings.TrimSpace(rest), unit.bytes
			break
		}
	}
	if x, err := strconv.ParseFloat(digits, 64); err == nil && strings.ContainsAny(digits, ".e") { // programs write a million as 1e+06
		digits = strconv.FormatFloat(x, 'f', -1, 64)
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	fits := err == nil && n*scale/scale == n
	n *= scale
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return fmt.Errorf("%q is not a whole number; write digits alone or, for bytes, with KiB, MiB, GiB or TiB", s)
	case fits && dst.CanInt() && !dst.OverflowInt(n):
		dst.SetInt(n)
	case fits && dst.CanUint() && n >= 0 && !dst.OverflowUint(uint64(n)):
		dst.SetUint(uint64(n))
	default:
		return fmt.Errorf("%s is out of range; give a number that fits %v", s, dst.Kind())
	}
	return nil
}

// ParseSize reads a number of bytes as the settings do.
func ParseSize(s string) (size int64, err error) {
	err = assignInteger(reflect.ValueOf(&size).Elem(), strings.TrimSpace(s))
	return size, err
}

// ParseDuration is time.ParseDuration with advice in its errors.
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

func unmarshaler(v reflect.Value) encoding.TextUnmarshaler {
	u, _ := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	return u
}
