package store

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
)

const (
	memDir  = "/data/store"
	records = 60
)

// A folder is the files of a store, by name.
type folder map[string][]byte

func readFolder(t *testing.T, fs vfs.FS, dir string) folder {
	files := make(folder)
	names, err := fs.List(dir)
	rig.Check(t, err)
	for _, name := range names {
		if file, err := fs.Open(fs.PathJoin(dir, name)); err == nil && name != "LOCK" { // an obsolete one may have gone
			files[name], err = io.ReadAll(file)
			rig.Check(t, err)
			rig.Check(t, file.Close())
		}
	}
	return files
}

func (f folder) mount(t *testing.T) vfs.FS {
	fs := vfs.NewMem()
	rig.Check(t, makeDir(fs, memDir))
	for name, content := range f {
		rig.Check(t, writeFile(fs, memDir, name, string(content)))
	}
	return spaciousFS{fs}
}

func value(i int) []byte {
	b := make([]byte, 100)
	_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(b) // never fails
	return b
}

// usedFolders returns a store with records in two tables and in its log: as a kill leaves it, as a back-up, and closed.
func usedFolders(t *testing.T) map[string]folder {
	memory := vfs.NewCrashableMem()
	fs := spaciousFS{memory}
	s, err := Open(Options{Dir: memDir, FS: fs})
	rig.Check(t, err)
	for i := range records {
		if i == records/3 || i == 2*records/3 {
			rig.Check(t, s.db.Flush())
		}
		rig.Check(t, s.Commit([]queue.Write{{Key: fmt.Appendf(nil, "m%03d", i), Value: value(i)}}, true))
	}
	backup, err := s.Backup()
	rig.Check(t, err)
	// A compaction may be running, so the files must be copied at one instant, as a kill leaves them.
	killed := memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 2))})
	folders := map[string]folder{"killed": readFolder(t, killed, memDir), "back-up": readFolder(t, fs, backup)}
	rig.Check(t, s.Close())
	folders["closed"] = readFolder(t, fs, memDir)
	return folders
}

// countRecords returns how many of the records a store gives.
func countRecords(t *testing.T, fs vfs.FS) (n int, err error) {
	s, err := Open(Options{Dir: memDir, FS: fs})
	if err != nil {
		return 0, err
	}
	defer s.Close()
	err = s.Scan([]byte("m"), nil, func(key, got []byte) bool {
		n++
		if !bytes.Equal(got, value(n-1)) {
			t.Errorf("record %d reads as %q, with other bytes", n-1, key)
		}
		return !t.Failed()
	})
	if err != nil && s.Commit([]queue.Write{{Key: []byte("n")}}, true) == nil {
		t.Errorf("it takes commits after: %v", err)
	}
	return n, err
}

// damages returns ways in which a file can be spoilt; nil is for one that is missing.
func damages(content []byte) map[string][]byte {
	all := map[string][]byte{"missing": nil}
	if len(content) == 0 {
		return all
	}
	all["emptied"], all["zeroed"] = []byte{}, make([]byte, len(content))
	for _, at := range []int{0, len(content) / 3, 2 * len(content) / 3, max(len(content)-30, 0), len(content) - 1} {
		flipped := slices.Clone(content)
		flipped[at] ^= 0x10
		all[fmt.Sprint("flipped at ", at)], all[fmt.Sprint("cut at ", at)] = flipped, content[:at]
	}
	return all
}

func TestDamageToAnyFileIsHarmlessOrReported(t *testing.T) {
	for state, whole := range usedFolders(t) {
		if n, err := countRecords(t, whole.mount(t)); n != records || err != nil {
			t.Fatalf("%s and undamaged: %d records, %v", state, n, err)
		}
		for name, content := range whole {
			for how, spoilt := range damages(content) {
				damaged := maps.Clone(whole)
				damaged[name] = spoilt
				if spoilt == nil {
					delete(damaged, name)
				}
				fs := damaged.mount(t)
				n, err := countRecords(t, fs)
				if err == nil && n != records || err != nil && !strings.Contains(err.Error(), "restore a back-up") {
					t.Errorf("%s, %s %s: %d of %d records, %v", state, name, how, n, records, err)
				}
				if err != nil && !strings.HasSuffix(name, ".sst") && !maps.EqualFunc(readFolder(t, fs, memDir), damaged, bytes.Equal) {
					t.Errorf("%s, %s %s: the refusal changed the folder", state, name, how)
				}
			}
		}
	}
}

// A manifest that ends after any of its records is well-formed, and the log after the gap is too.
func TestAManifestThatIsCutAnywhereIsReported(t *testing.T) {
	whole := usedFolders(t)["closed"]
	maps.DeleteFunc(whole, func(name string, content []byte) bool { // those that await recycling would fill the gap
		return strings.HasSuffix(name, ".log") && !bytes.Contains(content, value(records-1))
	})
	for name, content := range whole {
		for at := 0; strings.HasPrefix(name, "MANIFEST") && at < len(content); at += 7 {
			damaged := maps.Clone(whole)
			damaged[name] = content[:at]
			if n, err := countRecords(t, damaged.mount(t)); err == nil && n != records {
				t.Errorf("%s cut at %d: %d of %d records", name, at, n, records)
			}
		}
	}
}

func TestTablesAloneAreNoEmptyStore(t *testing.T) {
	tables := usedFolders(t)["closed"]
	maps.DeleteFunc(tables, func(name string, _ []byte) bool { return !strings.HasSuffix(name, ".sst") })
	if n, err := countRecords(t, tables.mount(t)); err == nil {
		t.Errorf("it opens, with %d records", n)
	}
}

func TestWhatIsLeftCanBeHadAsTheRefusalSays(t *testing.T) {
	left := usedFolders(t)["killed"]
	maps.DeleteFunc(left, func(name string, _ []byte) bool { return strings.HasSuffix(name, ".log") })
	fs := left.mount(t)
	if _, err := countRecords(t, fs); !strings.Contains(fmt.Sprint(err), "20 of its 60 commits are lost") || !strings.Contains(fmt.Sprint(err), "delete its file COMMITS") {
		t.Errorf("without its log: %v", err)
	}
	rig.Check(t, fs.Remove(fs.PathJoin(memDir, commitCountFile)))
	for range 2 {
		if n, err := countRecords(t, fs); n != 40 || err != nil {
			t.Errorf("%d records, %v; want the 40 in tables", n, err)
		}
	}
}
