package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/client/outbox"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// An Outbox holds the messages of [Agent.Send] until the gateway has stored them. It is for a
// terminal that must go on working without a network. With an Outbox:
//
//   - Send never waits for the gateway. It fails with [ErrQueueFull] when the Outbox is full.
//   - A message that is refused for the moment, as by a full queue, is tried again every second or two.
//     Later messages to the same destination wait behind it.
//   - A message that is refused for good is dropped and reported, and the later ones go on.
//
// Transactions do not pass through the Outbox, and can overtake it.
type Outbox struct {
	// MaxBytes bounds the messages, each of which counts for 64 bytes more than its size. They are
	// held in memory, also with a File. The default is 16 MiB.
	MaxBytes int
	// File, if set, is the path of a file that keeps the messages across restarts of the program.
	// Send then returns once its message is on the local disk. The next Agent with this File sends
	// what is left, and the gateway still stores each message once. Only one program can use a
	// File at a time, and one that holds messages must not be copied.
	File string
	// OnRefusal, if set, is called with each message that is refused for good. That is how a program
	// learns of one from an earlier run, whose Receipt it does not have. It must not block.
	OnRefusal func(m *Message, cause error)
}

const (
	defaultOutboxBytes = 16 << 20
	// outboxRetry is how long a destination that has refused a message for the moment is left alone.
	outboxRetry = time.Second
	// maxOutboxRound bounds the messages that are in flight together.
	maxOutboxRound = 4096
)

// An outboxQueue is a running Outbox. It sends its messages in rounds, and removes a round's confirmed
// messages from the file before it starts the next. So after a crash, only the last round is sent again.
type outboxQueue struct {
	Outbox
	file *outbox.File // nil without Outbox.File
	// adding keeps the messages in the order of their ids while one is written to the file. It is taken before Agent.mu.
	adding sync.Mutex

	// Agent.mu guards these.
	entries []*outboxEntry // in the order of their ids
	bytes   int
}

type outboxEntry struct {
	outbox.Message
	receipt Receipt
	needs   needs
	attempt *Receipt // in the current round
}

// openOutbox loads the Agent's outbox. Its file may give the Agent another instance, so nothing must have used that yet.
func (a *Agent) openOutbox(options Outbox) error {
	if options.MaxBytes < 0 {
		return fmt.Errorf("%w: an outbox of %d bytes; give a size above 0, or 0 for the default", ErrInvalid, options.MaxBytes)
	}
	options.MaxBytes = cmp.Or(options.MaxBytes, defaultOutboxBytes)
	a.outbox = &outboxQueue{Outbox: options}
	if options.File == "" {
		return nil
	}
	file, unsent, err := outbox.Open(options.File, a.token.Load().Claims.Name, a.instance)
	if err != nil {
		return err
	}
	a.outbox.file = file
	a.instance = file.Instance
	a.lastID = file.LastID
	for _, m := range unsent {
		content := codec.DecodeContent(m.Content)
		a.appendToOutbox(m, needs{body: len(content.Body), model2: content.Group != "" || content.Retain})
	}
	return nil
}

// addToOutbox is Send for an Agent with an Outbox.
func (a *Agent) addToOutbox(to string, content []byte, needs needs) (*Receipt, error) {
	o := a.outbox
	o.adding.Lock()
	defer o.adding.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.ctx.Err() != nil:
		return nil, context.Cause(a.ctx)
	case a.closing:
		return nil, ErrClosed
	case o.bytes+wire.LiveCost(len(content)) > o.MaxBytes:
		return nil, fmt.Errorf("%w: the outbox holds %d messages of %d bytes, limit %d; wait for a gateway, or raise Outbox.MaxBytes",
			ErrQueueFull, len(o.entries), o.bytes, o.MaxBytes)
	}
	if err := checkBody(needs.body, a.maxBody); err != nil {
		return nil, err
	}
	m := outbox.Message{ID: a.nextID(), To: to, Content: content}
	if o.file != nil {
		a.mu.Unlock()
		err := o.file.Add(m)
		a.mu.Lock()
		if err != nil {
			return nil, fmt.Errorf("the outbox %s cannot be written, so the message was not sent: %w", o.File, err)
		}
	}
	a.stats.Sent++
	a.wake()
	return a.appendToOutbox(m, needs), nil
}

func (a *Agent) appendToOutbox(m outbox.Message, needs needs) *Receipt {
	e := &outboxEntry{Message: m, needs: needs, receipt: Receipt{id: wire.MessageID(a.instance, m.ID), done: make(chan struct{})}}
	a.outbox.entries = append(a.outbox.entries, e)
	a.outbox.bytes += wire.LiveCost(len(m.Content))
	return &e.receipt
}

// runOutbox sends the outbox's messages until the Agent ends.
func (a *Agent) runOutbox() {
	refusing := make(map[string]time.Time) // when to try again each destination that has refused its last message
	for a.ctx.Err() == nil {
		now := time.Now()
		ctx, cancel := a.ctx, func() {}
		if slices.ContainsFunc(slices.Collect(maps.Values(refusing)), now.Before) {
			ctx, cancel = context.WithTimeout(a.ctx, outboxRetry)
		}
		round := a.sendRound(ctx, refusing, now)
		cancel()
		a.endRound(round, refusing)
	}
}

// sendRound waits until ctx ends for messages that can be sent. It sends as many as fit the window, and
// returns them once all have their answers. It returns none if the Agent ends before that.
//
// A destination that is refusing gets only its first message, or it would take the window from all others on a slow link.
func (a *Agent) sendRound(ctx context.Context, refusing map[string]time.Time, now time.Time) (round []*outboxEntry) {
	o := a.outbox
	a.mu.Lock()
	defer a.mu.Unlock()
	sendable := func(e *outboxEntry) bool { return !now.Before(refusing[e.To]) }
	err := a.await(ctx, "", func() bool {
		// A message is sent again under its own id, so no answer to its last try may still be on its way.
		return a.conn != nil && len(a.calls.failedCost) == 0 && a.calls.cost < wire.KeptWindow && slices.ContainsFunc(o.entries, sendable)
	})
	if err != nil {
		return nil
	}
	done := make(map[string]bool) // destinations that get no further message in this round
	for _, e := range o.entries {
		if len(round) == maxOutboxRound || a.calls.cost >= wire.KeptWindow {
			break
		}
		if !sendable(e) || done[e.To] {
			continue
		}
		round = append(round, e)
		_, done[e.To] = refusing[e.To]
		if err := e.needs.check(a.maxBody, a.model); err != nil {
			done[e.To] = true
			e.attempt = resolved(err)
		} else {
			e.attempt = a.calls.start(a.conn, e.ID, sendCall(e.ID, e.To, e.Content, e.needs))
		}
	}
	answered := 0
	err = a.await(a.ctx, "", func() bool {
		for answered < len(round) && round[answered].attempt.resolved() {
			answered++
		}
		return answered == len(round)
	})
	if err != nil {
		return nil
	}
	return round
}

// endRound takes the messages that were stored, or refused for good, out of the outbox.
func (a *Agent) endRound(round []*outboxEntry, refusing map[string]time.Time) {
	o := a.outbox
	var ended []*outboxEntry
	var ids []uint64
	failed := make(map[string]bool) // destinations whose later messages have failed only because of an earlier one
	for _, e := range round {
		err := e.attempt.err
		if failed[e.To] {
			continue
		}
		failed[e.To] = err != nil
		switch {
		// A gateway that has stored a later message cannot vouch for this one any more. But the
		// outbox sends a later one only after a receipt, which a crash has kept it from noting.
		case err == nil, errors.Is(err, ErrTimeout) && !errors.Is(err, errUnchecked):
		case errors.Is(err, ErrNobody), errors.Is(err, ErrForbidden), errors.Is(err, ErrInvalid), errors.Is(err, ErrTooLarge):
			e.receipt.err = err
			a.reportRefusal(e)
		default:
			refusing[e.To] = time.Now().Add(outboxRetry)
			continue
		}
		delete(refusing, e.To)
		ended = append(ended, e)
		ids = append(ids, e.ID)
	}
	if len(ended) == 0 {
		return
	}
	if o.file != nil {
		if err := o.file.Remove(ids); err != nil {
			a.log.Error("the outbox cannot be written, so its next run sends some messages again", "file", o.File, "cause", err)
		}
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range ended {
		o.bytes -= wire.LiveCost(len(e.Content))
		e.Content = nil // The application may keep the Receipt.
		a.stats.countAnswer(e.receipt.err)
		close(e.receipt.done)
	}
	o.entries = slices.DeleteFunc(o.entries, func(e *outboxEntry) bool { return e.attempt != nil && e.receipt.resolved() })
	a.wake()
}

func (a *Agent) reportRefusal(e *outboxEntry) {
	a.log.Error("the outbox has dropped a message that was refused", "to", e.To, "cause", e.receipt.err)
	m, err := decode(&wire.Envelope{From: a.name, To: e.To, MessageId: e.receipt.id, Content: e.Content})
	if err == nil && a.outbox.OnRefusal != nil {
		a.outbox.OnRefusal(m, e.receipt.err)
	}
}

// closeOutbox fails the receipts that are still open, and closes the file. It does nothing for an Agent without an Outbox.
func (a *Agent) closeOutbox() {
	o := a.outbox
	if o == nil {
		return
	}
	o.adding.Lock()
	defer o.adding.Unlock()
	fate := "so the outcome is unknown"
	if o.file != nil {
		fate = "so the message stays in the outbox's file"
		if err := o.file.Close(); err != nil {
			a.log.Error("the outbox cannot be closed", "file", o.File, "cause", err)
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range o.entries {
		e.receipt.err = fmt.Errorf("the Agent ended before the gateway answered, %s: %w", fate, context.Cause(a.ctx))
		close(e.receipt.done)
	}
}

// empty reports whether the outbox holds no message. o may be nil. The caller holds Agent.mu.
func (o *outboxQueue) empty() bool { return o == nil || len(o.entries) == 0 }

// run returns the value of wire.Hello.Run. o may be nil.
func (o *outboxQueue) run() uint32 {
	if o == nil || o.file == nil {
		return 0
	}
	return o.file.Run
}
