package text

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func FuzzLinesAndTheirPrinting(f *testing.F) {
	f.Add("\ufeffé\r\n\r\n\x1b[2Jb\u202e")
	f.Add("\xff\xfe\xe9\x00\r\x00\n\x00")
	f.Fuzz(func(t *testing.T, input string) {
		const limit = 40
		var whole, bytewise []string
		for line, err := range Lines(strings.NewReader(input), limit) {
			if err == nil {
				whole = append(whole, line.Text)
			}
		}
		for line, err := range Lines(iotest.OneByteReader(strings.NewReader(input)), limit) {
			if err == nil {
				bytewise = append(bytewise, line.Text)
			}
			if len(line.Text) > limit || strings.Contains(line.Text, "\n") {
				t.Errorf("a line is %q", line.Text)
			}
		}
		if len(whole) != len(bytewise) || strings.Join(whole, "\n") != strings.Join(bytewise, "\n") {
			t.Errorf("%q at once, and %q byte by byte", whole, bytewise)
		}

		encoded, err := JSON(input)
		var decoded string
		if err != nil || json.Unmarshal(encoded, &decoded) != nil || utf8.ValidString(input) && decoded != input {
			t.Errorf("as JSON it is %s: %v", encoded, err)
		}
		printed := Escape(input) + strings.TrimSuffix(string(encoded), "\n")
		if !utf8.ValidString(printed) || strings.ContainsFunc(printed, func(r rune) bool { return !Visible(r) }) {
			t.Errorf("%q can act on a terminal", printed)
		}
	})
}
