package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// Ack acknowledges this message, and returns once that is on disk. If ctx has ended, Ack still
// sends the acknowledgement, but does not wait for it. It fails with [ErrTimeout] if the
// subscription's AckDeadline has passed.
//
// Ack, Reject and Release do nothing if the message is not persistent, has been settled by one of
// them already, or was taken back by the gateway because the Agent stayed disconnected for longer
// than queues.grace.
func (m *Message) Ack(ctx context.Context) error {
	return m.settle(&wire.Settle{Outcome: wire.Outcome_OUTCOME_ACK}).Wait(ctx)
}

// Reject reports that the message could not be handled. The gateway delivers it again after a
// delay, and after its last try makes it a dead letter.
//
// The later messages of its group wait for it. Those that the application has been given
// already are delivered again after it, whatever the application does with them.
func (m *Message) Reject() { m.settle(&wire.Settle{Outcome: wire.Outcome_OUTCOME_REJECT}) }

// RejectAfter is like Reject, but the message comes again after the given wait, and not on the gateway's schedule.
// It still uses up a try. A handler can return [RetryAfter] instead.
func (m *Message) RejectAfter(wait time.Duration) {
	m.settle(&wire.Settle{Outcome: wire.Outcome_OUTCOME_REJECT, Delay: new(millis(max(wait, 0)))})
}

// GiveUp makes the message a dead letter at once, because no further try could succeed. The dead letter keeps the reason.
func (m *Message) GiveUp(reason string) {
	m.settle(&wire.Settle{Outcome: wire.Outcome_OUTCOME_DEAD_LETTER, Reason: shortReason(reason)})
}

// Release hands the message back as if it had never been delivered.
func (m *Message) Release() { m.settle(&wire.Settle{Outcome: wire.Outcome_OUTCOME_RELEASE}) }

func (m *Message) settle(how *wire.Settle) *Receipt {
	d := m.delivery
	if d == nil || d.kind != wire.KindKept {
		return noopReceipt
	}
	d.sub.agent.mu.Lock()
	defer d.sub.agent.mu.Unlock()
	switch {
	case d.claim():
		return d.sub.settle(how, d)
	case d.overdue:
		return resolved(d.sub.errOverdue())
	}
	return noopReceipt
}

// RetryAfter returns an error with which a handler rejects a persistent message, and has it delivered again after the given wait.
func RetryAfter(wait time.Duration, cause error) error {
	return retryError{wait: max(wait, 0), cause: cmp.Or(cause, errors.New("the handler has put the message off"))}
}

type retryError struct {
	wait  time.Duration
	cause error
}

func (e retryError) Error() string { return e.cause.Error() }
func (e retryError) Unwrap() error { return e.cause }

// failure returns how to settle a message whose handler or transaction has failed with cause. If Close
// cut the work short, the message is not at fault, so it is recovered instead of rejected.
func (a *Agent) failure(cause error) *wire.Settle {
	if a.handlersStopped() {
		return &wire.Settle{Outcome: wire.Outcome_OUTCOME_RECOVER}
	}
	how := &wire.Settle{Outcome: wire.Outcome_OUTCOME_REJECT, Reason: shortReason(fmt.Sprint(cause))}
	if retry, ok := errors.AsType[retryError](cause); ok {
		how.Delay = new(millis(retry.wait))
	}
	return how
}

func shortReason(reason string) string {
	return strings.ToValidUTF8(reason[:min(len(reason), wire.MaxReason)], "")
}

// The callers of all the methods below hold Agent.mu.

// show notes that the application is being given the message, which starts its AckDeadline.
func (d *delivery) show() {
	d.seen = true
	s := d.sub
	if s.options.AckDeadline == 0 || d.kind != wire.KindKept {
		return
	}
	d.timer = time.AfterFunc(s.options.AckDeadline, func() {
		s.agent.mu.Lock()
		defer s.agent.mu.Unlock()
		if d.claim() {
			d.overdue = true
			s.settle(s.agent.failure(s.errOverdue()), d)
		}
	})
}

// claim reserves the right to settle a persistent message. It succeeds only once.
func (d *delivery) claim() bool {
	if d.settled {
		return false
	}
	d.settled = true
	delete(d.sub.unsettled, d.id)
	if d.timer != nil {
		d.timer.Stop()
	}
	if d.sub.closing {
		d.sub.agent.wake()
	}
	return true
}

// claim claims the unsettled deliveries that are wanted, and returns them.
func (s *Subscription) claim(wanted func(*delivery) bool) (claimed []*delivery) {
	for _, d := range s.unsettled {
		if wanted(d) && d.claim() {
			claimed = append(claimed, d)
		}
	}
	return claimed
}

func (s *Subscription) flushAcks() {
	if len(s.pendingAcks) > 0 {
		s.sendOutcome(&wire.Settle{Outcome: wire.Outcome_OUTCOME_ACK}, s.pendingAcks)
		s.pendingAcks = nil
	}
}

// settle sends the outcome of claimed deliveries. Unless that is an acknowledgement, the gateway
// takes back the later messages of their groups. Those must then not reach the application, or they would
// overtake. So the ones that have arrived are released here, and followGroup does that for the others.
func (s *Subscription) settle(how *wire.Settle, claimed ...*delivery) *Receipt {
	if how.Outcome == wire.Outcome_OUTCOME_ACK {
		return s.sendOutcome(how, tagsOf(claimed))
	}
	var grouped, unseen []*delivery
	for _, first := range claimed {
		for d := first; d != nil && d.grouped && !d.recalled; d = d.later {
			d.recalled = true
			grouped = append(grouped, d)
			if !d.seen && d.claim() {
				unseen = append(unseen, d)
			}
		}
	}
	s.sendOutcome(&wire.Settle{Outcome: wire.Outcome_OUTCOME_RELEASE}, tagsOf(unseen))
	receipt := s.sendOutcome(how, tagsOf(claimed))
	if len(unseen) > 0 {
		s.dropSettled() // This returns their credit, so it follows the outcome, or they would be delivered again before it.
	}
	for _, d := range grouped {
		s.recalls.add(d.id, receipt)
	}
	if how.Outcome == wire.Outcome_OUTCOME_REJECT || how.Outcome == wire.Outcome_OUTCOME_DEAD_LETTER {
		s.agent.stats.Rejected += uint64(len(claimed))
	}
	return receipt
}

// followGroup links a new delivery to the one before it in its group, whose tag is previous. If the gateway is
// taking that one back, it is taking this one too, and followGroup releases it and returns false.
func (s *Subscription) followGroup(d *delivery, previous uint64) (stands bool) {
	if s.recalls.has(previous) {
		d.claim()
		s.settle(&wire.Settle{Outcome: wire.Outcome_OUTCOME_RELEASE}, d)
		d.refund()
		return false
	}
	if earlier := cmp.Or(s.unsettled[previous], s.committing[previous]); earlier != nil {
		earlier.later = d
		d.lane = earlier.lane
	}
	return true
}

// noteCommitting keeps a claimed delivery known to followGroup until its commit is answered, since that may be refused.
func (s *Subscription) noteCommitting(d *delivery) {
	if s.committing == nil {
		s.committing = make(map[uint64]*delivery)
	}
	s.committing[d.id] = d
}

// recalls are the tags of a subscription's deliveries that the gateway is taking back. Each is
// remembered until the gateway has answered, because no delivery that follows it can arrive after that.
type recalls struct {
	receipts map[uint64]*Receipt
	order    []uint64
}

func (r *recalls) add(tag uint64, receipt *Receipt) {
	if r.receipts == nil {
		r.receipts = make(map[uint64]*Receipt)
	}
	r.receipts[tag] = receipt
	r.order = append(r.order, tag)
}

func (r *recalls) has(tag uint64) bool {
	for len(r.order) > 0 {
		if receipt := r.receipts[r.order[0]]; receipt != nil && !receipt.resolved() {
			break
		}
		delete(r.receipts, popFront(&r.order))
	}
	return r.receipts[tag] != nil
}

func tagsOf(deliveries []*delivery) (tags []uint64) {
	for _, d := range deliveries {
		tags = append(tags, d.id)
	}
	return tags
}

// sendOutcome sends an outcome for some tags, in as many frames as it takes. It returns the
// receipt of the last frame, which stands for all, since the gateway answers in order.
func (s *Subscription) sendOutcome(how *wire.Settle, tags []uint64) *Receipt {
	if s.err != nil && len(tags) > 0 {
		return resolved(fmt.Errorf("the subscription has ended, so its messages will be delivered again: %w", s.err))
	}
	a := s.agent
	receipt := noopReceipt
	for some := range slices.Chunk(tags, wire.MaxTransactionSteps) {
		id := a.nextID()
		frame := &wire.Settle{Id: id, Subscription: s.id, Outcome: how.Outcome, Delay: how.Delay, Reason: how.Reason, Tags: some}
		receipt = a.calls.start(a.conn, id, controlCall(wire.KindSettle, frame))
	}
	return receipt
}
