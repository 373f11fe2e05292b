package stomp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

func (c *connection) onSend(p *pendingFrame, f *frame.Frame) *wire.Failure {
	m, failure := c.names.readMessage(f)
	if failure != nil {
		return failure
	}
	tx, failure := c.transactionOf(f)
	if failure != nil {
		return failure
	}
	if request, isReply := strings.CutPrefix(f.Get("destination"), replyPrefix); isReply {
		return c.onReply(tx, request, m.Content, f.Get(errorHeader) != "")
	}
	dests, failure := c.names.parseDestinations(f, "destination-type")
	if failure != nil {
		return failure
	}
	if slices.ContainsFunc(dests, name.IsPattern) {
		return invalid("destination %.200q has a wildcard, which is only for SUBSCRIBE; name each destination", f.Get("destination"))
	}
	m.To = dests[0]

	switch call := cmp.Or(strings.ToLower(strings.TrimSpace(f.Get(callHeader))), "send"); {
	case call == "send" && tx != nil:
		return tx.PublishToEach(dests, m)
	case call == "send" && len(dests) == 1:
		c.session.Publish(m, c.await(p))
		return nil
	case call == "send":
		c.session.PublishToEach(dests, m, c.await(p))
		return nil
	case len(dests) > 1:
		return invalid("only a persistent message can have several destinations; leave out %s, or send to each by itself", callHeader)
	case tx != nil:
		return invalid("only persistent messages can be part of a transaction; leave out %s or transaction", callHeader)
	case call == "notify":
		return c.session.Notify(m)
	case call == "request":
		return c.onRequest(m, f)
	default:
		return invalid("%s is %.40q; give send, notify or request", callHeader, call)
	}
}

// onRequest makes a request. Its reply, or its failure, is a MESSAGE on the subscription to the frame's reply-to.
func (c *connection) onRequest(m *broker.Message, f *frame.Frame) *wire.Failure {
	headers := typedHeaders{Frame: f}
	timeout := time.Duration(min(headers.number(timeoutHeader, 0), uint64(broker.MaxTimeout.Milliseconds()))) * time.Millisecond
	if headers.failure != nil {
		return headers.failure
	}
	consumer := c.oldestConsumerOf(m.Content.ReplyTo)
	if consumer == nil {
		return invalid("a request needs a reply-to that this connection subscribes to, such as /temp-queue/replies")
	}
	correlationID := strings.Clone(m.Content.CorrelationId)
	m.Content.ReplyTo = ""
	return c.session.Request(m, timeout, func(reply *broker.Delivery, failure *wire.Failure) {
		c.conn.Fail(c.writeReceipts())
		if c.ending || c.session.ConsumerByID(consumer.ID()) == nil {
			return
		}
		reply.Consumer = consumer
		message := c.startMessage(reply).Add("correlation-id", correlationID)
		if failure != nil {
			message.Add(errorHeader, failure.Code.Label())
			reply.Content = &wire.Content{Body: []byte(failure.Text), BodyKind: wire.BodyKind_BODY_KIND_TEXT}
		}
		c.writeAnswer(c.names.finishMessage(message, reply.Headers, reply.Content))
	})
}

func (c *connection) oldestConsumerOf(dest string) (oldest *broker.Consumer) {
	for consumer := range c.session.Consumers() {
		options := consumer.Options()
		if options.To == dest && !options.Browse && (oldest == nil || consumer.ID() < oldest.ID()) {
			oldest = consumer
		}
	}
	return oldest
}

// onReply answers the request whose id is given as text. With failed, the content's body is the cause.
func (c *connection) onReply(tx *broker.Tx, request string, content *wire.Content, failed bool) *wire.Failure {
	id, err := strconv.ParseUint(request, 10, 64)
	if err != nil {
		return invalid("%.40q answers no request; send to the reply-to of one, unchanged", replyPrefix+request)
	}
	reply := broker.Reply{RequestID: id, Content: content}
	if failed {
		reply.Failure = wire.Fail(wire.Code_CODE_HANDLER, "%s", content.Body)
	}
	return c.reply(tx, reply)
}

// reply answers a request now or, in a transaction, after the commit.
func (c *connection) reply(tx *broker.Tx, reply broker.Reply) *wire.Failure {
	if tx != nil {
		return tx.Reply(reply)
	}
	return c.session.Reply(reply)
}
