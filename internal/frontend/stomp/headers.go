package stomp

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

// Mooring's own headers.
const (
	callHeader       = "mooring.call"
	timeoutHeader    = "mooring.timeout"
	errorHeader      = "mooring.error"
	missedHeader     = "mooring.missed"
	senderIDHeader   = "mooring.sender-id"
	senderTimeHeader = "mooring.sender-time"
	causeHeader      = "mooring.dead-letter-cause"
	reasonHeader     = "mooring.dead-letter-reason"
	countHeader      = "mooring.dead-letter-deliveries"
	diedHeader       = "mooring.dead-letter-time"
)

// ActiveMQ's headers.
const (
	delayHeader     = "AMQ_SCHEDULED_DELAY"
	timeHeader      = "AMQ_SCHEDULED_TIME"
	groupHeader     = "JMSXGroupID"
	retainHeader    = "ActiveMQ.Retain"
	retainedHeader  = "ActiveMQ.Retained"
	durableHeader   = "activemq.subscriptionName"
	exclusiveHeader = "activemq.exclusive"
)

// isProperty reports whether a header is the application's own, and means nothing to STOMP or Mooring.
// The same test applies to messages on their way in and out, so that no sender can forge one of the others.
func isProperty(header string) bool {
	switch header {
	case "", "destination", "receipt", "transaction", "content-length", "subscription", "message-id", "ack", "browser",
		"type", "correlation-id", "reply-to", "priority", "persistent", "expires", "timestamp", "redelivered", "original-destination",
		"JMSXUserID", "JMSXDeliveryCount", delayHeader, callHeader, timeoutHeader, errorHeader, missedHeader,
		retainHeader, retainedHeader, senderIDHeader, senderTimeHeader, causeHeader, reasonHeader, countHeader, diedHeader:
		return false
	}
	return true
}

// identifier returns a required header that names something.
func identifier(f *frame.Frame, header string) (string, *wire.Failure) {
	id := f.Get(header)
	switch {
	case id == "":
		return "", badFrame("%s needs the header %s", f.Command, header)
	case len(id) > maxID:
		return "", wire.Fail(wire.Code_CODE_TOO_LARGE, "the %s header has over %d bytes; choose a shorter one", header, maxID)
	}
	return id, nil
}

// typedHeaders reads optional headers as numbers and booleans, and keeps the first failure.
type typedHeaders struct {
	*frame.Frame
	failure *wire.Failure
}

func (h *typedHeaders) number(header string, ifAbsent uint64) uint64 {
	text := strings.TrimSpace(h.Get(header))
	if text == "" {
		return ifAbsent
	}
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		h.failure = cmp.Or(h.failure, invalid("%s is %.40q; give a whole number, 0 or more", header, text))
	}
	return n
}

// foreignNumber reads another broker's header, whose name an application may also use for a text of its own. It returns 0 for such a text.
func (h *typedHeaders) foreignNumber(header string) uint64 {
	n, err := strconv.ParseUint(strings.TrimSpace(h.Get(header)), 10, 63)
	if err != nil {
		return 0
	}
	return n
}

func (h *typedHeaders) flag(header string, ifAbsent bool) bool {
	text := strings.TrimSpace(h.Get(header))
	if text == "" {
		return ifAbsent
	}
	on, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		h.failure = cmp.Or(h.failure, invalid("%s is %.40q; give true or false", header, text))
	}
	return on
}
