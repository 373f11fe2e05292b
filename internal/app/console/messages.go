package console

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/agent"
)

const (
	// maxMessageRequest is large enough for a message of the gateway's default size limit, however its JSON is escaped.
	maxMessageRequest = 8 << 20
	defaultTimeout    = 10 * time.Second
)

// A messageRequest is the JSON body of the routes send, notify and request.
type messageRequest struct {
	messageFields
	To string `json:"to"`
}

// messageFields are the fields of a call's body that describe a message.
type messageFields struct {
	Type          string         `json:"type"`
	Body          string         `json:"body"`
	BodyBase64    []byte         `json:"body_base64"`
	Properties    map[string]any `json:"properties"`
	CorrelationID string         `json:"correlation_id"`
	ReplyTo       string         `json:"reply_to"`
	Priority      *int           `json:"priority"`
	TTL           string         `json:"ttl"`
	Delay         string         `json:"delay"`
	Transient     bool           `json:"transient"`
	Group         string         `json:"group"`
	Retain        bool           `json:"retain"`
	Timeout       string         `json:"timeout"`
}

// message validates the fields, and returns their message and the time allowed for delivering it.
func (d *messageFields) message() (m *agent.Message, timeout time.Duration, err error) {
	m = agent.Text(d.Body)
	if d.BodyBase64 != nil {
		m = &agent.Message{Body: d.BodyBase64}
		if d.Body != "" {
			return nil, 0, invalid("body and body_base64 are both given; keep one")
		}
	}
	m.Type = d.Type
	m.CorrelationID = d.CorrelationID
	m.ReplyTo = d.ReplyTo
	m.Priority = d.Priority
	m.Transient = d.Transient
	m.Group = d.Group
	m.Retain = d.Retain
	m.Properties = make(map[string]any, len(d.Properties))
	for key, value := range d.Properties {
		m.Properties[key], err = parseProperty(key, value)
		if err != nil {
			return nil, 0, err
		}
	}
	timeout = defaultTimeout
	err = cmp.Or(
		parseDuration("ttl", d.TTL, &m.TTL),
		parseDuration("delay", d.Delay, &m.Delay),
		parseDuration("timeout", d.Timeout, &timeout),
	)
	if err == nil && (timeout == 0 || timeout > callTimeout) {
		err = invalid("timeout: %v is out of range; give a time above zero, up to %v", timeout, callTimeout)
	}
	return m, timeout, err
}

// parseProperty converts a JSON value to a message property. A number becomes an integer unless it has a point or an exponent.
func parseProperty(key string, value any) (result any, err error) {
	switch v := value.(type) {
	case string, bool, nil:
		return v, nil
	case json.Number:
		if strings.ContainsAny(v.String(), ".eE") {
			result, err = v.Float64()
		} else {
			result, err = v.Int64()
		}
		if err == nil {
			return result, nil
		}
	}
	return nil, invalid("properties: %.60q must be a string, a boolean, null or a number that fits 64 bits", key)
}

// parseDuration stores the value of an optional field in into.
func parseDuration(field, text string, into *time.Duration) (err error) {
	if text == "" {
		return nil
	}
	*into, err = time.ParseDuration(text)
	if err != nil || *into < 0 {
		return invalid("%s: %.40q is not a duration; write it as 500ms, 30s or 2h", field, text)
	}
	return nil
}

// A deliverFunc sends a message in one of the three ways, and returns the API's result.
type deliverFunc func(ctx context.Context, a *agent.Agent, to string, m *agent.Message) (any, error)

// post returns a handler that calls deliver with the message and the timeout of a messageRequest.
func (c *Console) post(deliver deliverFunc) func(*apiRequest, *messageRequest) (any, error) {
	return func(r *apiRequest, d *messageRequest) (any, error) {
		m, timeout, err := d.message()
		if err := cmp.Or(checkName("to", d.To), err); err != nil {
			return nil, err
		}
		a, err := r.agent()
		if err != nil {
			return nil, err
		}
		c.options.Logger.Debug("a message through the API", "path", r.URL.Path, "to", d.To, "type", d.Type, "admin", r.caller.Name)
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		return deliver(ctx, a, d.To, m)
	}
}

func send(ctx context.Context, a *agent.Agent, to string, m *agent.Message) (any, error) {
	receipt, err := a.Send(ctx, to, m)
	if err != nil {
		return nil, err
	}
	return object{"id": receipt.ID()}, receipt.Wait(ctx)
}

func notify(ctx context.Context, a *agent.Agent, to string, m *agent.Message) (any, error) {
	return object{}, a.Notify(ctx, to, m)
}

func request(ctx context.Context, a *agent.Agent, to string, m *agent.Message) (any, error) {
	reply, err := a.Request(ctx, to, m)
	if err != nil {
		return nil, err
	}
	return NewMessageView(reply), nil
}
