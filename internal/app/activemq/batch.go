package activemq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// batchBytes is the size at which a batch ends. With one more message of the largest size and the marker, it fits a transaction.
const batchBytes = wire.KeptWindow

// An entry is one message of a batch.
type entry struct {
	id          *command.MessageID
	fingerprint fingerprint
	message     *agent.Message // nil if an earlier run has stored it
}

// transfer moves the deliveries in their order, up to the first that cannot be moved.
func (m *move) transfer(ctx context.Context, deliveries []delivery) error {
	for len(deliveries) > 0 {
		batch, unmovable := m.nextBatch(deliveries)
		if err := m.moveBatch(ctx, batch); err != nil {
			return err
		}
		if unmovable != nil {
			return unmovable
		}
		deliveries = deliveries[len(batch):]
	}
	return nil
}

// nextBatch translates as many of the deliveries as fit a batch. An error is about the one that follows the batch.
func (m *move) nextBatch(deliveries []delivery) (batch []entry, _ error) {
	size := 0
	for _, d := range deliveries {
		e := entry{id: d.message.ID, fingerprint: fingerprintOf(d.message)}
		if d.err != nil || !m.marker.has(e.fingerprint) {
			var err error
			e.message, err = translate(d, m.maxBody, time.Now())
			if err != nil {
				return batch, cannotMove(e.id, err)
			}
			size += len(e.message.Body) + len(d.message.Properties)
		}
		batch = append(batch, e)
		if size >= batchBytes {
			break
		}
	}
	return batch, nil
}

func cannotMove(id *command.MessageID, cause error) error {
	return stopQueue("message %.200s and those behind it stay in ActiveMQ: %w; "+
		"put that right, or take the message out of the queue, and run again", id.String(), cause)
}

// moveBatch stores a batch, and then acknowledges it. Mooring refuses a transaction as
// a whole, so a refused batch is halved until the message that is at fault stands alone.
func (m *move) moveBatch(ctx context.Context, batch []entry) error {
	if len(batch) == 0 {
		return nil
	}
	err := m.store(ctx, batch)
	refused, isRefused := errors.AsType[refusedBatch](err)
	switch {
	case err == nil:
		return m.acknowledge(ctx, batch)
	case !isRefused:
		return err
	case len(batch) == 1:
		return cannotMove(batch[0].id, refused.error)
	}
	half := len(batch) / 2
	if err := m.moveBatch(ctx, batch[:half]); err != nil {
		return err
	}
	return m.moveBatch(ctx, batch[half:])
}

// A refusedBatch is the error of a transaction that is known to have stored nothing.
type refusedBatch struct{ error }

// refusals are the errors of a commit that are about its messages or their queue.
var refusals = []error{agent.ErrTooLarge, agent.ErrInvalid, agent.ErrForbidden, agent.ErrQueueFull, agent.ErrDiskFull}

// store commits the batch's new messages together with the marker.
func (m *move) store(ctx context.Context, batch []entry) error {
	fresh := slices.DeleteFunc(slices.Clone(batch), func(e entry) bool { return e.message == nil })
	if len(fresh) == 0 {
		return nil
	}
	if len(m.marker.marked)+len(fresh) > m.markerCapacity() {
		return stopQueue("so many runs were cut that its marker is full; raise gateway.max-body if that is under 1MiB, "+
			"or run `mooring queues purge %s`, which may store the last batch twice", m.marker.topic())
	}
	var added []fingerprint
	for _, e := range fresh {
		added = append(added, e.fingerprint)
	}
	tx := m.agent.Begin()
	if err := tx.Send(m.marker.topic(), m.marker.message(added)); err != nil {
		return explainMarkerGrant(err)
	}
	for _, e := range fresh {
		_ = tx.Send(m.report.To, e.message) // Commit returns the first of these errors.
	}
	err := m.askMooring(ctx, tx.Commit)
	switch {
	case slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }):
		return refusedBatch{err}
	case err != nil:
		return fmt.Errorf("storing a batch in %s: %w", m.report.To, err)
	}
	for _, e := range fresh {
		m.count(e.message)
	}
	return nil
}

func (m *move) count(stored *agent.Message) {
	m.report.Moved++
	if stored.Transient {
		m.report.NonPersistent++
	}
	if name.IsTemporary(stored.ReplyTo) {
		m.report.TemporaryReplyTo++
	}
}

// acknowledge removes a stored batch from the source. The stored marker lists it until the next transaction replaces that.
func (m *move) acknowledge(ctx context.Context, batch []entry) error {
	var ids []*command.MessageID
	var storedEarlier []fingerprint
	for _, e := range batch {
		ids = append(ids, e.id)
		if e.message == nil {
			storedEarlier = append(storedEarlier, e.fingerprint)
		}
	}
	if err := m.consumer.acknowledge(ctx, ids); err != nil {
		return err
	}
	m.marker.remove(storedEarlier)
	m.markerIsStale = true
	m.report.AlreadyStored += len(storedEarlier)
	m.progress(m.report)
	return nil
}
