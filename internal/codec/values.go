package codec

import "github.com/mooring/mooring/pkg/wire"

// CountValues returns how many values some properties hold, with those in their maps and lists.
// A decoded value takes far more memory than its encoding, so memory limits count them.
func CountValues(properties map[string]*wire.Value) (count int) {
	for _, value := range properties {
		count += countValue(value)
	}
	return count
}

func countValue(value *wire.Value) int {
	count := 1 + CountValues(value.GetMap().GetEntries())
	for _, item := range value.GetList().GetValues() {
		count += countValue(item)
	}
	return count
}

// TooDeep reports whether a value's maps and lists nest deeper than wire.MaxNesting.
func TooDeep(value *wire.Value) bool { return deeperThan(value, wire.MaxNesting) }

func deeperThan(value *wire.Value, limit int) bool {
	if value.GetMap() == nil && value.GetList() == nil {
		return false
	}
	deeper := limit == 0
	for _, item := range value.GetMap().GetEntries() {
		deeper = deeper || deeperThan(item, limit-1)
	}
	for _, item := range value.GetList().GetValues() {
		deeper = deeper || deeperThan(item, limit-1)
	}
	return deeper
}

// AnyTooDeep is TooDeep for some properties, or for the entries of a map body.
func AnyTooDeep(values map[string]*wire.Value) bool {
	for _, value := range values {
		if TooDeep(value) {
			return true
		}
	}
	return false
}
