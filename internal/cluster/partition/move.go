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
	"github.com/mooring/mooring/internal/common/await"
)

// A move marks every partition as being filled, copies the records, and marks each as
// filled. No gateway takes a partition in between, so none serves a part of the store;
// and the copy only sets keys, so it can be made again.
const (
	moveKey = "x" // → one of these, and the move's name
	moving  = "moving "
	moved   = "moved "

	moveBatch = 1 << 20 // bytes in a commit
)

func checkNotMoving(log queue.Store) error {
	mark, err := log.Get([]byte(moveKey))
	if bytes.HasPrefix(mark, []byte(moving)) {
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

// A draft is a working copy that can be given up, so that a move needs no room for a second store.
type draft struct {
	*store.Section
	givenUp bool
}

func (d *draft) Commit(writes []queue.Write, sync bool) error {
	if d.givenUp {
		return nil
	}
	return d.Section.Commit(writes, sync)
}

// Move copies an embedded store into an unused cluster that has no gateway running, and
// returns how much that is. After an interruption, or a success, it can be called again.
// The logs' working copies go in scratch.
func Move(ctx context.Context, from *store.Store, node *cluster.Node, scratch *store.Scratch) (queue.Totals, error) {
	move, err := from.Move()
	if err != nil {
		return queue.Totals{}, err
	}
	if into, _, _ := strings.Cut(move, " "); into != node.Name {
		if move != "" {
			return queue.Totals{}, fmt.Errorf("the store has been moved into the cluster %q; set that cluster.name or, if that cluster is given up, delete the store's file MOVED", into)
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
	hellos, err := node.Conn.SubscribeSync(node.Subject(trunksSubject) + ".hello")
	if err != nil {
		return nil, err
	}
	defer hellos.Unsubscribe() //nolint:errcheck // it fails only if the connection is closed, which does the same
	began, filled := time.Now(), 0
	for partition := range node.Partitions {
		working := &draft{Section: scratch.Section()}
		d := &destination{Journal: journal.Open(node, partition, working)}
		if err := catchUp(ctx, d.Journal); err != nil {
			return nil, err
		}
		mark, err1 := d.Get([]byte(moveKey))
		unused, err2 := queue.Unused(d)
		working.givenUp = true
		if err := errors.Join(err1, err2, working.Clear()); err != nil {
			return nil, err
		}
		d.filled = string(mark) == moved+move
		if d.filled {
			filled++
		} else if !unused && string(mark) != moving+move {
			return nil, fmt.Errorf("the cluster %q is not empty: partition %d has messages, mailboxes or terminals; move into a new one, under another cluster.name", node.Name, partition)
		}
		dests = append(dests, d)
	}
	if filled > 0 { // gateways may serve those, and leave the rest alone
		return dests, nil
	}
	if _, err := hellos.NextMsg(max(3*node.Beat()-time.Since(began), time.Millisecond)); err == nil {
		return nil, fmt.Errorf("a gateway of the cluster %q is running; stop them all until the move is done", node.Name)
	} else if !errors.Is(err, nats.ErrTimeout) {
		return nil, err
	}
	return dests, nil
}

// catchUp allows for a new stream that has yet to elect its leader.
func catchUp(ctx context.Context, log *journal.Journal) (err error) {
	for range 20 {
		err = log.Load(ctx)
		if err == nil || !await.Sleep(ctx, 200*time.Millisecond) {
			break
		}
	}
	return err
}

func fill(ctx context.Context, from *store.Store, node *cluster.Node, dests []*destination, move string) (totals queue.Totals, err error) {
	each := func(step func(*destination) error) {
		for _, d := range dests {
			if err == nil && !d.filled {
				err = step(d)
			}
		}
	}
	mark := func(d *destination, state string) error {
		d.writes = append(d.writes, queue.Write{Key: []byte(moveKey), Value: []byte(state + move)})
		return d.flush()
	}
	each(func(d *destination) error {
		if _, err := d.Claim(ctx); err != nil {
			return err
		}
		return mark(d, moving)
	})
	if err == nil {
		err = moveRevocations(ctx, from, node)
	}
	if err == nil {
		totals, err = queue.Split(from, node.PartitionOf, len(dests), func(partition int, w queue.Write) error { return dests[partition].add(w) })
	}
	each((*destination).flush)
	each(func(d *destination) error { return mark(d, moved) })
	each((*destination).Release)
	return totals, err
}

func moveRevocations(ctx context.Context, from *store.Store, node *cluster.Node) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ledger, err := node.Ledger(ctx)
	if err != nil {
		return err
	}
	return revocation.Copy(ctx, ledger, queue.RevocationStore{Store: from})
}

func (d *destination) add(w queue.Write) error {
	if d.filled {
		return nil
	}
	d.writes, d.bytes = append(d.writes, w), d.bytes+len(w.Key)+len(w.Value)
	if d.bytes < moveBatch {
		return nil
	}
	return d.flush()
}

func (d *destination) flush() error {
	writes := d.writes
	d.writes, d.bytes = nil, 0
	return d.Commit(writes, true)
}
