package store

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func expectRefusal(t *testing.T, dir, want string) {
	t.Helper()
	s, err := Open(Options{Dir: dir})
	if err == nil {
		s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("Open = %v, want %q", err, want)
	}
}

func TestAFolderIsRefusedIfLockedNewerOrEmptied(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s, err := Open(Options{Dir: dir})
	rig.Check(t, err)
	expectRefusal(t, dir, "stop the other gateway")
	rig.Check(t, s.Close())

	format := filepath.Join(dir, formatFile)
	rig.Check(t, os.WriteFile(format, fmt.Appendf(nil, "%d\r\n", Format+1), 0o600))
	expectRefusal(t, dir, fmt.Sprintf("format %d, and this release reads up to %d", Format+1, Format))
	rig.Check(t, os.WriteFile(format, nil, 0o600))
	expectRefusal(t, dir, "not a version")

	rig.Check(t, os.RemoveAll(dir))
	rig.Check(t, os.Mkdir(dir, 0o700))
	rig.Check(t, os.WriteFile(format, []byte("1\n"), 0o600))
	expectRefusal(t, dir, "restore a back-up")
}

func TestCheckSpaceFollowsTheRealDisk(t *testing.T) {
	for reserve, wantRoom := range map[int64]bool{1: true, math.MaxInt64: false} {
		s, err := Open(Options{Dir: t.TempDir(), Reserve: reserve})
		rig.Check(t, err)
		if err := s.CheckSpace(); (err == nil) != wantRoom {
			t.Errorf("with a reserve of %d: %v", reserve, err)
		}
		rig.Check(t, s.Close())
	}
}

func TestReclaimingWaitsForTheEndOfADrainUnlessSpaceIsShort(t *testing.T) {
	const free = 1 << 40 // on a spaciousFS
	for reserve, wantWait := range map[int64]bool{0: true, free - 1<<20: false} {
		s, err := Open(Options{Dir: memDir, FS: spaciousFS{vfs.NewMem()}, Reserve: reserve})
		rig.Check(t, err)
		s.stopReclaim() // The test takes its place.
		var deletes []queue.Write
		for i := range 12 {
			w := queue.Write{Key: fmt.Append(nil, "m", 10+i), Value: make([]byte, 1<<20)}
			rand.Read(w.Value)
			rig.Check(t, s.Commit([]queue.Write{w}, false))
			deletes = append(deletes, queue.Write{Key: w.Key, Delete: true, Frees: len(w.Value)})
		}
		rig.Check(t, s.db.Flush())
		rig.Check(t, s.Commit(deletes[:6], true))
		due := func() bool {
			_, end, err := s.takeGarbageRange()
			rig.Check(t, err)
			return end != nil
		}
		if duringDrain, afterDrain := due(), due(); duringDrain == wantWait || afterDrain != wantWait {
			t.Errorf("with a reserve of %d, a compaction is due during the drain: %v, and after it: %v", reserve, duringDrain, afterDrain)
		}
		rig.Check(t, s.Close())
	}
}

func TestSpaceComesBackWithoutFurtherWrites(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(Options{Dir: dir})
	rig.Check(t, err)
	defer s.Close()
	tables := func() (size int64) { // the log's files are recycled, and stay
		_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && strings.HasSuffix(path, ".sst") {
				size += info.Size()
			}
			return nil
		})
		return size
	}
	var deletes []queue.Write
	for i := range 48 {
		w := queue.Write{Key: fmt.Append(nil, "m", i), Value: make([]byte, 1<<20)}
		rand.Read(w.Value)
		rig.Check(t, s.Commit([]queue.Write{w}, false))
		deletes = append(deletes, queue.Write{Key: w.Key, Delete: true, Frees: len(w.Value)})
	}
	rig.Eventually(t, "the messages are in tables", func() bool { return tables() > 32<<20 })
	rig.Check(t, s.Commit(deletes, true))
	rig.Eventually(t, "the tables are gone", func() bool { return tables() < 1<<20 })
}
