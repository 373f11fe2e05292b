package partition

import (
	"context"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/journal"
)

const (
	// diskHeadroom is what a disk needs beyond its reserve and the logs before its gateway takes
	// a share again. It covers what the store still has in memory.
	diskHeadroom = 32 << 20
	// resizeBeats is how often a gateway that has stood aside asks for the sizes of the logs.
	resizeBeats = cluster.LeaseBeats / 2
	// shortLog is how much of any log is read, however full the disk. The log of
	// an empty partition may hold this much history.
	shortLog = 4 << 20
)

// diskState is what Run knows of the disk that holds the working copies.
//
// A gateway whose disk falls below the reserve gives its partitions away, which frees the disk
// again. If that were enough to take them back, it would take and drop them for ever. So it
// stays cramped until the logs that it would have to read fit with room to spare.
type diskState struct {
	cramped   bool // it wants a share only if no other gateway has room
	stalled   bool // the working copies make no progress, so it can serve nothing
	sizing    bool // it is asking for the sizes of the logs
	resizeAt  int  // the beat from which it may ask again
	explained bool // it has logged how much space it lacks
}

// reviewDisk is called at each beat. It does not wait for the disk.
func (q *Queues) reviewDisk() {
	q.stalled = q.config.Scratch.Health() != nil
	space := q.config.Scratch.Space()
	switch {
	case space.Err != nil && !q.cramped:
		q.cramped, q.explained = true, false
		q.log.Warn("leaving the partitions to gateways that have room", "cause", space.Err)
	case space.Err == nil && q.cramped && !q.sizing && q.beats >= q.resizeAt:
		q.sizeShare()
	}
}

// sizeShare finds out how much this gateway would have to read if it took its share again.
func (q *Queues) sizeShare() {
	var lacking []int
	for partition, heir := range share(append(q.willingPeers(false), q.node.ID), len(q.routes)) {
		if heir == q.node.ID && q.routes[partition].owner != q.self {
			lacking = append(lacking, partition)
		}
	}
	q.sizing = true
	q.workers.Go(func() {
		bytes, err := q.logBytes(lacking)
		q.do(func() {
			q.sizing, q.resizeAt = false, q.beats+resizeBeats
			if err == nil { // the Node reports a JetStream that does not answer
				q.resumeIfRoom(bytes)
			}
		})
	})
}

func (q *Queues) logBytes(partitions []int) (total int64, _ error) {
	for _, partition := range partitions {
		ctx, cancel := context.WithTimeout(q.life, 2*time.Second)
		stream, err := q.node.JetStream.Stream(ctx, q.node.Stream(partition))
		cancel()
		if err != nil {
			return 0, err
		}
		total += int64(stream.CachedInfo().State.Bytes)
	}
	return total, nil
}

// resumeIfRoom takes a share again if logs of that size fit. A working copy is no larger
// than its log, but is on the disk twice while the store compacts it.
func (q *Queues) resumeIfRoom(logBytes int64) {
	space := q.config.Scratch.Space()
	needed := space.Reserve + 2*logBytes + diskHeadroom
	switch {
	case space.Err != nil:
	case space.Free >= needed:
		q.cramped = false
		q.log.Info("the disk has room for a share of the partitions again")
		q.place()
	case !q.explained:
		q.explained = true
		q.log.Warn("this gateway's disk is too small for its share of the partitions; give it more space, consume messages, or add gateways",
			"free_mib", space.Free>>20, "needed_mib", needed>>20)
	}
}

// leavesToOwner reports whether a partition that is due to this gateway should stay where it is.
// When all disks are short, moving it would fill this one and gain nothing.
func (q *Queues) leavesToOwner(partition int) bool {
	owner := q.routes[partition].owner
	return q.cramped && owner != nil && owner != q.self && owner.standing.GetWilling() && !owner.trunk.Late()
}

// roomToRead says why no more of a log should be read, if so. A partition that nobody else can
// serve may use half of the reserve. The rest is for the acknowledgements that free space.
func (q *Queues) roomToRead(log *journal.Journal) error {
	space := q.config.Scratch.Space()
	if space.Free >= space.Reserve/2 || log.Size() < shortLog {
		return nil
	}
	return fmt.Errorf("the gateway's disk has under %d MiB free, too little to read the rest of the log; give it more space, or start a gateway that has room",
		space.Reserve/2>>20)
}
