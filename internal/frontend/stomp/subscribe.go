package stomp

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	defaultPrefetch = 1000 // as in ActiveMQ
	durableHeader   = "activemq.subscriptionName"
)

var ackModes = map[string]broker.AckMode{
	"":                  broker.AckAuto,
	"auto":              broker.AckAuto,
	"client":            broker.AckCumulative,
	"client-individual": broker.AckIndividual,
}

func (c *connection) onSubscribe(p *pendingFrame, f *frame.Frame) *wire.Failure {
	id, idFailure := identifier(f, "id")
	dest, destFailure := c.names.parse("destination", f.Get("destination"))
	headers := typedHeaders{Frame: f, failure: cmp.Or(idFailure, destFailure)}
	mode, knownMode := ackModes[f.Get("ack")]
	noLocal := headers.flag("activemq.noLocal", false) || headers.flag("no-local", false)
	options := broker.SubscribeOptions{
		Name:     id,
		To:       dest,
		Selector: f.Get("selector"),
		Durable:  f.Get(durableHeader),
		NoLocal:  noLocal && name.KindOf(dest) == name.Topic,
		Ack:      mode,
		Prefetch: headers.number("activemq.prefetchSize", defaultPrefetch),
		Browse:   headers.flag("browser", false),
	}
	if strings.TrimSpace(options.Selector) != "" && !strings.HasPrefix(options.Selector, selector.Converting) {
		options.Selector = selector.Converting + options.Selector // STOMP's headers are all text.
	}
	switch exclusive := headers.flag("activemq.exclusive", false); {
	case headers.failure != nil:
		return headers.failure
	case exclusive:
		return invalid("Mooring has no exclusive consumers; leave out activemq.exclusive, and run one consumer")
	case !knownMode:
		return invalid("ack is %.40q; give auto, client or client-individual", f.Get("ack"))
	}
	c.session.Subscribe(options, c.await(p))
	return nil
}

// onUnsubscribe also deletes the durable subscription that the frame names, if any.
func (c *connection) onUnsubscribe(p *pendingFrame, f *frame.Frame) *wire.Failure {
	id, failure := identifier(f, "id")
	consumer := c.session.Consumer(id)
	durable := f.Get(durableHeader)
	if consumer == nil && durable == "" {
		return cmp.Or(failure, invalid("there is no subscription %.40q on this connection; give the id of its SUBSCRIBE", id))
	}
	done := c.await(p)
	switch {
	case consumer == nil:
		c.session.DeleteDurable(durable, done)
	case durable == "":
		consumer.Close(done)
	default:
		consumer.CloseAndDelete(durable, done)
	}
	return nil
}

// Deliver implements broker.Handler. It writes a MESSAGE.
func (c *connection) Deliver(d *broker.Delivery) bool {
	c.conn.Fail(c.writeReceipts())                                          // Clients expect the receipt of a SUBSCRIBE before its first message.
	if c.ending && d.Kind != broker.Browsed && d.Kind != broker.BrowseEnd { // A browser's first page belongs to its SUBSCRIBE.
		return false
	}
	f := c.startMessage(d)
	switch d.Kind {
	case broker.BrowseEnd:
		c.write(f.Add("browser", "end"))
		return true
	case broker.Request:
		f.Add("reply-to", replyPrefix+strconv.FormatUint(d.RequestID, 10))
	}
	c.write(c.names.finishMessage(f, d.Headers, d.Content))
	return true
}

// startMessage returns a MESSAGE frame with the headers that an ACK needs.
func (c *connection) startMessage(d *broker.Delivery) *frame.Frame {
	options := d.Consumer.Options()
	ack := ackID{consumer: d.Consumer.ID(), delivery: d.Number, request: d.RequestID}
	messageID := d.Headers.MessageId
	if messageID == "" {
		messageID = c.names.nonPersistentPrefix() + ack.String()
	}
	f := &frame.Frame{Command: "MESSAGE", Headers: make([]frame.Header, 0, 14)}
	f.Add("subscription", options.Name)
	f.Add("destination", c.names.show(options.To))
	f.Add("message-id", messageID)
	if options.Ack != broker.AckAuto && c.parser.Version == frame.V12 {
		f.Add("ack", ack.String())
	}
	return f
}
