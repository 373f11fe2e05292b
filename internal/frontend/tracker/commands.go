package tracker

import (
	"errors"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

// openMailbox has the device's persistent commands delivered one at a time, so that it gets them in order.
func (c *connection) openMailbox() {
	options := broker.SubscribeOptions{To: c.name, Ack: broker.AckIndividual, Prefetch: 1, StrictPrefetch: true}
	c.session.Subscribe(options, func(failure *wire.Failure) {
		if failure != nil {
			c.Failed(failure)
		}
	})
}

// Failed implements broker.Handler. The device stays connected, since it can still report and take requests.
func (c *connection) Failed(failure *wire.Failure) {
	host := c.listener.host
	host.warnings.Do(func() {
		host.log.Warn("a device cannot read its mailbox until it connects again", "name", c.name, "cause", failure.Text)
	})
}

// Deliver implements broker.Handler. Every message to a device is a command for its protocol.
func (c *connection) Deliver(d *broker.Delivery) bool {
	var expires time.Time
	if d.Kind != broker.Notification && d.Headers.Expires != 0 {
		expires = time.UnixMilli(d.Headers.Expires)
	}
	err := c.driver.Command(time.Now(), toMessage(d.Content), expires, func(answer device.Message, err error) {
		var content *wire.Content
		if err == nil {
			content, err = toContent(answer)
		}
		c.listener.metrics.commands.WithLabelValues(outcomeOf(err)).Inc()
		switch {
		case d.Kind == broker.Request:
			c.reply(d, content, err)
		case d.Kind == broker.Persistent && !errors.Is(err, device.ErrGone): // Otherwise the next connection gets the command.
			c.finishCommand(d, content, err)
		}
	})
	c.conn.Fail(c.afterDriver(err))
	return true
}

func outcomeOf(err error) string {
	switch {
	case err == nil:
		return "answered"
	case errors.Is(err, device.ErrExpired):
		return "expired"
	}
	return "failed"
}

func (c *connection) reply(request *broker.Delivery, answer *wire.Content, err error) {
	if errors.Is(err, device.ErrExpired) { // The caller has stopped waiting, and the broker times the request out.
		return
	}
	reply := broker.Reply{RequestID: request.RequestID, Content: answer}
	if err != nil {
		reply.Failure = toFailure(err)
	}
	_ = c.session.Reply(reply) // Only a reply-to can be refused, and it has none.
}

// finishCommand acknowledges a persistent command and sends its outcome, in one transaction.
func (c *connection) finishCommand(command *broker.Delivery, answer *wire.Content, err error) {
	if err != nil {
		answer = &wire.Content{Body: []byte(toFailure(err).Text)}
	}
	// A reply-to that refuses the outcome is no reason to run the command again. So each refusal is passed over.
	tx := c.session.Begin()
	if replyTo := command.Content.ReplyTo; replyTo != "" {
		outcome := broker.CommandOutcome(c.name, command.Headers.MessageId, command.Content, outcomeOf(err), answer)
		_ = tx.Publish(&broker.Message{To: replyTo, Content: outcome})
	}
	_ = tx.Settle(command.Consumer, command.Number, wire.Outcome_OUTCOME_ACK)
	tx.Commit(func(failure *wire.Failure) {
		if failure != nil {
			command.Consumer.Settle(command.Number, wire.Outcome_OUTCOME_ACK, func(*wire.Failure) {})
		}
	})
}
