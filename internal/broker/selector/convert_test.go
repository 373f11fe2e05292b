package selector

import (
	"errors"
	"testing"
)

func TestConverting(t *testing.T) {
	properties := map[string]any{"n": "10", "m": "9", "f": "2.5", "padded": "010", "word": "NaN", "on": "True", "off": "no", "typed": int64(3)}
	for text, want := range map[string]bool{
		"n > 9": true, "9 < n": true, "n = 10": true, "n = 10.0": true, "n > m": true, "n BETWEEN m AND 11": true, "-n < 0": true,
		"f * 2 = 5": true, "n / 4 = 2": true, "typed + n = 13": true, "padded = 10": true,
		"n = '10'": true, "padded = '10'": false, "padded = n": false, "padded LIKE '0%'": true, "n IN ('10')": true,
		"word > 1": false, "word <> 1": false, "absent > 1": false, "NOT (absent > 1)": false, "absent IS NULL": true,
		"on": true, "on = TRUE": true, "off = FALSE": true, "NOT off AND on": true, "off": false,
	} {
		s, err := Compile(Converting + text)
		if err != nil || s.Match(func(name string) any { return properties[name] }) != want || s.String() != Converting+text {
			t.Errorf("%s: want %v; error %v", text, want, err)
		}
	}
	_, plain := Compile("a = = 1")
	_, converting := Compile(Converting + "a = = 1")
	if a, ok := errors.AsType[*Error](converting); !ok || a.Error() != plain.Error() {
		t.Errorf("got %v, want %v", converting, plain)
	}
}
