// Package layers holds the tree to the table of packages in docs/architecture.md.
package layers

import (
	"go/build"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

const (
	root   = "../../"
	module = "github.com/mooring/mooring/"
)

// rows returns the row of each package, or pattern of packages, that the table names.
func rows() map[string]int {
	_, page, _ := strings.Cut(string(rig.Must(os.ReadFile(root+"docs/architecture.md"))), "## Packages")
	page, _, _ = strings.Cut(page, "\n## ")
	rows := make(map[string]int)
	for row, cells := range regexp.MustCompile(`(?m)^\|[^|]*\|([^|]*)\|`).FindAllStringSubmatch(page, -1) {
		for _, quoted := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(cells[1], -1) {
			dir := quoted[1]
			if !strings.HasPrefix(dir, "pkg/") && !strings.HasPrefix(dir, "cmd/") {
				dir = "internal/" + dir
			}
			rows[dir] = row
		}
	}
	return rows
}

func TestImportsRunDownTheTable(t *testing.T) {
	rows := rows()
	// A package takes the row that names it, or else that of the nearest folder above it.
	rowOf := func(dir string) (row int, named bool) {
		row, named = rows[dir]
		for ; !named && dir != "."; dir = path.Dir(dir) {
			row, named = rows[dir+"/*"]
		}
		return row, named
	}
	for entry := range rows {
		if _, err := os.Stat(root + strings.TrimSuffix(entry, "*")); err != nil {
			t.Errorf("the table names %s: %v", entry, err)
		}
	}
	for _, top := range []string{"cmd", "internal", "pkg"} {
		rig.Check(t, fs.WalkDir(os.DirFS(root), top, func(dir string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			p, _ := build.ImportDir(root+dir, 0) // a folder without code has no imports
			own, named := rowOf(dir)
			if len(p.GoFiles) > 0 && !named {
				t.Errorf("the table lacks %s", dir)
			}
			for _, imported := range p.Imports {
				if row, ours := rowOf(strings.TrimPrefix(imported, module)); ours && row < own {
					t.Errorf("%s imports %s, which is above it", dir, imported)
				}
			}
			return nil
		}))
	}
}
