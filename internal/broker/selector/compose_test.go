package selector

import "testing"

func TestAPatternAndAnotherSelectorBothHaveToMatch(t *testing.T) {
	for _, c := range []struct {
		own, pattern, terminal string
		want                   bool
	}{
		{"", "acme/*", "acme/door", true},
		{"", `a_%'\*`, `a_%'\door`, true},
		{"", "a_*", "abc", false},
		{"", "a%", "abc", false},
		{"FALSE OR TRUE", "acme/*", "other/door", false},
		{Converting + "floor > 2", "acme/*", "acme/door", true},
		{"floor > 2", "acme/*", "acme/door", false},
	} {
		own, err := Compile(c.own)
		if err != nil {
			t.Fatal(err)
		}
		both, err := Compile(And(own, Like("terminal", c.pattern)))
		if err != nil {
			t.Fatal(err)
		}
		properties := map[string]any{"terminal": c.terminal, "floor": "3"}
		if both.Match(func(key string) any { return properties[key] }) != c.want {
			t.Errorf("%s on %s should be %v", both, c.terminal, c.want)
		}
	}
}
