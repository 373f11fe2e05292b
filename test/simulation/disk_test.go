package simulation

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
)

// syncTime is how long a synced commit takes on a healthy disk.
const syncTime = 4 * time.Millisecond

// A disk is a gateway's file system, in memory. It outlives the gateway's processes.
type disk struct {
	full    condition // it reports no free space, though writes still succeed
	stalled condition // commits to the embedded store wait

	mu    sync.Mutex
	files *vfs.MemFS
}

// mount returns the file system for a new process.
func (d *disk) mount() vfs.FS {
	d.mu.Lock()
	defer d.mu.Unlock()
	return mountedDisk{FS: d.files, disk: d}
}

// crash keeps what was synced, and the given percentage of the rest. The process that
// crashed goes on writing to the old files, which nobody will read.
func (d *disk) crash(unsyncedPercent int, random *rand.Rand) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.files = d.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: random})
}

type mountedDisk struct {
	vfs.FS
	disk *disk
}

func (m mountedDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	const size = 1 << 40
	if m.disk.full.active() {
		return vfs.DiskUsage{TotalBytes: size, UsedBytes: size}, nil
	}
	return vfs.DiskUsage{TotalBytes: size, AvailBytes: size}, nil
}

// A slowStore is the embedded store with commits that take time, so that a crash can come before
// a commit is on disk, or between that and its answer. The waits cannot be in the file
// system, because Pebble and the store call that under their mutexes.
type slowStore struct {
	*store.Store
	disk  *disk
	alive context.Context // ends when the process crashes
}

func (s slowStore) Commit(writes []queue.Write, sync bool) error {
	wait := func() {
		if sync {
			time.Sleep(syncTime / 2)
		}
		s.disk.stalled.waitOut(s.alive)
	}
	wait()
	defer wait()
	return s.Store.Commit(writes, sync)
}
