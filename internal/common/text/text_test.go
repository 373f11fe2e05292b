package text

import (
	"slices"
	"strings"
	"testing"
)

func TestLinesAreTheSameHoweverSaved(t *testing.T) {
	want := []Line{{1, "é"}, {2, ""}, {3, "b"}}
	for form, input := range map[string]string{
		"plain":         "é\n\nb\n",
		"no last break": "é\n\nb",
		"BOM and CRLF":  "\ufeffé\r\n\r\nb\r\n",
		"UTF-16LE":      "\xff\xfe\xe9\x00\r\x00\n\x00\n\x00b\x00",
		"UTF-16BE":      "\xfe\xff\x00\xe9\x00\n\x00\n\x00b",
	} {
		var got []Line
		for line, err := range Lines(strings.NewReader(input), 2) {
			if err != nil {
				t.Fatalf("%s: %v", form, err)
			}
			got = append(got, line)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", form, got, want)
		}
	}
}

func TestLongLineIsNamed(t *testing.T) {
	for _, long := range []string{"12345", "12345\n", strings.Repeat("x", 1<<16)} {
		var last error
		for _, last = range Lines(strings.NewReader("1234\n"+long), 4) {
			if last != nil {
				break
			}
		}
		if last == nil || !strings.Contains(last.Error(), "line 2 is over the limit of 4 bytes") {
			t.Errorf("a line of %d bytes gave %v", len(long), last)
		}
	}
}

func TestInert(t *testing.T) {
	for input, want := range map[string]string{
		`plain "é" 中 \ �`: `plain "é" 中 \ �`,
		"\x1b[2J\r\n\a":   `\x1b[2J\r\n\a`,
		"\u009b\x9b\x7f":  `\u009b\x9b\x7f`,
		"a\u202eb\u2028":  `a\u202eb\u2028`,
	} {
		if got := Escape(input); got != want {
			t.Errorf("Inert(%q) = %s, want %s", input, got, want)
		}
	}
}

func TestOldMacLinesAreNotTakenForOne(t *testing.T) {
	for input, refused := range map[string]bool{"a\rb\r": true, "a\rb": true, "a\r": false, "a\rb\n": false, "a\nb\rc": false} {
		var last error
		for _, err := range Lines(strings.NewReader(input), 9) {
			last = err
		}
		if (last != nil) != refused {
			t.Errorf("%q: %v", input, last)
		}
	}
}
