package config

import (
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/viper"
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
		case tag == "": // not a setting
		case value.Kind() == reflect.Struct:
			fields = append(fields, fieldsOf(value, prefix+tag+".")...)
		default:
			fields = append(fields, field{
				key: prefix + tag, help: member.Tag.Get("help"), secret: member.Tag.Get("secret") == "true", value: value,
			})
		}
	}
	return fields
}

func keysOf(fields []field) (keys []string) {
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	return keys
}

// inSection reports whether key is the given setting, or lies in the given section.
func inSection(key, section string) bool {
	return key == section || strings.HasPrefix(key, section+".")
}

// envName returns the name of the environment variable that sets key.
func envName(key string) string {
	return variablePrefix + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(key))
}

// kind names the field's type for --help.
func (f field) kind() string {
	v := f.value
	switch {
	case v.Type() == durationType:
		return "duration"
	case v.Kind() == reflect.Slice:
		return "list"
	case v.CanInt() || v.CanFloat():
		return "number"
	}
	return v.Kind().String()
}

// shown returns the field's value as it would be written in a settings file. A secret is replaced by "(hidden)".
func (f field) shown() any {
	if f.secret && f.value.Len() > 0 {
		return "(hidden)"
	}
	return plainValue(f.value)
}

// plainValue reduces a value to strings, numbers, booleans, lists and maps.
func plainValue(v reflect.Value) any {
	switch {
	case v.Type() == durationType:
		return durationText(time.Duration(v.Int()))
	case v.Kind() == reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = plainValue(v.Index(i))
		}
		return items
	case v.Kind() == reflect.Struct:
		return nestBySection(fieldsOf(v, ""))
	case v.CanInt():
		return sizeText(v.Int())
	}
	return v.Interface()
}

// nestBySection returns the fields' values as nested maps, with one level for each part of a key.
func nestBySection(fields []field) map[string]any {
	v := viper.New()
	for _, f := range fields {
		v.Set(f.key, f.shown())
	}
	return v.AllSettings()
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

// sizeText writes a size of 1 MiB or more with the largest unit that divides it, and returns other numbers unchanged.
func sizeText(n int64) any {
	for _, unit := range sizeUnits {
		if n >= 1<<20 && n%unit.bytes == 0 {
			return strconv.FormatInt(n/unit.bytes, 10) + unit.suffix
		}
	}
	return n
}
