// Package golden checks that a file in the repository, or a part of one, equals what the code generates.
// Run the test with -update to rewrite the file.
package golden

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated parts of the docs")

// generatedMarker starts the line after which a page is generated.
const generatedMarker = "<!-- Generated"

// File fails the test unless the file holds want. With -update it writes that instead.
func File(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got := read(t, path); got != want {
		gotLines, wantLines := strings.Split(got+"\n(the end)", "\n"), strings.Split(want+"\n(the end)", "\n")
		i := 0
		for gotLines[i] == wantLines[i] {
			i++
		}
		t.Errorf("%s is stale; run this package's tests with -update. Line %d is\n%s\nand should be\n%s",
			path, i+1, gotLines[i], wantLines[i])
	}
}

// Tail is File for the part of the file that follows the line that starts with "<!-- Generated".
func Tail(t *testing.T, path, want string) {
	t.Helper()
	prose, rest, ok := strings.Cut(read(t, path), generatedMarker)
	if !ok {
		t.Fatalf("%s has no line that starts with %s", path, generatedMarker)
	}
	note, _, _ := strings.Cut(rest, "\n")
	File(t, path, prose+generatedMarker+note+"\n"+want)
}

// Cell makes text safe for a cell of a Markdown table.
func Cell(text string) string {
	return strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`).Replace(text)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n") // as Git checks it out on Windows
}
