package store

import (
	"testing"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func BenchmarkSyncedCommit(b *testing.B) {
	s, err := Open(Options{Dir: b.TempDir()})
	rig.Check(b, err)
	defer s.Close()
	writes := []queue.Write{{Key: []byte("m"), Value: make([]byte, 256)}}
	for b.Loop() {
		rig.Check(b, s.Commit(writes, true))
	}
}
