package rig

import (
	"os"
	"os/exec"
	"path"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

const module = "github.com/mooring/mooring"

// programs are those that Build has built for this test binary.
var programs struct {
	sync.Mutex
	dir   string
	built map[string]bool
}

// Main is the TestMain of a package that calls Build. It also fails the tests if they leave a goroutine behind.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "mooring-programs")
	if err != nil {
		panic(err)
	}
	programs.dir = dir
	programs.built = make(map[string]bool)
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		os.RemoveAll(dir)
		os.Exit(status)
	}))
}

// Build returns a folder that holds the programs of this module's packages, such as
// "cmd/mooring" or "cmd/...". Each is built once, for the first test that asks.
func Build(t testing.TB, packages ...string) (dir string) {
	t.Helper()
	programs.Lock()
	defer programs.Unlock()
	if programs.dir == "" {
		t.Fatal("this package's TestMain must call rig.Main")
	}
	for _, p := range packages {
		if programs.built[p] {
			continue
		}
		// Without debug tables, linking takes half as long.
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", programs.dir, path.Join(module, p))
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("go build %s: %v: %s", p, err, out)
		}
		programs.built[p] = true
	}
	return programs.dir
}
