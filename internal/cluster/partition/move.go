package partition

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/journal"
	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/fleet"
)

// A move labels every partition as moving, copies the records, and then labels each as moved. No
// gateway takes a partition that is moving, so none serves an incomplete store. The copy
// only sets keys, so it can be repeated after an interruption.
const (
	moveKey = "x" // Its value is one of the two labels, followed by the name of the move.
	moving  = "moving "
	moved   = "moved "

	moveBatch = 1 << 20 // bytes in a commit
)

func checkNotMoving(log queue.Store) error {
	label, err := log.Get([]byte(moveKey))
	if bytes.HasPrefix(label, []byte(moving)) {
		return errors.New("a store is being moved into this cluster; if that was interrupted, run `mooring migrate` again")
	}
	return err
}

// A destination is one partition during a move.
type destination struct {
	*journal.Journal
	filled bool
	writes []queue.Write
	bytes  int
}

// A discardableCopy is a working copy that ignores commits once it is discarded, so that a move
// needs no disk space for a second copy of the store.
type discardableCopy struct {
	*store.Section
	discarded bool
}

func (d *discardableCopy) Commit(writes []queue.Write, sync bool) error {
	if d.discarded {
		return nil
	}
	return d.Section.Commit(writes, sync)
}

// Move copies an embedded store into an unused cluster that has no gateway running, and
// returns the store's totals. It can be called again after an interruption or a success.
// The logs' working copies go in scratch.
func Move(ctx context.Context, from *store.Store, node *cluster.Node, scratch *store.Scratch) (queue.Totals, error) {
	move, err := from.Move()
	if err != nil {
		return queue.Totals{}, err
	}
	if into, _, _ := strings.Cut(move, " "); into != node.Name {
		if move != "" {
			return queue.Totals{}, fmt.Errorf("the store has been moved into the cluster %q; "+
				"set that cluster.name or, if that cluster is given up, delete the store's file MOVED", into)
		}
		move = node.Name + " " + rand.Text() + "\n"
	}
	dests, err := survey(ctx, node, scratch, move)
	if err != nil {
		return queue.Totals{}, err
	}
	if err := from.BeginMove(move); err != nil {
		return queue.Totals{}, err
	}
	totals, err := fill(ctx, from, node, dests, move)
	if err != nil {
		return totals, fmt.Errorf("the move was interrupted: %w; nothing is lost, so run the same command again", err)
	}
	return totals, nil
}

// survey reads every log, and refuses a cluster that is in use.
func survey(ctx context.Context, node *cluster.Node, scratch *store.Scratch, move string) (dests []*destination, _ error) {
	hellos, err := node.Conn.SubscribeSync(trunk.HelloSubject(node.Subject(trunkPurpose)))
	if err != nil {
		return nil, err
	}
	defer hellos.Unsubscribe() //nolint:errcheck // it fails only if the connection is closed, which does the same
	began := time.Now()
	anyFilled := false
	for partition := range node.Partitions {
		working := &discardableCopy{Section: scratch.Section()}
		d := &destination{Journal: journal.Open(node, partition, working)}
		if err := loadWithRetries(ctx, d.Journal); err != nil {
			return nil, err
		}
		label, labelErr := d.Get([]byte(moveKey))
		unused, unusedErr := queue.Unused(d)
		working.discarded = true
		if err := errors.Join(labelErr, unusedErr, working.Clear()); err != nil {
			return nil, err
		}
		d.filled = string(label) == moved+move
		if d.filled {
			anyFilled = true
		} else if !unused && string(label) != moving+move {
			return nil, fmt.Errorf("the cluster %q is not empty: partition %d has messages, mailboxes or terminals; "+
				"move into a new one, under another cluster.name", node.Name, partition)
		}
		dests = append(dests, d)
	}
	if anyFilled { // Gateways may be serving the filled partitions. They leave the others alone.
		return dests, nil
	}
	// A running gateway says hello at every beat.
	_, err = hellos.NextMsg(max(3*node.Beat()-time.Since(began), time.Millisecond))
	if err == nil {
		return nil, fmt.Errorf("a gateway of the cluster %q is running; stop them all until the move is done", node.Name)
	} else if !errors.Is(err, nats.ErrTimeout) {
		return nil, err
	}
	return dests, nil
}

// loadWithRetries allows for a new stream that has yet to elect its leader.
func loadWithRetries(ctx context.Context, log *journal.Journal) (err error) {
	for range 20 {
		err = log.Load(ctx)
		if err == nil || !await.Sleep(ctx, 200*time.Millisecond) {
			break
		}
	}
	return err
}

// fill copies the store into the partitions that are not filled yet. After an error it skips all later steps.
func fill(ctx context.Context, from *store.Store, node *cluster.Node, dests []*destination, move string) (totals queue.Totals, err error) {
	each := func(step func(*destination) error) {
		for _, d := range dests {
			if err == nil && !d.filled {
				err = step(d)
			}
		}
	}
	label := func(d *destination, state string) error {
		d.writes = append(d.writes, queue.Write{Key: []byte(moveKey), Value: []byte(state + move)})
		return d.flush()
	}
	each(func(d *destination) error {
		if _, err := d.Claim(ctx); err != nil {
			return err
		}
		return label(d, moving)
	})
	if err == nil {
		err = moveRevocations(ctx, from, node)
	}
	if err == nil {
		add := func(partition int, w queue.Write) error { return dests[partition].add(w) }
		totals, err = queue.Split(from, node.PartitionOf, len(dests), add)
		if err == nil {
			err = fleet.Split(from, node.PartitionOf, add)
		}
	}
	each((*destination).flush)
	each(func(d *destination) error { return label(d, moved) })
	each((*destination).Release)
	return totals, err
}

func moveRevocations(ctx context.Context, from *store.Store, node *cluster.Node) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	revocations, err := node.Revocations(ctx)
	if err != nil {
		return err
	}
	return revocation.Copy(ctx, revocations, queue.RevocationStore{Store: from})
}

func (d *destination) add(w queue.Write) error {
	if d.filled {
		return nil
	}
	d.writes = append(d.writes, w)
	d.bytes += len(w.Key) + len(w.Value)
	if d.bytes < moveBatch {
		return nil
	}
	return d.flush()
}

func (d *destination) flush() error {
	writes := d.writes
	d.writes = nil
	d.bytes = 0
	return d.Commit(writes, true)
}
