package partition

import (
	"context"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/cluster/journal"
)

const (
	// diskHeadroom is what a disk needs beyond its reserve and the logs before its gateway takes
	// a share again. It covers what the store still has in memory.
	diskHeadroom = 32 << 20
	// shortLog is how much of any log is read, however full the disk is. The log of
	// an empty partition may hold this much obsolete data.
	shortLog = 4 << 20
)

// sampleDisk notes the state of the disk that holds the working copies. It does not wait for the disk.
func (q *Queues) sampleDisk() {
	q.diskErr = q.config.Scratch.Space().Err
	q.input.DiskLow = q.diskErr != nil
	q.input.DiskStalled = q.config.Scratch.Health() != nil
}

// measureShare finds out whether the logs of the given partitions would fit on the disk, and
// tells the placement.Machine. It waits for JetStream, so it needs a goroutine of its own.
func (q *Queues) measureShare(partitions []int) {
	logBytes, err := q.logBytes(partitions)
	space := q.config.Scratch.Space()
	// A working copy is no larger than its log, but is on the disk twice while the store compacts it.
	needed := space.Reserve + 2*logBytes + diskHeadroom
	known := err == nil && space.Err == nil // The Node and sampleDisk report these failures.
	fits := known && space.Free >= needed
	q.do(func() {
		if fits {
			q.log.Info("the disk has enough free space for a share of the partitions again")
		} else if known && !q.loggedShortage {
			q.loggedShortage = true
			q.log.Warn("this gateway's disk is too small for its share of the partitions; give it more space, consume messages, or add gateways",
				"free_mib", space.Free>>20, "needed_mib", needed>>20)
		}
		q.placement.Measured(q.beats, fits)
		q.place()
	})
}

func (q *Queues) logBytes(partitions []int) (total int64, _ error) {
	for _, partition := range partitions {
		ctx, cancel := context.WithTimeout(q.lifetime, 2*time.Second)
		stream, err := q.node.JetStream.Stream(ctx, q.node.Stream(partition))
		cancel()
		if err != nil {
			return 0, err
		}
		total += int64(stream.CachedInfo().State.Bytes)
	}
	return total, nil
}

// checkSpaceToLoad returns an error if the disk is too full to read more of a log. A partition that no other
// gateway can serve may use half of the reserve. The other half is for the acknowledgements that free space.
func (q *Queues) checkSpaceToLoad(log *journal.Journal) error {
	space := q.config.Scratch.Space()
	if space.Free >= space.Reserve/2 || log.Size() < shortLog {
		return nil
	}
	return fmt.Errorf("the gateway's disk has under %d MiB free, too little to read the rest of the log; "+
		"give it more space, or start a gateway that has enough", space.Reserve/2>>20)
}
