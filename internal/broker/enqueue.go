package broker

import (
	"cmp"
	"strings"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// The callbacks of Enqueue, Commit and Settle usually run on the queues' goroutine, and must not block.
// They need not flush what they write, since the queues flush the client's Outbound at the end of their turn.

// propertiesSize returns about how much memory a content's decoded properties take.
func propertiesSize(content *wire.Content) int {
	const valueSize = 128
	return valueSize * codec.CountValues(content.GetProperties())
}

var errTooManySteps = wire.Fail(wire.Code_CODE_TOO_LARGE, "a transaction or a settle holds at most %d steps and %d MiB; do less at once",
	wire.MaxTransactionSteps, wire.MaxTransaction>>20)

// Enqueue stores a persistent message, and then calls done with nil. The envelope's ID and Previous
// let the queues recognise a resend and refuse a gap; queue.Batch describes them.
func (c *Client) Enqueue(in *codec.Envelope, done func(*wire.Failure)) error {
	return c.enqueueWith(sendOptions{}, in, done)
}

// sendOptions are what a Session can say about a message beside its envelope.
type sendOptions struct {
	series  uint64 // as in queue.Batch
	expires int64  // the exact end of the content's time to live, unless 0
	brief   bool   // as in queue.Batch
}

func (c *Client) enqueueWith(options sendOptions, in *codec.Envelope, done func(*wire.Failure)) error {
	m, failure := c.newMessage(options, in)
	batch := &queue.Batch{
		Chain: string(in.To), Series: options.series, ID: in.ID, Previous: in.Previous, Messages: []*queue.Message{m}, Refusal: failure,
		Brief: options.brief,
	}
	return c.enqueue(batch, wire.LiveCost(len(in.Content)), done)
}

// UnansweredBytes returns the size of the client's persistent messages that have no answer yet.
// The client may send a further one only while that is below wire.KeptWindow.
func (c *Client) UnansweredBytes() int { return int(c.unansweredBytes.Load()) }

// Staged holds the messages of a transaction until its Commit. The zero value is empty.
type Staged struct {
	series   uint64 // of the commit's id
	packetID uint16 // as in queue.Batch; a transaction with one is also Brief
	messages []*queue.Message
	cost     int
	buffered int           // the memory that the messages take
	failure  *wire.Failure // the first reason to refuse the transaction
}

// Stage adds a persistent message to a transaction.
func (c *Client) Stage(tx *Staged, in *codec.Envelope) error {
	return c.stageWith(sendOptions{}, tx, in)
}

func (c *Client) stageWith(options sendOptions, tx *Staged, in *codec.Envelope) error {
	cost := wire.LiveCost(len(in.Content))
	tx.cost += cost
	if len(tx.messages) >= wire.MaxTransactionSteps || tx.cost > wire.MaxTransaction {
		return errTooManySteps
	}
	m, failure := c.newMessage(options, in)
	tx.messages = append(tx.messages, m)
	tx.failure = cmp.Or(tx.failure, failure)
	if failure == nil {
		size := cost + propertiesSize(m.Decoded)
		tx.buffered += size
		c.conn.AddBuffered(size)
	}
	return nil
}

// Commit stores the staged messages and applies the commit's acknowledgements, all or none. It then calls done.
func (c *Client) Commit(tx *Staged, commit *wire.Commit, done func(*wire.Failure)) error {
	c.conn.AddBuffered(-tx.buffered)
	steps := len(tx.messages)
	for _, ack := range commit.Acks {
		steps += max(len(ack.Tags), 1)
	}
	if steps > wire.MaxTransactionSteps {
		return errTooManySteps
	}
	batch := &queue.Batch{
		Chain:    queue.CommitChain,
		Series:   tx.series,
		ID:       commit.Id,
		Previous: commit.Previous,
		Messages: tx.messages,
		Acks:     commit.Acks,
		Refusal:  tx.failure,
		PacketID: tx.packetID,
		Brief:    tx.packetID != 0,
	}
	return c.enqueue(batch, tx.cost, done)
}

// newMessage is checkMessage for a message that is sent now.
func (c *Client) newMessage(options sendOptions, in *codec.Envelope) (*queue.Message, *wire.Failure) {
	c.broker.metrics.messages[wire.KindKept].Inc()
	m, failure := c.checkMessage(options, in)
	switch {
	case failure != nil || !m.Decoded.Retain:
		return m, failure
	case m.Decoded.Delay != 0:
		return nil, invalid("a retained value cannot have a delay; send it when it is due")
	}
	return m, c.broker.queues.CheckUpgraded()
}

// checkMessage checks a persistent message against the client's grants and the limits, and stamps it.
func (c *Client) checkMessage(options sendOptions, in *codec.Envelope) (*queue.Message, *wire.Failure) {
	b := c.broker
	to := string(in.To)
	if failure := c.CheckSend(to); failure != nil {
		return nil, failure
	}
	m, failure := queue.NewMessage(c.senderName(), to, wire.MessageID(cmp.Or(options.series, c.instance), in.ID), in.Content, b.clock())
	if failure != nil {
		return nil, failure
	}
	if m.Expires != 0 && options.expires != 0 { // JMS wants the consumer to see the very time that the sender gave.
		m.Expires = options.expires
	}
	if size := len(m.Decoded.Body); size > b.settings.MaxBody {
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "a body of %d bytes, limit %d; split it or raise gateway.max-body", size, b.settings.MaxBody)
	}
	return m, cmp.Or(c.checkReplyTo(m.Decoded.ReplyTo), c.prepareCommand(m))
}

// enqueue passes a batch of the given size to the queues, once the limits in throttle.go allow it.
func (c *Client) enqueue(batch *queue.Batch, size int, done func(*wire.Failure)) error {
	b := c.broker
	if batch.ID == 0 { // The queues would take id 0 for a resend, and give a receipt without storing anything.
		return wire.Fail(wire.Code_CODE_PROTOCOL, "a persistent message or a commit needs an id above 0")
	}
	batch.Client = c.instanceKey
	cost := c.batchCost(batch, size)
	if err := c.beginCall(cost); err != nil {
		return err
	}
	c.unansweredBytes.Add(int32(size))
	reserved := batch.Refusal == nil && c.reservePending(size)
	answer := func(failure *wire.Failure) {
		if reserved {
			b.pendingBytes.Release(int64(size))
		}
		c.unansweredBytes.Add(int32(-size))
		if c.audited && failure == nil {
			c.auditStored(batch.Messages)
		}
		done(failure)
		c.endCall(cost)
	}
	if reserved {
		b.queues.Enqueue(batch, answer)
		return nil
	}

	if reason := c.out.CloseReason(); reason != nil {
		c.endCall(cost)
		return reason
	}
	if batch.Refusal == nil {
		batch.Refusal = b.tooMuchPending()
		b.metrics.busy.Inc()
		if c.UnansweredBytes() == size && batch.Chain != queue.CommitChain {
			answer(batch.Refusal) // No earlier answer is due, so this one need not wait for the stalled store.
			c.flushLater(&c.endpoint)
			return nil
		}
	}
	// The refusal goes through the queues, so that it overtakes no answer to an earlier batch.
	batch.Messages = nil
	b.queues.Enqueue(batch, answer)
	return nil
}

// Settle applies an outcome to deliveries, and calls done once that is stored.
func (c *Client) Settle(settle *wire.Settle, done func()) error {
	if len(settle.Tags) > wire.MaxTransactionSteps {
		return errTooManySteps
	}
	// The call may wait long for the queues, and must not hold more than a dead letter keeps.
	settle.Reason = strings.ToValidUTF8(strings.Clone(settle.Reason[:min(len(settle.Reason), wire.MaxReason)]), "")
	cost := unwindowedCost(c.settleCost(settle.Subscription, len(settle.Tags)))
	if err := c.beginCall(cost); err != nil {
		return err
	}
	c.broker.queues.Settle(c.instanceKey, settle, func() {
		done()
		c.endCall(cost)
	})
	return nil
}
