package stomp

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

const defaultPrefetch = 1000 // as in ActiveMQ

var ackModes = map[string]broker.AckMode{
	"":                  broker.AckAuto,
	"auto":              broker.AckAuto,
	"client":            broker.AckCumulative,
	"client-individual": broker.AckIndividual,
}

// subscriptionID returns the id in a SUBSCRIBE or an UNSUBSCRIBE. In STOMP 1.0, the destination may stand in for it.
func (c *connection) subscriptionID(f *frame.Frame) (string, *wire.Failure) {
	if c.parser.Version == frame.V10 && f.Get("id") == "" {
		return identifier(f, "destination")
	}
	return identifier(f, "id")
}

// durableName returns the name of the durable subscription that a frame asks for, in any of the brokers' ways, or "".
func durableName(headers *typedHeaders, id string, forTopic bool) string {
	named := cmp.Or(headers.Get(durableHeader), headers.Get("durable-subscription-name"), headers.Get("durable-subscriber-name"))
	// RabbitMQ's clients also give these headers for a queue, where they ask for what it does anyway.
	if named == "" && forTopic && (headers.flag("durable", false) || headers.flag("persistent", false)) && !headers.flag("auto-delete", false) {
		return cmp.Or(headers.Get("x-queue-name"), id)
	}
	return named
}

func (c *connection) onSubscribe(p *pendingFrame, f *frame.Frame) *wire.Failure {
	id, idFailure := c.subscriptionID(f)
	dests, destFailure := c.names.parseDestinations(f, "subscription-type")
	if failure := cmp.Or(idFailure, destFailure, checkDialects(f, refusedInSubscribe)); failure != nil {
		return failure
	}
	headers := typedHeaders{Frame: f}
	mode, knownMode := ackModes[f.Get("ack")]
	options := broker.SubscribeOptions{
		Name:      id,
		To:        dests[0],
		Also:      dests[1:],
		Selector:  f.Get("selector"),
		Durable:   durableName(&headers, id, name.KindOf(dests[0]) == name.Topic),
		NoLocal:   headers.flag("activemq.noLocal", false) || headers.flag("no-local", false),
		Retained:  headers.flag("activemq.retroactive", false),
		Ordered:   headers.flag("mooring.ordered", false),
		Exclusive: headers.flag(exclusiveHeader, false) || headers.flag("x-single-active-consumer", false),
		Expiry:    time.Duration(min(headers.number("x-expires", 0), math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond,
		Ack:       mode,
		Prefetch:  headers.number("activemq.prefetchSize", cmp.Or(headers.number("prefetch-count", 0), defaultPrefetch)),
		Browse:    headers.flag("browser", false),
	}
	if strings.TrimSpace(options.Selector) != "" && !strings.HasPrefix(options.Selector, selector.Converting) {
		options.Selector = selector.Converting + options.Selector // STOMP's headers are all text.
	}
	switch {
	case headers.failure != nil:
		return headers.failure
	case f.Get("x-queue-name") != "" && options.Durable == "":
		return invalid("x-queue-name shares a topic only in a durable subscription; add durable:true, or leave it out")
	case !knownMode:
		return invalid("ack is %.40q; give auto, client or client-individual", f.Get("ack"))
	}
	c.session.Subscribe(options, c.await(p))
	return nil
}

// onUnsubscribe also deletes the durable subscription that the frame names, if any.
func (c *connection) onUnsubscribe(p *pendingFrame, f *frame.Frame) *wire.Failure {
	id, failure := c.subscriptionID(f)
	consumer := c.session.Consumer(id)
	headers := typedHeaders{Frame: f}
	durable := durableName(&headers, id, consumer == nil || consumer.Options().Durable != "")
	if headers.failure != nil {
		return headers.failure
	}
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
	dest := options.To
	if name.IsPattern(dest) || len(options.Also) > 0 {
		dest = d.Headers.To
	}
	f.Add("destination", c.names.show(dest))
	f.Add("message-id", messageID)
	if options.Ack != broker.AckAuto && c.parser.Version == frame.V12 {
		f.Add("ack", ack.String())
	}
	return f
}
