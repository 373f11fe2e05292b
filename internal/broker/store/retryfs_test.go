package store

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// A tightDisk has no space for the files whose names end in a given way.
type tightDisk struct {
	full     atomic.Pointer[string]
	refusals atomic.Int64
}

func (d *tightDisk) over(fs vfs.FS) vfs.FS {
	return errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if suffix := d.full.Load(); suffix == nil || op.Kind != errorfs.OpFileWrite || !strings.HasSuffix(op.Path, *suffix) {
			return nil
		}
		d.refusals.Add(1)
		return syscall.ENOSPC
	}))
}

func TestAWriteWaitsForSpaceQuietlyUntilTheStoreCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var disk tightDisk
		var log strings.Builder
		fs := newRetryFS(disk.over(vfs.NewMem()), slog.New(slog.NewTextHandler(&log, nil)))
		fs.inService.Store(true)
		file, err := fs.Create("log", vfs.WriteCategoryUnspecified)
		if err != nil {
			t.Fatal(err)
		}
		written := make(chan error, 1)
		write := func() {
			_, err := file.Write([]byte("x"))
			written <- err
		}
		disk.full.Store(new("log"))
		go write()
		time.Sleep(90*time.Second + retryInterval/2)
		if len(written) > 0 || !errors.Is(fs.shortage(), syscall.ENOSPC) || disk.refusals.Load() > 1000 {
			t.Errorf("%d results after %d tries, and the shortage is %v", len(written), disk.refusals.Load(), fs.shortage())
		}
		disk.full.Store(nil)
		if err := errors.Join(<-written, fs.shortage()); err != nil || strings.Count(log.String(), "\n") != 2 {
			t.Errorf("with space: %v, after this log:\n%s", err, &log)
		}

		disk.full.Store(new("log"))
		go write()
		t.Cleanup(func() {
			fs.inService.Store(false)
			if err := <-written; !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("once the store has closed: %v", err)
			}
		})
	})
}

// A fullDisk has space for all but compactions.
type fullDisk struct {
	vfs.FS
	tight tightDisk
}

func (d *fullDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == compactionCategory {
		return d.tight.over(d.FS).Create(name, category)
	}
	return d.FS.Create(name, category)
}

func TestACompactionWithoutSpaceGivesUpAndTheNextOneWaits(t *testing.T) {
	disk := &fullDisk{FS: vfs.NewMem()}
	s, err := Open(Options{Dir: "store", FS: disk})
	rig.Check(t, err)
	defer s.Close()
	commit := func() error {
		return s.Commit([]queue.Write{{Key: []byte("m1"), Value: []byte(rand.Text())}}, true)
	}
	compact := func() error { return s.db.Compact(t.Context(), []byte("m"), []byte("n"), false) }
	rig.Check(t, errors.Join(commit(), compact()))

	disk.tight.full.Store(new(".sst"))
	rig.Check(t, errors.Join(commit(), s.db.Flush()))
	first := make(chan error, 1)
	go func() { first <- compact() }() // it waits instead, if Pebble has started one of its own
	rig.Eventually(t, "a compaction has given up", func() bool {
		return s.db.Metrics().Compact.FailedCount > 0 && s.files.resumeAt.Load() != nil
	})
	rig.Check(t, errors.Join(commit(), s.files.shortage()))

	disk.tight.full.Store(nil)
	soon := time.Now().Add(2 * retryInterval)
	s.files.resumeAt.Store(&soon)
	if err := compact(); err != nil || time.Now().Before(soon) {
		t.Errorf("the next compaction: %v, %v before its time", err, time.Until(soon))
	}
	if err := <-first; err != nil && !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("the first compaction: %v", err)
	}
}
