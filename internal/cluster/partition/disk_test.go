package partition

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// A sizedDisk reports as free what its capacity leaves beside the files that are on it.
type sizedDisk struct {
	vfs.FS
	capacity atomic.Int64
}

func newSizedDisk(capacity int64) *sizedDisk {
	d := &sizedDisk{FS: vfs.NewMem()}
	d.capacity.Store(capacity)
	return d
}

func (d *sizedDisk) GetDiskUsage(dir string) (vfs.DiskUsage, error) {
	names, err := d.List(dir)
	free := d.capacity.Load()
	for _, name := range names {
		if info, err := d.Stat(d.PathJoin(dir, name)); err == nil { // an obsolete one may have gone
			free -= info.Size()
		}
	}
	return vfs.DiskUsage{AvailBytes: uint64(max(free, 0))}, err
}

// startOnDisk is start for a gateway whose working copies are on the given disk. It does not wait until that is ready.
func startOnDisk(t testing.TB, settings cluster.Settings, disk store.Options) (*member, *rig.Buffer) {
	disk.Dir = cmp.Or(disk.Dir, "partitions")
	scratch, err := store.OpenScratch(disk)
	rig.Check(t, err)
	q := New(Config{
		Node: natsrig.Join(t, settings), Settings: queue.DefaultSettings(), Scratch: scratch,
		TrackPresence: func(int, queue.Store, fleet.Queues, func(error)) (func(), error) { return func() {}, nil },
	})
	log := new(rig.Buffer)
	q.log = slog.New(slog.NewTextHandler(log, nil))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- errors.Join(q.Run(ctx), scratch.Close()) }()
	m := &member{TB: t, Queues: q}
	m.stop = sync.OnceFunc(func() {
		cancel()
		rig.Check(t, <-done)
	})
	t.Cleanup(m.stop)
	return m, log
}

// inRun evaluates a condition on the goroutine that owns the member's state.
func (m *member) inRun(condition func() bool) bool {
	result := make(chan bool, 1)
	m.do(func() { result <- condition() })
	return rig.Next(m, result)
}

// readsOrServes reports whether the member has a working copy of any partition.
func (m *member) readsOrServes() bool {
	return m.inRun(func() bool { return slices.ContainsFunc(m.owned, func(o *ownership) bool { return o != nil }) })
}

func (m *member) served() (count int) {
	for i := range m.servers {
		if m.servers[i].Load() != nil {
			count++
		}
	}
	return count
}

// staysOut fails the test if the member begins to read a log during the next two leases.
func (m *member) staysOut() {
	m.Helper()
	var until int
	m.inRun(func() bool {
		until = m.beats + 2*cluster.LeaseBeats
		return true
	})
	rig.Eventually(m, "two leases have passed", func() bool {
		if m.readsOrServes() {
			m.Fatal("it takes a partition again that it has no room for")
		}
		return m.inRun(func() bool { return m.beats > until })
	})
}

// queueIn returns the name of a queue in the partition.
func (m *member) queueIn(partition int) string {
	for i := 0; ; i++ {
		dest := fmt.Sprint("queue:", i)
		if m.node.PartitionOf(dest) == partition {
			return dest
		}
	}
}

// fillPartition keeps so many MiB there, which do not compress.
func (m *member) fillPartition(partition, mebibytes int) {
	body := make([]byte, 128<<10)
	var receipts []<-chan *wire.Failure
	for i := range 8 * mebibytes {
		rand.Read(body)
		receipts = append(receipts, m.enqueue(m.queueIn(partition), strconv.Itoa(i), body))
	}
	m.stored(receipts...)
}

const testReserve = 64 << 20

// twoLargePartitions returns the settings of a cluster for a test that writes more than a store holds in memory.
func twoLargePartitions(t *testing.T) cluster.Settings {
	if testing.Short() {
		t.Skip("it writes tens of megabytes, which takes Pebble minutes under the race detector")
	}
	t.Parallel()
	settings := natsrig.New(t, 1).Settings(2)
	settings.Lease = time.Second
	return settings
}

func TestAGatewayWithTooSmallADiskStaysOutUntilItHasSpace(t *testing.T) {
	settings := twoLargePartitions(t)
	largeDisk := newSizedDisk(1 << 40)
	large, _ := startOnDisk(t, settings, store.Options{FS: largeDisk, Reserve: testReserve})
	large.fillPartition(0, 16)
	large.fillPartition(1, 16)

	smallDisk := newSizedDisk(testReserve + 6<<20)
	small, log := startOnDisk(t, settings, store.Options{FS: smallDisk, Reserve: testReserve})
	rig.Eventually(t, "its share has filled its disk", func() bool { return small.inRun(func() bool { return small.self.status.Cramped }) })
	rig.Eventually(t, "it has dropped its share, and has the space back", func() bool { return !small.readsOrServes() && small.CheckSpace() == nil })
	small.staysOut()
	rig.Eventually(t, "it has said why", func() bool { return log.Count("too small for its share") == 1 })
	small.stored(small.enqueue(small.queueIn(0), "through the small one", nil), small.enqueue(small.queueIn(1), "through the small one", nil))

	// When all disks are short, moving a partition that has an owner would only fill another.
	largeDisk.capacity.Store(0)
	rig.Eventually(t, "the other is short too", func() bool { return large.inRun(func() bool { return large.self.status.Cramped }) })
	small.staysOut()
	largeDisk.capacity.Store(1 << 40)

	smallDisk.capacity.Store(1 << 40)
	rig.Eventually(t, "each serves its share", func() bool { return small.served() == 1 && large.served() == 1 })
}

func TestTheLastGatewayDoesNotFillItsDiskWithALogThatCannotFit(t *testing.T) {
	settings := twoLargePartitions(t)
	large, _ := startOnDisk(t, settings, store.Options{FS: newSizedDisk(1 << 40)})
	large.fillPartition(0, 16)
	large.stored(large.enqueue(large.queueIn(1), "short log", nil))
	large.stop()

	disk := newSizedDisk(testReserve / 4)
	small, log := startOnDisk(t, settings, store.Options{FS: disk, Reserve: testReserve})
	rig.Eventually(t, "it has stopped reading", func() bool {
		if small.servers[0].Load() != nil {
			t.Fatal("it has read all of the long log")
		}
		return log.Count("too little to read the rest") > 0
	})
	if ids := small.browse(small.queueIn(1)); !slices.Equal(ids, []string{"short log"}) {
		t.Errorf("the other partition holds %q", ids)
	}
	disk.capacity.Store(1 << 40)
	rig.Eventually(t, "it serves both", func() bool { return small.served() == 2 })
}

func TestAGatewayWhoseDiskStallsLosesItsPartitionsUntilItAnswers(t *testing.T) {
	settings := twoLargePartitions(t)
	var stalling atomic.Bool
	answers := make(chan struct{})
	disk := errorfs.Wrap(newSizedDisk(1<<40), errorfs.InjectorFunc(func(op errorfs.Op) error {
		// Only writes hang, so the first that the gateway learns of the stall is a commit that is stuck.
		if stalling.Load() && op.Kind == errorfs.OpFileWrite {
			<-answers
		}
		return nil
	}))
	stalled, _ := startOnDisk(t, settings, store.Options{FS: disk, StallAfter: 500 * time.Millisecond})
	healthy, _ := startOnDisk(t, settings, store.Options{FS: newSizedDisk(1 << 40)})
	answer := sync.OnceFunc(func() { close(answers) })
	defer answer()
	rig.Eventually(t, "each serves its share", func() bool { return stalled.served() == 1 && healthy.served() == 1 })

	// This is more than the store holds in memory, so commits come to wait for the disk.
	stalling.Store(true)
	partition := 0
	if stalled.servers[0].Load() == nil {
		partition = 1
	}
	body := make([]byte, 200<<10)
	var receipts []<-chan *wire.Failure
	for i := range 200 {
		receipts = append(receipts, healthy.enqueue(healthy.queueIn(partition), strconv.Itoa(i), body))
	}
	for _, receipt := range receipts {
		if failure := rig.Next(t, receipt); failure != nil && failure.Code != wire.Code_CODE_DISK_FULL {
			t.Fatal(failure)
		}
	}
	rig.Eventually(t, "the other serves both", func() bool { return healthy.served() == 2 })
	stalled.stored(stalled.enqueue(stalled.queueIn(partition), "through the stalled one", nil))
	if err := stalled.CheckSpace(); !strings.Contains(fmt.Sprint(err), "disk has stalled") {
		t.Errorf("its readiness: %v", err)
	}

	answer()
	rig.Eventually(t, "each serves its share again", func() bool { return stalled.served() == 1 && healthy.served() == 1 })
}
