package stomp

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	defaultPriority = 4
	highestPriority = 9
)

// readMessage returns the message in a SEND frame, without its destination.
func (n names) readMessage(f *frame.Frame) (*broker.Message, *wire.Failure) {
	headers := typedHeaders{Frame: f}
	content := &wire.Content{
		Body:          f.Body,
		Type:          f.Get("type"),
		CorrelationId: f.Get("correlation-id"),
		Transient:     !headers.flag("persistent", true),
		Group:         cmp.Or(f.Get(groupHeader), f.Get("_AMQ_GROUP_ID")),
		Retain:        headers.flag(retainHeader, false),
		SenderId:      f.Get(senderIDHeader),
		SenderTime:    int64(headers.number(senderTimeHeader, 0)),
	}
	if _, sized := f.Lookup("content-length"); !sized && utf8.Valid(f.Body) {
		content.BodyKind = wire.BodyKind_BODY_KIND_TEXT
	}
	if f.Get("priority") != "" {
		content.Priority = new(uint32(min(headers.number("priority", 0), highestPriority)))
	}
	m := &broker.Message{Content: content}
	headers.readTimes(m, time.Now().UnixMilli())
	headers.failure = cmp.Or(headers.failure, checkDialects(f, refusedInSend))
	if replyTo := f.Get("reply-to"); replyTo != "" && headers.failure == nil {
		content.ReplyTo, headers.failure = n.parse("reply-to", replyTo)
	}
	for _, h := range f.Headers {
		if isProperty(h.Name) && content.Properties[h.Name] == nil {
			if content.Properties == nil {
				content.Properties = make(map[string]*wire.Value)
			}
			content.Properties[h.Name] = &wire.Value{Kind: &wire.Value_Text{Text: h.Value}}
		}
	}
	if size := proto.Size(content) - len(content.Body); size > wire.MaxHeaders {
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "the headers would take %d bytes, limit %d; move some into the body", size, wire.MaxHeaders)
	}
	return m, headers.failure
}

// readTimes gives a message its delay and its expiry, in any of the brokers' ways to write them.
func (h *typedHeaders) readTimes(m *broker.Message, now int64) {
	m.Content.Delay = cmp.Or(h.number(delayHeader, 0), h.foreignNumber("x-delay"))
	if due := cmp.Or(h.number(timeHeader, 0), h.number("_AMQ_SCHED_DELIVERY", 0)); due != 0 {
		m.Content.Delay = uint64(max(int64(due)-now, 0))
	}
	m.Expires = int64(h.number("expires", 0))
	if lifetime := h.foreignNumber("expiration"); lifetime != 0 && m.Expires == 0 {
		m.Expires = now + int64(min(lifetime, math.MaxInt64/2))
	}
}

// finishMessage adds a message's headers and body to a MESSAGE frame. The headers that the frame has already take precedence.
func (n names) finishMessage(f *frame.Frame, headers *wire.Envelope, content *wire.Content) *frame.Frame {
	if _, given := f.Lookup("reply-to"); !given {
		f.Add("reply-to", n.show(content.ReplyTo))
	}
	if _, given := f.Lookup("correlation-id"); !given {
		f.Add("correlation-id", content.CorrelationId)
	}
	priority := uint32(defaultPriority)
	if content.Priority != nil {
		priority = *content.Priority
	}
	f.Add("type", content.Type)
	f.Add("priority", strconv.Itoa(int(priority)))
	f.Add("timestamp", strconv.FormatInt(headers.Time, 10))
	f.Add("expires", strconv.FormatInt(headers.Expires, 10))
	f.Add("JMSXUserID", headers.From)
	f.Add("original-destination", n.show(headers.Origin))
	if headers.MessageId != "" && !content.Transient {
		f.Add("persistent", "true")
	}
	if headers.Deliveries > 1 {
		f.Add("redelivered", "true")
		f.Add("JMSXDeliveryCount", strconv.Itoa(int(headers.Deliveries)))
	}
	if headers.Missed > 0 {
		f.Add(missedHeader, strconv.FormatUint(headers.Missed, 10))
	}
	if headers.Retained {
		f.Add(retainedHeader, "true")
	}
	if content.Properties[groupHeader] == nil {
		f.Add(groupHeader, content.Group)
	}
	f.Add(senderIDHeader, content.SenderId)
	if content.SenderTime != 0 {
		f.Add(senderTimeHeader, strconv.FormatInt(content.SenderTime, 10))
	}
	if dead := headers.DeadLetter; dead != nil {
		f.Add(causeHeader, dead.Cause)
		f.Add(reasonHeader, dead.Reason)
		f.Add(countHeader, strconv.Itoa(int(dead.Deliveries)))
		f.Add(diedHeader, strconv.FormatInt(dead.Time, 10))
	}

	body, contentType := codec.ReadableBody(content)
	f.Body = body
	f.Add("content-type", contentType)
	// As with ActiveMQ, a frame without a length holds text.
	if content.BodyKind != wire.BodyKind_BODY_KIND_TEXT || bytes.IndexByte(body, 0) >= 0 {
		f.Add("content-length", strconv.Itoa(len(body)))
	}
	for _, key := range slices.Sorted(maps.Keys(content.Properties)) {
		if value := content.Properties[key].Typed(); isProperty(key) && value != nil {
			// Add would leave out a property whose value is empty.
			f.Headers = append(f.Headers, frame.Header{Name: key, Value: strings.ToValidUTF8(fmt.Sprint(value), "?")})
		}
	}
	return f
}
