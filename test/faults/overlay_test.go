//go:build linux

package faults

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// An overlay is changes to the repository's source that apply to one build. They let a
// test alter the servers without any switch in the product.
type overlay struct {
	t       *testing.T
	root    string
	sources map[string]string // by absolute path
}

func newOverlay(t *testing.T) *overlay {
	root, err := filepath.Abs("../..")
	rig.Check(t, err)
	return &overlay{t: t, root: root, sources: make(map[string]string)}
}

// read returns a file with the changes so far.
func (o *overlay) read(path string) string {
	if source, changed := o.sources[path]; changed {
		return source
	}
	source, err := os.ReadFile(path)
	rig.Check(o.t, err)
	return string(source)
}

// replace changes text that occurs exactly once in a file, whose name is relative to the repository.
func (o *overlay) replace(file, text, replacement string) {
	o.t.Helper()
	path := filepath.Join(o.root, file)
	source := o.read(path)
	if strings.Count(source, text) != 1 {
		o.t.Fatalf("%s no longer has %q once", file, text)
	}
	o.sources[path] = strings.Replace(source, text, replacement, 1)
}

var (
	clockReading  = regexp.MustCompile(`\btime\.(Now|Since|Until)\b`)
	packageClause = regexp.MustCompile(`(?m)^package \w+`)
)

// useSteppedClock has all of Mooring's own code read package steppedclock. Its dependencies
// keep the true time: to change package time itself would mean compiling all of them again.
func (o *overlay) useSteppedClock() {
	// The imports share the line of the package clause, so that stack traces keep their line numbers.
	const imports = `$0; import "github.com/mooring/mooring/test/faults/steppedclock"`
	// The file may have no other use for package time, or may name the clock only in a comment.
	const uses = "\nvar _, _ = time.Now, steppedclock.Now\n"
	rewrite := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source := o.read(path)
		if clockReading.MatchString(source) && strings.Contains(source, `"time"`) {
			source = clockReading.ReplaceAllString(source, "steppedclock.$1")
			o.sources[path] = packageClause.ReplaceAllString(source, imports) + uses
		}
		return nil
	}
	for _, dir := range []string{"cmd", "internal", "pkg"} {
		rig.Check(o.t, filepath.WalkDir(filepath.Join(o.root, dir), rewrite))
	}
}

// write returns the name of a file for the go command's flag -overlay.
func (o *overlay) write() string {
	dir := o.t.TempDir()
	replacements := make(map[string]string)
	for path, source := range o.sources {
		replacements[path] = filepath.Join(dir, fmt.Sprint(len(replacements), ".go"))
		rig.Check(o.t, os.WriteFile(replacements[path], []byte(source), 0o600))
	}
	plan, err := json.Marshal(map[string]any{"Replace": replacements})
	rig.Check(o.t, err)
	file := filepath.Join(dir, "overlay.json")
	rig.Check(o.t, os.WriteFile(file, plan, 0o600))
	return file
}
