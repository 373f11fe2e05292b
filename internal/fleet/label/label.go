// Package label has the rules for the registry's labels.
package label

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mooring/mooring/internal/broker/selector"
)

// These limit one name's labels. Sizes are in bytes.
const (
	MaxLabels = 32
	MaxKey    = 64
	MaxValue  = 256
)

// State lists the identifiers by which a selector sees a terminal's state. No label can have them as its key.
var State = []string{"name", "online", "reachable", "registered", "flapping", "located", "sos", "last_seen", "public", "left"}

// Normalize returns labels with their keys in lower case, or says which of them is not well formed.
func Normalize(labels map[string]string) (map[string]string, error) {
	normal := make(map[string]string, len(labels))
	for _, given := range slices.Sorted(maps.Keys(labels)) {
		key := strings.ToLower(given)
		value := labels[given]
		if _, twice := normal[key]; twice {
			return nil, fmt.Errorf("the label %q is given twice, in different letter cases; give it once", key)
		}
		if err := CheckKey(key); err != nil {
			return nil, err
		}
		switch {
		case len(value) > MaxValue:
			return nil, fmt.Errorf("the label %s has %d bytes, limit %d; put longer text in a retained value", key, len(value), MaxValue)
		case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
			return nil, fmt.Errorf("the label %s holds a line break or another control character; remove it", key)
		}
		normal[key] = value
	}
	return normal, nil
}

// CheckKey says why a text in lower case cannot be the key of a label, if so.
func CheckKey(key string) error {
	switch {
	case len(key) > MaxKey:
		return fmt.Errorf("the label %.40q has a key of %d bytes, limit %d; choose a shorter one", key, len(key), MaxKey)
	case slices.Contains(State, key):
		return fmt.Errorf("%q is part of a terminal's state, so it cannot be a label; choose another key", key)
	case !selector.IsIdentifier(key):
		return fmt.Errorf("a selector could not name the label %q; use letters, digits and _, start with a letter, "+
			"and avoid words such as and, in and not", key)
	}
	return nil
}

// A Label is a key and its value.
type Label struct{ Key, Value string }

// Format describes a change of labels, in the order of their keys.
func Format(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if labels[key] == "" {
			pairs = append(pairs, "without "+key)
		} else {
			pairs = append(pairs, key+"="+labels[key])
		}
	}
	return strings.Join(pairs, ", ")
}
