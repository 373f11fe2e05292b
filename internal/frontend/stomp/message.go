package stomp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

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

// isProperty tells the application's headers from those that mean something here. It
// holds in both directions, so that no sender can forge one of the latter.
func isProperty(header string) bool {
	switch header {
	case "", "destination", "receipt", "transaction", "content-length", "subscription", "message-id", "ack", "browser",
		"type", "correlation-id", "reply-to", "priority", "persistent", "expires", "timestamp", "redelivered", "original-destination",
		"JMSXUserID", "JMSXDeliveryCount", delayHeader, callHeader, timeoutHeader, errorHeader, missedHeader:
		return false
	}
	return true
}

// A draft is what a SEND holds.
type draft struct {
	to      string
	content *wire.Content
	expires int64 // Unix milliseconds, or 0
}

// options reads typed headers, and keeps the first complaint.
type options struct {
	*frame.Frame
	failure *wire.Failure
}

func (o *options) number(header string, absent uint64) uint64 {
	text := strings.TrimSpace(o.Get(header))
	if text == "" {
		return absent
	}
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		o.failure = cmp.Or(o.failure, invalid("%s is %.40q; give a whole number, 0 or more", header, text))
	}
	return n
}

func (o *options) flag(header string, absent bool) bool {
	text := strings.TrimSpace(o.Get(header))
	if text == "" {
		return absent
	}
	on, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		o.failure = cmp.Or(o.failure, invalid("%s is %.40q; give true or false", header, text))
	}
	return on
}

// readDraft leaves the destination to its caller.
func (n names) readDraft(f *frame.Frame) (*draft, *wire.Failure) {
	o := options{Frame: f}
	c := &wire.Content{
		Body: f.Body, Type: f.Get("type"), CorrelationId: f.Get("correlation-id"),
		Transient: !o.flag("persistent", true), Delay: o.number(delayHeader, 0),
	}
	if _, sized := f.Lookup("content-length"); !sized && utf8.Valid(f.Body) {
		c.BodyKind = wire.BodyKind_BODY_KIND_TEXT
	}
	if f.Get("priority") != "" {
		c.Priority = new(uint32(min(o.number("priority", 0), 9)))
	}
	d := &draft{content: c, expires: int64(o.number("expires", 0))}
	if o.number("AMQ_SCHEDULED_REPEAT", 0) > 0 || f.Get("AMQ_SCHEDULED_CRON") != "" {
		return nil, invalid("Mooring does not repeat messages; send each with its own %s", delayHeader)
	}
	if given := f.Get("reply-to"); given != "" && o.failure == nil {
		c.ReplyTo, o.failure = n.parse("reply-to", given)
	}
	for _, h := range f.Headers {
		if isProperty(h.Name) && c.Properties[h.Name] == nil {
			if c.Properties == nil {
				c.Properties = make(map[string]*wire.Value)
			}
			c.Properties[h.Name] = &wire.Value{Kind: &wire.Value_Text{Text: h.Value}}
		}
	}
	if size := proto.Size(c) - len(c.Body); size > wire.MaxHeaders {
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "the headers would take %d bytes, limit %d; move some into the body", size, wire.MaxHeaders)
	}
	return d, o.failure
}

func encode(m proto.Message) []byte {
	encoded, err := proto.Marshal(m)
	if err != nil {
		panic(err) // the parser lets through only UTF-8
	}
	return encoded
}

// fill completes a MESSAGE frame, whose headers so far take precedence.
func (n names) fill(f *frame.Frame, e *wire.Envelope) *frame.Frame {
	c := new(wire.Content)
	if proto.Unmarshal(e.Content, c) != nil { // the gateway does not look into live messages
		c = &wire.Content{Body: e.Content}
	}
	if _, given := f.Lookup("reply-to"); !given {
		f.Add("reply-to", n.show(c.ReplyTo))
	}
	if _, given := f.Lookup("correlation-id"); !given {
		f.Add("correlation-id", c.CorrelationId)
	}
	priority := uint32(4)
	if c.Priority != nil {
		priority = *c.Priority
	}
	f.Add("type", c.Type).Add("priority", strconv.Itoa(int(priority))).Add("timestamp", strconv.FormatInt(e.Time, 10)).
		Add("expires", strconv.FormatInt(e.Expires, 10)).Add("JMSXUserID", e.From).Add("original-destination", n.show(e.Origin))
	if e.MessageId != "" && !c.Transient {
		f.Add("persistent", "true")
	}
	if e.Deliveries > 1 {
		f.Add("redelivered", "true").Add("JMSXDeliveryCount", strconv.Itoa(int(e.Deliveries)))
	}
	if e.Missed > 0 {
		f.Add(missedHeader, strconv.FormatUint(e.Missed, 10))
	}
	body, contentType := readable(c)
	f.Add("content-type", contentType).Body = body
	// As with ActiveMQ, the want of a length marks text.
	if c.BodyKind != wire.BodyKind_BODY_KIND_TEXT || bytes.IndexByte(body, 0) >= 0 {
		f.Add("content-length", strconv.Itoa(len(body)))
	}
	for _, key := range slices.Sorted(maps.Keys(c.Properties)) {
		if value := c.Properties[key].Any(); isProperty(key) && value != nil {
			f.Headers = append(f.Headers, frame.Header{Name: key, Value: strings.ToValidUTF8(fmt.Sprint(value), "?")})
		}
	}
	return f
}

// readable turns the maps and streams of Go Agents into JSON.
func readable(c *wire.Content) (body []byte, contentType string) {
	var (
		entries wire.MapBody
		list    wire.StreamBody
		value   any
	)
	switch kind := c.BodyKind; {
	case kind == wire.BodyKind_BODY_KIND_UNSPECIFIED, kind == wire.BodyKind_BODY_KIND_TEXT:
		return c.Body, ""
	case kind == wire.BodyKind_BODY_KIND_MAP && proto.Unmarshal(c.Body, &entries) == nil:
		object := make(map[string]any)
		for key, v := range entries.Entries {
			object[key] = v.Any()
		}
		value = object
	case kind == wire.BodyKind_BODY_KIND_STREAM && proto.Unmarshal(c.Body, &list) == nil:
		array := make([]any, len(list.Values))
		for i, v := range list.Values {
			array[i] = v.Any()
		}
		value = array
	}
	if encoded, err := json.Marshal(value); err == nil && value != nil { // JSON has no NaN
		return encoded, "application/json"
	}
	return c.Body, "application/x-protobuf"
}
