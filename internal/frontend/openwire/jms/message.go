// Package jms translates between the messages and destinations of ActiveMQ's clients and those of Mooring.
// The OpenWire front end uses it, and so does the import from an ActiveMQ broker.
package jms

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	defaultPriority = 4
	highestPriority = 9
)

// The properties that mean something to ActiveMQ or to Mooring.
const (
	delayProperty         = "AMQ_SCHEDULED_DELAY"
	repeatProperty        = "AMQ_SCHEDULED_REPEAT"
	cronProperty          = "AMQ_SCHEDULED_CRON"
	schedulerProperty     = "AMQ_SCHEDULER_ACTION"
	retainProperty        = "ActiveMQ.Retain"
	retainedProperty      = "ActiveMQ.Retained"
	groupSequenceProperty = "JMSXGroupSeq"
	causeProperty         = "dlqDeliveryFailureCause"
	missedProperty        = "mooringMissed"
)

// Read returns the content of a Java message, which may point into m. It has the sender's id and time, and no time to live.
// Properties that ask for something, such as a delay, are still plain properties; see ApplyRequests.
func (n Names) Read(m *command.Message, maxBody int) (*wire.Content, *wire.Failure) {
	content := &wire.Content{
		Type:          m.JMSType,
		CorrelationId: m.CorrelationID,
		Transient:     !m.Persistent,
		Group:         m.Group,
		SenderId:      m.ID.String(),
		SenderTime:    m.Timestamp,
	}
	if m.Priority != defaultPriority {
		content.Priority = new(uint32(min(max(m.Priority, 0), highestPriority)))
	}
	if m.ReplyTo != nil {
		var failure *wire.Failure
		content.ReplyTo, failure = n.ParseOne(m.ReplyTo)
		if failure != nil {
			return nil, invalid("JMSReplyTo: %s", failure.Text)
		}
	}
	var err error
	content.Properties, err = command.DecodeMap(m.Properties)
	if err != nil {
		return nil, Failure("the message's properties", err)
	}
	if m.GroupSequence != 0 {
		setProperty(content, groupSequenceProperty, &wire.Value{
			Kind: &wire.Value_Integer{Integer: int64(m.GroupSequence)}, Exact: wire.ExactType_EXACT_TYPE_INT,
		})
	}
	if size := proto.Size(content); size > wire.MaxHeaders-headerReserve {
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE,
			"the headers and properties take %d bytes, limit %d; move some into the body", size, wire.MaxHeaders-headerReserve)
	}
	if err := readBody(m, content, maxBody); err != nil {
		return nil, Failure("the message's body", err)
	}
	return content, nil
}

// headerReserve leaves room in wire.MaxHeaders for the body's kind and length, and for the time to live.
const headerReserve = 32

// Failure returns the failure for an error of package command. It starts with what was being read.
func Failure(what string, err error) *wire.Failure {
	if errors.Is(err, command.ErrTooLarge) {
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "%s: %v", what, err)
	}
	return invalid("%s: %v", what, err)
}

// ApplyRequests turns the properties by which a producer asks the broker for something into the content's own fields.
// It refuses those that ask for what Mooring does not do.
func ApplyRequests(content *wire.Content) *wire.Failure {
	text := func(key string) string {
		if value := content.Properties[key].Any(); value != nil {
			return strings.TrimSpace(fmt.Sprint(value))
		}
		return ""
	}
	switch repeats := text(repeatProperty); {
	case repeats != "" && repeats != "0", text(cronProperty) != "":
		return invalid("Mooring does not repeat messages; leave out %s and %s, and send each with its own %s", repeatProperty, cronProperty, delayProperty)
	case text(schedulerProperty) != "":
		return invalid("Mooring has no %s; use `mooring browse --delayed` and `mooring queues remove`", schedulerProperty)
	}
	if given := text(delayProperty); given != "" {
		delay, err := strconv.ParseInt(given, 10, 64)
		if err != nil {
			return invalid("%s is %.40q; give a whole number of milliseconds", delayProperty, given)
		}
		content.Delay = uint64(max(delay, 0))
	}
	content.Retain = strings.EqualFold(text(retainProperty), "true")
	// A consumer that sends the message on must not ask for the same again, or pass on what the broker told it.
	for _, key := range [...]string{delayProperty, retainProperty, retainedProperty, missedProperty} {
		delete(content.Properties, key)
	}
	return nil
}

// Message returns a message as a Java consumer of dest is to see it. It changes content. The caller must complete the ID.
func (n Names) Message(dest string, headers *wire.Envelope, content *wire.Content, encoding command.TextEncoding) *command.Message {
	m := &command.Message{
		Destination:   n.Show(dest),
		ID:            &command.MessageID{Text: cmp.Or(content.SenderId, headers.MessageId)},
		Group:         content.Group,
		CorrelationID: content.CorrelationId,
		Persistent:    headers.MessageId != "" && !content.Transient,
		Priority:      defaultPriority,
		ReplyTo:       n.Show(content.ReplyTo),
		Timestamp:     cmp.Or(content.SenderTime, headers.Time),
		JMSType:       content.Type,
		Redeliveries:  int32(max(headers.Deliveries, 1) - 1),
		UserID:        headers.From,
	}
	if content.Priority != nil {
		m.Priority = int8(min(*content.Priority, highestPriority))
	}
	if original := cmp.Or(headers.Origin, headers.To); original != dest {
		m.OriginalDestination = n.Show(original)
	}
	if headers.Origin == "" { // A dead letter does not expire, and the client would drop one that seemed to.
		m.Expiration = headers.Expires
	}
	if sequence, isInt := content.Properties[groupSequenceProperty].Typed().(int32); isInt {
		m.GroupSequence = sequence
		delete(content.Properties, groupSequenceProperty)
	}
	if dead := headers.DeadLetter; dead != nil {
		cause := fmt.Sprintf("%s after %d deliveries: %s", dead.Cause, dead.Deliveries, cmp.Or(dead.Reason, "no reason was given"))
		setProperty(content, causeProperty, &wire.Value{Kind: &wire.Value_Text{Text: cause}})
	}
	if headers.Retained {
		setProperty(content, retainedProperty, &wire.Value{Kind: &wire.Value_Flag{Flag: true}})
	}
	if headers.Missed > 0 {
		setProperty(content, missedProperty, &wire.Value{Kind: &wire.Value_Integer{Integer: int64(headers.Missed)}})
	}
	for key, value := range content.Properties {
		if codec.TooDeep(value) { // The gateway does not look into a notification or a request on its way in.
			content.Properties[key] = new(wire.Value)
		}
	}
	if len(content.Properties) > 0 {
		m.Properties = command.AppendMap(nil, content.Properties, encoding)
	}
	writeBody(m, content, encoding)
	return m
}

func setProperty(content *wire.Content, key string, value *wire.Value) {
	if content.Properties == nil {
		content.Properties = make(map[string]*wire.Value)
	}
	content.Properties[key] = value
}
