package store

import (
	"crypto/rand"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestSpaceComesBackFromASectionThatWasClearedDuringItsFlush(t *testing.T) {
	disk := newFaultyDisk(spaciousFS{vfs.NewMem()})
	s, err := OpenScratch(Options{Dir: memDir, FS: disk})
	rig.Check(t, err)
	defer s.Close()
	disk.stall()
	section := s.Section()
	w := queue.Write{Key: []byte("m"), Value: make([]byte, 6<<20)}
	rand.Read(w.Value)
	rig.Check(t, section.Commit([]queue.Write{w}, false))
	flushed, err := s.db.AsyncFlush()
	rig.Check(t, err)
	rig.Eventually(t, "the flush has begun", func() bool { return s.db.Metrics().Flush.NumInProgress > 0 })
	rig.Check(t, section.Clear())
	disk.repair()
	rig.Next(t, flushed)
	rig.Eventually(t, "the table is gone", func() bool { return s.db.Metrics().Total().TablesSize < 1<<20 })
}
