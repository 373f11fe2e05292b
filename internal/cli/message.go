package cli

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mooring/mooring/pkg/agent"
)

// A messageResult is a message as --json prints it.
type messageResult struct {
	ID          string         `json:"id"`
	From        string         `json:"from"`
	To          string         `json:"to"`
	Body        *string        `json:"body,omitempty"`
	BodyBase64  []byte         `json:"body_base64,omitempty"`
	Properties  map[string]any `json:"properties"`
	Redelivered bool           `json:"redelivered"`

	Type          string    `json:"type,omitempty"`
	BodyKind      string    `json:"body_kind,omitempty"`
	Value         any       `json:"value,omitempty"` // a map or stream body, decoded
	Request       bool      `json:"request,omitempty"`
	CorrelationID string    `json:"correlation_id,omitempty"`
	ReplyTo       string    `json:"reply_to,omitempty"`
	Priority      *int      `json:"priority,omitempty"`
	Time          time.Time `json:"time,omitzero"`
	Expires       time.Time `json:"expires,omitzero"`
	Deliveries    int       `json:"deliveries,omitempty"`
	Transient     bool      `json:"transient,omitempty"`
	Origin        string    `json:"origin,omitempty"`
}

const usualPriority = 4

func newMessageResult(m *agent.Message) messageResult {
	r := messageResult{
		ID: m.ID, From: m.From, To: m.To, Properties: finiteMap(m.Properties), Redelivered: m.Redelivered,
		Type: m.Type, Request: m.IsRequest(), CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo, Priority: m.Priority,
		Time: printable(m.Time), Expires: printable(m.Expires), Deliveries: m.Deliveries, Transient: m.Transient, Origin: m.Origin,
	}
	if m.ID != "" && r.Priority == nil {
		r.Priority = new(usualPriority)
	}
	switch m.Kind {
	case agent.MapBody:
		r.BodyKind = "map"
		if entries, err := m.Map(); err == nil {
			r.Value = finiteMap(entries)
		}
	case agent.StreamBody:
		r.BodyKind = "stream"
		if values, err := m.Stream(); err == nil {
			for i := range values {
				values[i] = finite(values[i])
			}
			r.Value = values
		}
	case agent.ProtoBody:
		r.BodyKind = "protobuf"
	}
	if len(m.Body) == 0 || r.BodyKind == "" && utf8.Valid(m.Body) {
		r.Body = new(m.Text())
	} else {
		r.BodyBase64 = m.Body
	}
	return r
}

// finite spells out the numbers that JSON lacks, so that no message is unprintable.
func finite(value any) any {
	if x, ok := value.(float64); ok && (math.IsNaN(x) || math.IsInf(x, 0)) {
		return fmt.Sprint(x)
	}
	return value
}

func finiteMap(entries map[string]any) map[string]any {
	result := make(map[string]any, len(entries))
	for key, value := range entries {
		result[key] = finite(value)
	}
	return result
}

// printable does the same for times: JSON's end with the year 9999.
func printable(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

// bodyText returns the body, or what can be said of it in words.
func (r messageResult) bodyText() string {
	switch {
	case r.Value != nil:
		return fmt.Sprint(r.Value)
	case r.Body != nil:
		return *r.Body
	}
	return fmt.Sprintf("(%s; --json shows them)", plural(len(r.BodyBase64), "byte"))
}

// String gives the message as one line: alice -> queue:jobs [type print, pages=3]: body.
func (r messageResult) String() string {
	var notes []string
	note := func(present bool, format string, args ...any) {
		if present {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(r.Request, "request")
	note(r.Redelivered, "redelivered")
	note(r.Origin != "", "dead letter of %s", r.Origin)
	note(r.Type != "", "type %s", r.Type)
	if r.Priority != nil {
		note(*r.Priority != usualPriority, "priority %d", *r.Priority)
	}
	for _, key := range slices.Sorted(maps.Keys(r.Properties)) {
		note(true, "%s=%#v", key, r.Properties[key])
	}
	head := r.From + " -> " + r.To
	if notes != nil {
		head += " [" + strings.Join(notes, ", ") + "]"
	}
	return head + ": " + r.bodyText()
}

func (o *output) message(m *agent.Message) error {
	r := newMessageResult(m)
	if o.json {
		return o.object(r)
	}
	return o.result(nil, r.String())
}
