package golden

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Promised checks a file that lists one compatibility promise on each line, such as the name of a setting.
// Every line must be in today, which lists what the code offers now and may have more. With -update
// it adds the new lines to the file, but it never removes one.
func Promised(t *testing.T, path string, today []string) {
	t.Helper()
	today = slices.Sorted(slices.Values(today))
	if *update {
		before, _ := os.ReadFile(path) // a new list starts empty
		all := append(lines(string(before)), today...)
		slices.Sort(all)
		if err := os.WriteFile(path, []byte(strings.Join(slices.Compact(all), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	promised := lines(read(t, path))
	if len(promised) == 0 {
		t.Fatalf("%s promises nothing; restore it", path)
	}
	broken := slices.DeleteFunc(promised, func(line string) bool {
		_, holds := slices.BinarySearch(today, line)
		return holds
	})
	if len(broken) > 0 {
		t.Errorf("%s promises what no longer holds:\n\t%s\n"+
			"Users rely on it. Put it back, and add the new form beside it; docs/compatibility.md has the rules.",
			path, strings.Join(broken, "\n\t"))
	}
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == '\n' || c == '\r' })
}
