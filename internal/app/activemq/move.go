package activemq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mooring/mooring/pkg/agent"
)

// This file follows one queue from its first message to its last. batch.go stores and acknowledges what it receives.

const (
	// maxPrefetch and maxPrefetchBytes limit the messages that the importer holds, if each were of the largest size.
	maxPrefetch      = 256
	maxPrefetchBytes = 512 << 20

	// batchGap is the pause in the source's dispatches that ends a batch.
	batchGap = 10 * time.Millisecond
	// firstQuiet is the pause after which the importer asks whether the queue is empty. It doubles each time that it is not.
	firstQuiet = 25 * time.Millisecond
	// maxQuiet is the pause from which the messages that remain are taken to be another consumer's. All pauses add up to twice that.
	maxQuiet = 3 * time.Second
	// lateCommitWait is the time that Mooring gets to finish the last commit of a run that was cut.
	lateCommitWait = 2 * time.Second
)

// A move is the import of one queue.
type move struct {
	*Importer
	report   Report
	progress func(Report)
	consumer *consumer
	marker   *marker // nil until the first batch has arrived
	// markerIsStale says that the stored marker lists messages that have since been acknowledged.
	markerIsStale bool
}

func (m *move) run(ctx context.Context) error {
	var badName error
	m.report.To, badName = destinationOf(m.report.Queue)
	empty, err := m.source.isEmpty(ctx, m.report.Queue)
	if err != nil || empty {
		return explainRefusal(err)
	}
	if badName != nil {
		return stopQueue("%w; move its messages to another queue in ActiveMQ, and run again", badName)
	}
	m.consumer, err = m.source.consume(ctx, m.report.Queue, m.prefetch())
	if err != nil {
		return explainRefusal(err)
	}
	err = m.drain(ctx)
	if _, stopped := errors.AsType[queueError](err); err != nil && !stopped {
		return err
	}
	// The marker is written while the exclusive consumer still keeps other importers away from it.
	if failed := m.tidyMarker(ctx); failed != nil {
		return failed
	}
	return cmp.Or(m.consumer.close(ctx), err)
}

// explainRefusal turns the source's refusal to read a queue into an error for that queue alone.
func explainRefusal(err error) error {
	if isRefusal(err) {
		return stopQueue("ActiveMQ refuses to read it: %w; give a --user who may", err)
	}
	return err
}

// prefetch returns how many messages the source may dispatch ahead, which also limits a batch.
func (m *move) prefetch() int {
	return max(1, min(maxPrefetch, maxPrefetchBytes/m.source.parser.MaxFrame, m.markerCapacity()/4))
}

func (m *move) markerCapacity() int { return min(maxMarked, m.maxBody/fingerprintSize) }

// drain moves batches until the queue is empty.
func (m *move) drain(ctx context.Context) error {
	for {
		deliveries, err := m.receive(ctx)
		if err != nil || len(deliveries) == 0 {
			return err
		}
		if m.marker == nil {
			err = m.loadMarker(ctx, deliveries)
		}
		if err == nil {
			err = m.transfer(ctx, deliveries)
		}
		if err != nil {
			return err
		}
	}
}

// receive returns the next messages, or none once the queue is empty.
func (m *move) receive(ctx context.Context) (deliveries []delivery, _ error) {
	for wait, limit := firstQuiet, m.prefetch(); len(deliveries) < limit; {
		d, arrived, err := m.consumer.next(ctx, wait)
		switch {
		case err != nil:
			return nil, err
		case arrived:
			deliveries = append(deliveries, d)
			wait = batchGap
			continue
		case len(deliveries) > 0:
			return deliveries, nil
		}
		// The answer comes after all that was dispatched before it, so a slow network is not taken for another consumer.
		empty, err := m.source.isEmpty(ctx, m.report.Queue)
		if err != nil || empty {
			return nil, explainRefusal(err)
		}
		if wait >= maxQuiet && len(m.consumer.deliveries) == 0 {
			return nil, stopQueue("another consumer holds its remaining messages; stop that consumer, and run again " +
				"(if it is an import that was cut, ActiveMQ drops it within a minute)")
		}
		wait *= 2
	}
	return deliveries, nil
}

// loadMarker reads the marker. It is called only once messages have arrived, since
// that shows that no earlier importer is still the queue's exclusive consumer.
func (m *move) loadMarker(ctx context.Context, first []delivery) (err error) {
	// A run that was cut may have sent a commit that is still on its way. The source then redelivers that batch.
	if slices.ContainsFunc(first, func(d delivery) bool { return d.redelivered }) {
		select {
		case <-time.After(lateCommitWait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return m.askMooring(ctx, func(ctx context.Context) error {
		m.marker, err = readMarker(ctx, m.agent, m.report.To)
		return explainMarkerGrant(err)
	})
}

// tidyMarker takes the last batch out of the stored marker, which as a rule clears it.
func (m *move) tidyMarker(ctx context.Context) error {
	if !m.markerIsStale {
		return nil
	}
	return m.askMooring(ctx, func(ctx context.Context) error {
		_, err := m.agent.SendSync(ctx, m.marker.topic(), m.marker.message(nil))
		if err != nil {
			return fmt.Errorf("clearing the marker of %s: %w", m.report.To, err)
		}
		return nil
	})
}

// explainMarkerGrant makes a missing grant for the markers end the run, since every queue would fail for it.
func explainMarkerGrant(err error) error {
	if errors.Is(err, agent.ErrForbidden) {
		return fmt.Errorf("%w: the import keeps its place under %s*; use a token that may send to and receive that", agent.ErrForbidden, markerPrefix)
	}
	return err
}

// askMooring calls ask with a context that ends after answerTimeout, or once the source is lost. The source
// then gives the messages to the next run, so this one must end, and must not go on resending a commit.
func (m *move) askMooring(ctx context.Context, ask func(context.Context) error) error {
	if err := context.Cause(m.source.lost); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	stop := context.AfterFunc(m.source.lost, cancel)
	defer stop()
	err := ask(ctx)
	if errors.Is(err, context.Canceled) {
		return cmp.Or(context.Cause(m.source.lost), err)
	}
	return err
}
