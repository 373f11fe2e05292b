package selector

import (
	"math"
	"slices"
	"testing"
)

func TestAMessageThatMatchesHasTheSelectorsKey(t *testing.T) {
	values := []any{nil, true, int64(0), math.Copysign(0, -1), int64(7), 7.0, 7.5, int64(math.MaxInt64), "7", " 7.0", "07", "seven", ""}
	for text, want := range map[string][]string{
		"a = 7": {"a"}, "7.0 = a": {"a"}, "a = 0": {"a"}, "a = '7'": {"a"}, "a = ''": {"a"}, "a = 9223372036854775807": {"a"},
		"b = 'seven' AND (a = 7 AND a > 1)": {"a", "b"}, "a = 7 AND skipped = 7": {"a"},
		"a = 7 OR b = 7": nil, "NOT a = 7": nil, "a = b": nil, "a <> 7": nil, "a = TRUE": nil,
	} {
		for _, prefix := range []string{"", Converting} {
			s, err := Compile(prefix + text)
			if err != nil {
				t.Fatal(err)
			}
			identifiers, key := s.Key(func(identifier string) bool { return identifier == "skipped" })
			if !slices.Equal(identifiers, want) {
				t.Errorf("%s is indexed by %q, want %q", s, identifiers, want)
			}
			matches, sameKey := 0, 0
			for _, a := range values {
				for _, b := range values {
					lookup := func(identifier string) any { return map[string]any{"a": a, "b": b, "skipped": int64(7)}[identifier] }
					found, ok := KeyOf(identifiers, lookup)
					if ok && found == key {
						sameKey++
					}
					if !s.Match(lookup) {
						continue
					}
					matches++
					if !ok || found != key {
						t.Errorf("%s matches a=%#v and b=%#v, which its index would not find", s, a, b)
					}
				}
			}
			if matches == 0 || want != nil && sameKey > len(values)*len(values)/2 {
				t.Errorf("%s matches %d messages, and %d have its key", s, matches, sameKey)
			}
		}
	}
}
