package compat

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// A release is the folder of what one release wrote. No file in it ever changes.
type release string

func releases(t *testing.T) (all []release) {
	for _, entry := range rig.Must(os.ReadDir("testdata")) {
		if entry.IsDir() {
			all = append(all, release(filepath.Join("testdata", entry.Name())))
		}
	}
	if len(all) == 0 {
		t.Fatal("testdata has no release; restore it")
	}
	return all
}

func eachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, r := range releases(t) {
		t.Run(filepath.Base(string(r)), func(t *testing.T) { test(t, r) })
	}
}

// TestFreeze adds the folder of a new release.
func TestFreeze(t *testing.T) {
	name := os.Getenv("MOORING_FREEZE")
	if name == "" {
		t.Skip("set MOORING_FREEZE to a new release's name to write its fixtures")
	}
	r := release(filepath.Join("testdata", name))
	if err := os.Mkdir(string(r), 0o755); err != nil {
		t.Fatalf("%v; a release's fixtures are written once, so choose a new name", err)
	}
	freezeTokens(t, r)
	freezeDatagrams(t, r)
	freezeData(t, r)
	freezeCluster(t, r)
}

func (r release) path(file string) string { return filepath.Join(string(r), file) }

func (r release) text(file string) string { return string(rig.Must(os.ReadFile(r.path(file)))) }

// format returns that of its embedded store.
func (r release) format() int {
	return rig.Must(strconv.Atoi(strings.TrimSpace(r.text("data/store/FORMAT"))))
}

func (r release) key() *token.Key { return rig.Must(token.ParseKey(r.text("data/cluster.key"))) }

func (r release) token(name string) *token.Token {
	return rig.Must(token.Parse(r.sheet("tokens.txt").get(name).text))
}

// A sheet is a text file in which each line is a label, a space and the rest.
type sheet []line

type line struct{ label, text string }

func (l line) bytes() []byte { return rig.Must(hex.DecodeString(l.text)) }

func (s *sheet) add(label string, b []byte) { *s = append(*s, line{label, hex.EncodeToString(b)}) }

func (s sheet) get(label string) line {
	return s[slices.IndexFunc(s, func(l line) bool { return l.label == label })]
}

func (r release) sheet(file string) (s sheet) {
	for text := range strings.Lines(r.text(file)) {
		label, rest, _ := strings.Cut(strings.TrimSpace(text), " ")
		s = append(s, line{label, rest})
	}
	return s
}

func (r release) save(t testing.TB, file string, s sheet) {
	var text []byte
	for _, l := range s {
		text = fmt.Appendln(text, l.label, l.text)
	}
	rig.Check(t, os.WriteFile(r.path(file), text, 0o644))
}
