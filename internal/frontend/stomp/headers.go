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
	callHeader    = "mooring.call"
	timeoutHeader = "mooring.timeout"
	errorHeader   = "mooring.error"
	missedHeader  = "mooring.missed"
)

const delayHeader = "AMQ_SCHEDULED_DELAY"

// isProperty reports whether a header is the application's own, and means nothing to STOMP or Mooring.
// The same test applies to messages on their way in and out, so that no sender can forge one of the others.
func isProperty(header string) bool {
	switch header {
	case "", "destination", "receipt", "transaction", "content-length", "subscription", "message-id", "ack", "browser",
		"type", "correlation-id", "reply-to", "priority", "persistent", "expires", "timestamp", "redelivered", "original-destination",
		"JMSXUserID", "JMSXDeliveryCount", delayHeader, callHeader, timeoutHeader, errorHeader, missedHeader:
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
