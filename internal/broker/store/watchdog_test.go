package store

import (
	"errors"
	"fmt"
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

// A faultyDisk can hang in every operation, or refuse to write tables.
type faultyDisk struct {
	vfs.FS
	stalled     atomic.Pointer[chan struct{}] // closed by repair
	tablesFail  atomic.Bool
	tableErrors atomic.Int64
}

func newFaultyDisk(fs vfs.FS) *faultyDisk {
	d := new(faultyDisk)
	d.FS = errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if repaired := d.stalled.Load(); repaired != nil {
			<-*repaired
		}
		if d.tablesFail.Load() && op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".sst") {
			d.tableErrors.Add(1)
			return syscall.EIO
		}
		return nil
	}))
	return d
}

func (d *faultyDisk) stall() { d.stalled.Store(new(make(chan struct{}))) }

func (d *faultyDisk) repair() {
	d.tablesFail.Store(false)
	if repaired := d.stalled.Swap(nil); repaired != nil {
		close(*repaired)
	}
}

// onEachKind runs a test under a fake clock, on an embedded store and on one for working copies.
// The test must close the store.
func onEachKind(t *testing.T, test func(t *testing.T, s *Store, disk *faultyDisk)) {
	for kind, scratch := range map[string]bool{"embedded": false, "scratch": true} {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := newFaultyDisk(spaciousFS{vfs.NewMem()})
				s, err := Open(Options{Dir: memDir, FS: disk, scratch: scratch})
				rig.Check(t, err)
				test(t, s, disk)
				// A Close that has given up finishes now.
				disk.repair()
				time.Sleep(time.Second)
			})
		})
	}
}

// commitUntilStuck returns once a commit waits for the disk. The channel gets the result of that commit.
func commitUntilStuck(t *testing.T, s *Store) <-chan error {
	value := make([]byte, 1<<20)
	result := make(chan error, 1)
	for i := range 100 {
		go func() {
			result <- s.Commit([]queue.Write{{Key: fmt.Appendf(nil, "m%03d", i), Value: value}}, !s.options.scratch)
		}()
		synctest.Wait()
		if len(result) == 0 {
			return result
		}
		rig.Check(t, <-result)
	}
	t.Fatal("no commit has had to wait")
	return nil
}

func expectWords(t *testing.T, what string, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(err), word) {
			t.Errorf("%s = %v, want %q in it", what, err, word)
		}
	}
}

func TestAFlushThatKeepsFailingEndsTheStore(t *testing.T) {
	onEachKind(t, func(t *testing.T, s *Store, disk *faultyDisk) {
		disk.tablesFail.Store(true)
		stuck := commitUntilStuck(t, s)
		time.Sleep(defaultStallAfter)
		expectWords(t, "Room", s.CheckSpace(), "input/output error", "repair or replace the disk")
		rig.Check(t, s.Err())

		expectWords(t, "the commit that waited", rig.Next(t, stuck), "input/output error", s.watchdog.remedy)
		rig.Next(t, s.Failed())
		expectWords(t, "the next commit", s.Commit(nil, false), "input/output error")
		if tries := disk.tableErrors.Load(); tries > 1000 {
			t.Errorf("the flush was tried %d times", tries)
		}
		expectWords(t, "Close", s.Close(), "cannot be closed", "input/output error")
	})
}

func TestAFlushThatFailsForAWhileIsForgotten(t *testing.T) {
	onEachKind(t, func(t *testing.T, s *Store, disk *faultyDisk) {
		disk.tablesFail.Store(true)
		stuck := commitUntilStuck(t, s)
		time.Sleep(2 * defaultStallAfter)
		disk.repair()
		rig.Check(t, rig.Next(t, stuck))
		time.Sleep(2 * defaultStallAfter)
		rig.Check(t, errors.Join(s.CheckSpace(), s.Close()))
	})
}

func TestDamageFreesACommitThatWaits(t *testing.T) {
	onEachKind(t, func(t *testing.T, s *Store, disk *faultyDisk) {
		rig.Check(t, s.Commit([]queue.Write{{Key: []byte("a"), Value: value(1)}}, false))
		rig.Check(t, s.db.Flush())
		for _, name := range rig.Must(disk.List(memDir)) {
			if strings.HasSuffix(name, ".sst") {
				file := rig.Must(disk.OpenReadWrite(disk.PathJoin(memDir, name), vfs.WriteCategoryUnspecified))
				_, err := file.WriteAt([]byte("spoilt"), 20)
				rig.Check(t, errors.Join(err, file.Close()))
			}
		}
		disk.tablesFail.Store(true)
		stuck := commitUntilStuck(t, s)

		_, err := s.Get([]byte("a"))
		expectWords(t, "Get", err, "is damaged")
		expectWords(t, "Room", s.CheckSpace(), "is damaged", s.watchdog.remedy)
		expectWords(t, "the commit that waited", rig.Next(t, stuck), "is damaged")
		expectWords(t, "Close", s.Close(), "is damaged")
	})
}

func TestAStalledDiskIsReportedUntilItAnswers(t *testing.T) {
	onEachKind(t, func(t *testing.T, s *Store, disk *faultyDisk) {
		disk.stall()
		stuck := commitUntilStuck(t, s)
		time.Sleep(time.Hour)
		expectWords(t, "Health", s.Health(), "disk has stalled", "a commit has waited", "check the disk")
		expectWords(t, "Room", s.CheckSpace(), "disk has stalled")

		disk.repair()
		rig.Check(t, rig.Next(t, stuck))
		time.Sleep(defaultStallAfter)
		rig.Check(t, errors.Join(s.CheckSpace(), s.Close()))
	})
}

func TestAShutdownDoesNotWaitForAStalledDisk(t *testing.T) {
	onEachKind(t, func(t *testing.T, s *Store, disk *faultyDisk) {
		disk.stall()
		stuck := commitUntilStuck(t, s)
		s.FailIfUnhealthy()
		rig.Check(t, s.Err())

		time.Sleep(2 * defaultStallAfter)
		s.FailIfUnhealthy()
		expectWords(t, "the commit that waited", rig.Next(t, stuck), "disk has stalled")
		expectWords(t, "Close", s.Close(), "cannot be closed", "disk has stalled")
	})
}

func TestCheckSpaceDoesNotWaitForADiskThatHangs(t *testing.T) {
	onEachKind(t, func(t *testing.T, s *Store, disk *faultyDisk) {
		disk.stall()
		began := time.Now()
		for range 100 {
			rig.Check(t, errors.Join(s.CheckSpace(), s.Space().Err))
		}
		if waited := time.Since(began); waited > spaceReadTimeout {
			t.Errorf("the calls took %v on the fake clock, more than one of them may", waited)
		}
		time.Sleep(2 * defaultStallAfter)
		expectWords(t, "Room", s.CheckSpace(), "disk has stalled")
		disk.repair()
		rig.Check(t, s.Close())
	})
}

func TestTheProcessEndsIfAFailedStoreIsNeverClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatchdog(Options{StallAfter: defaultStallAfter, Logger: slog.New(slog.DiscardHandler)}, nil)
		var reported error
		w.exit = func(cause error) { reported = cause }
		w.fail(syscall.EIO)
		w.run(t.Context())
		if !errors.Is(reported, syscall.EIO) {
			t.Errorf("it exits with %v", reported)
		}
	})
}
