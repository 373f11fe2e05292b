// Package activemq moves the queues of a running ActiveMQ Classic broker, the source, into Mooring.
// It is an OpenWire client of the source, and an Agent of Mooring.
//
// Each queue moves in batches, and each batch in three steps:
//
//  1. The source dispatches the messages to an exclusive consumer.
//  2. One transaction stores them in Mooring, together with a marker that lists them.
//  3. One transaction acknowledges them at the source.
//
// After a cut between the last two steps the source dispatches the batch again. The next run
// finds those messages in the marker, and only acknowledges them.
package activemq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mooring/mooring/internal/frontend/openwire/jms"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// A Report says what has become of one queue so far.
type Report struct {
	Queue string // its name at the source
	To    string // its name in Mooring, or "" if it can have none

	Moved int // stored in Mooring by this run
	// AlreadyStored counts the messages that an earlier run had stored, and that this one has only acknowledged.
	AlreadyStored int
	// These count the moved messages that the user should know about.
	NonPersistent, TemporaryReplyTo int

	// Err says why the queue still holds messages at the source, and what to do. It is nil if the queue is empty.
	Err error
}

// An Importer moves queues from one source. Only one goroutine may use it.
type Importer struct {
	source  *conn
	agent   *agent.Agent
	maxBody int
}

// Connect logs in at the source. The caller must close the Importer, and afterwards the Agent.
func Connect(ctx context.Context, source Source, a *agent.Agent) (*Importer, error) {
	maxBody := a.MaxBody()
	// A frame holds a body and properties, either of which can be twice as long in Java's encoding.
	c, err := dial(ctx, source, jms.MaxEncoded(maxBody+2*wire.MaxHeaders))
	if err != nil {
		return nil, fmt.Errorf("ActiveMQ at %s: %w", source.Address, err)
	}
	return &Importer{source: c, agent: a, maxBody: maxBody}, nil
}

// Close disconnects from the source, which takes back the messages that have not been acknowledged.
func (im *Importer) Close() { im.source.close() }

// Queues returns the queues to move: the named ones, or else all that the source lists, in order of name.
// It also returns the wildcards in that list, which cannot be moved.
func (im *Importer) Queues(ctx context.Context, named []string) (queues, wildcards []string, _ error) {
	listed, err := im.source.listQueues(ctx)
	switch {
	case len(named) > 0:
		// Reading a queue creates it, so a misspelt name would pass for an empty queue. The check needs the
		// list, which the source may withhold. If the connection has failed, the next call says so.
		for _, queue := range named {
			if len(listed) > 0 && !slices.Contains(listed, queue) {
				return nil, nil, fmt.Errorf("%w: ActiveMQ has no queue %.200q; check its spelling", agent.ErrNobody, queue)
			}
		}
		return named, nil, nil
	case isRefusal(err):
		return nil, nil, fmt.Errorf("ActiveMQ does not list its queues: %w; name them after the URL", err)
	case err != nil:
		return nil, nil, err
	case len(listed) == 0:
		return nil, nil, errors.New("ActiveMQ lists no queues; if it runs with advisorySupport off, name them after the URL")
	}
	for _, queue := range listed {
		if isWildcard(queue) {
			wildcards = append(wildcards, queue)
		} else {
			queues = append(queues, queue)
		}
	}
	return queues, wildcards, nil
}

// Move moves one queue until it is empty, or up to the first message that cannot be moved. It calls progress after each batch.
//
// A failure that concerns only this queue is in the Report. After an error, no further queue can be moved.
func (im *Importer) Move(ctx context.Context, queue string, progress func(Report)) (Report, error) {
	m := &move{Importer: im, report: Report{Queue: queue}, progress: progress}
	err := m.run(ctx)
	if _, stopped := errors.AsType[queueError](err); stopped {
		m.report.Err = err
		return m.report, nil
	}
	return m.report, err
}

// A queueError stops one queue, and leaves both connections fit for the next.
type queueError struct{ error }

func (e queueError) Unwrap() error { return e.error }

func stopQueue(format string, args ...any) error { return queueError{fmt.Errorf(format, args...)} }
