// Package view gives messages, terminals and queues the one JSON form that the
// command line prints and the console's API answers.
package view

import (
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"github.com/mooring/mooring/pkg/agent"
)

// A Message is one that was received or browsed.
type Message struct {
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
	Missed        int       `json:"missed,omitempty"`
}

// UsualPriority is that of a kept message whose sender gave none.
const UsualPriority = 4

// NewMessage describes m. Any message can be encoded.
func NewMessage(m *agent.Message) Message {
	r := Message{
		ID: m.ID, From: m.From, To: m.To, Properties: finiteMap(m.Properties), Redelivered: m.Redelivered,
		Type: m.Type, Request: m.IsRequest(), CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo, Priority: m.Priority,
		Time: printable(m.Time), Expires: printable(m.Expires), Deliveries: m.Deliveries, Transient: m.Transient, Origin: m.Origin,
		Missed: m.Missed,
	}
	if m.ID != "" && r.Priority == nil {
		r.Priority = new(UsualPriority)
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
	t = t.UTC()
	if t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}
