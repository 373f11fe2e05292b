package wire

import (
	"math"
	"unicode/utf8"
)

// A Char is a value of one character, like Java's char. Package agent has it under the same name.
type Char rune

// String returns the character.
func (c Char) String() string { return string(c) }

// Any returns the value as a string, int64, float64, bool or []byte, or nil if there is none.
// A map or a list comes as a map[string]any or an []any of those.
func (v *Value) Any() any { return v.convert((*Value).Any) }

// convert is Any, with a function for the items of a map or a list.
func (v *Value) convert(item func(*Value) any) any {
	switch kind := v.GetKind().(type) {
	case *Value_Text:
		return kind.Text
	case *Value_Integer:
		return kind.Integer
	case *Value_Real:
		return kind.Real
	case *Value_Flag:
		return kind.Flag
	case *Value_Data:
		return kind.Data
	case *Value_Map:
		entries := make(map[string]any, len(kind.Map.GetEntries()))
		for key, value := range kind.Map.GetEntries() {
			entries[key] = item(value)
		}
		return entries
	case *Value_List:
		values := make([]any, len(kind.List.GetValues()))
		for i, value := range kind.List.GetValues() {
			values[i] = item(value)
		}
		return values
	}
	return nil
}

// Typed is like Any, but returns an int8, int16, int32, float32 or Char if the sender gave one.
// A value that does not fit the type that it claims keeps its wider one.
func (v *Value) Typed() any {
	wide := v.convert((*Value).Typed)
	switch x := wide.(type) {
	case int64:
		switch {
		case v.Exact == ExactType_EXACT_TYPE_BYTE && x == int64(int8(x)):
			return int8(x)
		case v.Exact == ExactType_EXACT_TYPE_SHORT && x == int64(int16(x)):
			return int16(x)
		case v.Exact == ExactType_EXACT_TYPE_INT && x == int64(int32(x)):
			return int32(x)
		}
	case float64:
		if v.Exact == ExactType_EXACT_TYPE_FLOAT && (math.IsNaN(x) || x == float64(float32(x))) {
			return float32(x)
		}
	case string:
		if r, size := utf8.DecodeRuneInString(x); v.Exact == ExactType_EXACT_TYPE_CHAR && size > 0 && size == len(x) {
			return Char(r)
		}
	}
	return wide
}
