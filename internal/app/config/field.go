package config

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
)

const variablePrefix = "MOORING_"

// A field is one setting, found by reflection on the tags of a Settings struct.
type field struct {
	key    string // such as login.heartbeat
	help   string
	secret bool
	value  reflect.Value
}

// fieldsOf lists the settings in a struct and in the structs below it.
func fieldsOf(section reflect.Value, prefix string) []field {
	var fields []field
	for member, value := range section.Fields() {
		tag := member.Tag.Get("mapstructure")
		switch {
		case tag == "" || tag == "-":
		case tag == ",squash":
			fields = append(fields, fieldsOf(value, prefix)...)
		case value.Kind() == reflect.Struct && unmarshaler(value) == nil:
			fields = append(fields, fieldsOf(value, prefix+tag+".")...)
		default:
			fields = append(fields, field{prefix + tag, member.Tag.Get("help"), member.Tag.Get("secret") == "true", value})
		}
	}
	return fields
}

func keysOf(fields []field) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return keys
}

// within reports whether key is the given setting, or lies in the given section.
func within(key, section string) bool { return key == section || strings.HasPrefix(key, section+".") }

// variable returns the name of the environment variable that sets key.
func variable(key string) string {
	return variablePrefix + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(key))
}

// kind names the field's type for --help.
func (f field) kind() string {
	switch v := f.value; {
	case v.Type() == durationType:
		return "duration"
	case unmarshaler(v) != nil:
		return "string"
	case v.Kind() == reflect.Slice:
		return "list"
	case v.CanInt() || v.CanUint() || v.CanFloat():
		return "number"
	}
	return f.value.Kind().String()
}

// shown returns the field's value as a settings file would give it, unless it is a secret.
func (f field) shown() any {
	if f.secret && !f.value.IsZero() {
		return "(hidden)"
	}
	return plain(f.value)
}

// plain reduces a value to strings, numbers, booleans, lists and maps.
func plain(v reflect.Value) any {
	switch {
	case v.Type() == durationType:
		return durationText(time.Duration(v.Int()))
	case unmarshaler(v) != nil:
		return fmt.Sprint(v.Interface())
	case v.Kind() == reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = plain(v.Index(i))
		}
		return items
	case v.Kind() == reflect.Struct:
		return tree(fieldsOf(v, ""))
	case v.CanInt():
		return sizeText(v.Int())
	}
	return v.Interface()
}

// tree nests the fields' values by section.
func tree(fields []field) map[string]any {
	root := map[string]any{}
	for _, f := range fields {
		node, key := root, f.key
		for section, rest, ok := strings.Cut(key, "."); ok; section, rest, ok = strings.Cut(key, ".") {
			if node[section] == nil {
				node[section] = map[string]any{}
			}
			node, key = node[section].(map[string]any), rest
		}
		node[key] = f.shown()
	}
	return root
}

// durationText writes 1h where time.Duration writes 1h0m0s.
func durationText(d time.Duration) string {
	s := d.String()
	for _, zeros := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(s, zeros) {
			s = s[:len(s)-2]
		}
	}
	return s
}

// sizeText writes whole mebibytes with a unit, and leaves other numbers alone.
func sizeText(n int64) any {
	for _, unit := range sizeUnits {
		if n >= 1<<20 && n%unit.bytes == 0 {
			return strconv.FormatInt(n/unit.bytes, 10) + unit.suffix
		}
	}
	return n
}
