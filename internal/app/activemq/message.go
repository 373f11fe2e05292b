package activemq

import (
	"errors"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/openwire/jms"
	"github.com/mooring/mooring/pkg/agent"
)

// These properties keep the two headers that in Mooring only a gateway can set.
const (
	originalDestinationProperty = "mooringOriginalDestination"
	userProperty                = "mooringUserID"
)

// maxTTL is the longest time to live that a gateway accepts.
const maxTTL = 100 * 365 * 24 * time.Hour

// translate returns a delivered message as it is to be stored at the time now, or why it cannot be.
func translate(d delivery, maxBody int, now time.Time) (*agent.Message, error) {
	if errors.Is(d.err, command.ErrTooLarge) {
		return nil, fmt.Errorf("%w; raise gateway.max-body", d.err)
	}
	if d.err != nil {
		return nil, d.err
	}
	source := d.message
	if source.ID.String() == "" {
		return nil, errors.New("it has no id, so it cannot be acknowledged")
	}
	content, failure := names.Read(source, maxBody)
	if failure != nil {
		return nil, errors.New(failure.Text)
	}
	m := &agent.Message{
		Type:          content.Type,
		Body:          content.Body,
		Kind:          agent.BodyKind(content.BodyKind),
		NoBody:        content.NoBody,
		Properties:    make(map[string]any, len(content.Properties)),
		CorrelationID: content.CorrelationId,
		ReplyTo:       content.ReplyTo,
		SenderID:      content.SenderId,
		Group:         content.Group,
		TTL:           timeToLive(d, now),
		Transient:     content.Transient,
	}
	if content.SenderTime != 0 {
		m.SenderTime = time.UnixMilli(content.SenderTime)
	}
	if content.Priority != nil {
		m.Priority = new(int(*content.Priority))
	}
	for key, value := range content.Properties {
		m.Properties[key] = value.Typed()
	}
	if source.OriginalDestination != nil {
		m.Properties[originalDestinationProperty] = jms.Qualified(source.OriginalDestination)
	}
	if source.UserID != "" {
		m.Properties[userProperty] = source.UserID
	}
	return m, nil
}

// timeToLive returns what is left of a message's life, or 0 if it never expires.
//
// It counts on the source's clock, so that a wrong clock on this machine cannot expire a message. One that
// has expired on the way still gets a millisecond, so that Mooring counts it or makes it a dead letter.
func timeToLive(d delivery, now time.Time) time.Duration {
	if d.message.Expiration <= 0 {
		return 0
	}
	dispatched := d.message.DispatchTime
	if dispatched <= 0 {
		dispatched = d.arrived.UnixMilli()
	}
	left := min(max(d.message.Expiration-dispatched, 0), maxTTL.Milliseconds())
	return max(time.Duration(left)*time.Millisecond-now.Sub(d.arrived), time.Millisecond)
}
