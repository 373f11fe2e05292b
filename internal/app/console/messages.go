package console

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/app/view"
	"github.com/mooring/mooring/pkg/agent"
)

const (
	// maxDraft has room for a body of the gateway's usual limit, however it is escaped.
	maxDraft     = 8 << 20
	usualTimeout = 10 * time.Second
)

// A draft is the body of send, notify and request.
type draft struct {
	To            string         `json:"to"`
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
	Timeout       string         `json:"timeout"`
}

func (d *draft) message() (m *agent.Message, timeout time.Duration, err error) {
	m = agent.Text(d.Body)
	if d.BodyBase64 != nil {
		m = (&agent.Message{Body: d.BodyBase64})
		if d.Body != "" {
			return nil, 0, invalid("body and body_base64 are both given; keep one")
		}
	}
	m.Type, m.CorrelationID, m.ReplyTo, m.Priority, m.Transient = d.Type, d.CorrelationID, d.ReplyTo, d.Priority, d.Transient
	m.Properties = make(map[string]any, len(d.Properties))
	for key, value := range d.Properties {
		if m.Properties[key], err = property(key, value); err != nil {
			return nil, 0, err
		}
	}
	timeout = usualTimeout
	err = cmp.Or(checkName("to", d.To), duration("ttl", d.TTL, &m.TTL), duration("delay", d.Delay, &m.Delay), duration("timeout", d.Timeout, &timeout))
	if err == nil && (timeout == 0 || timeout > callTime) {
		err = invalid("timeout: %v will not do; give a time above zero, up to %v", timeout, callTime)
	}
	return m, timeout, err
}

// property makes a number an integer unless it is written with a point or an exponent.
func property(key string, value any) (result any, err error) {
	switch v := value.(type) {
	case string, bool:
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
	return nil, invalid("properties: %.60q must be a string, a boolean or a number that fits 64 bits", key)
}

func duration(field, text string, into *time.Duration) (err error) {
	if text == "" {
		return nil
	}
	*into, err = time.ParseDuration(text)
	if err != nil || *into < 0 {
		return invalid("%s: %.40q is no length of time; write it as 500ms, 30s or 2h", field, text)
	}
	return nil
}

// post reads a draft, and has it delivered within its time-out.
func (c *Console) post(r *call, deliver func(ctx context.Context, a *agent.Agent, to string, m *agent.Message) (any, error)) (any, error) {
	var d draft
	if err := r.decode(&d, maxDraft); err != nil {
		return nil, err
	}
	m, timeout, err := d.message()
	if err != nil {
		return nil, err
	}
	a, err := c.line.get(r.Context())
	if err != nil {
		return nil, err
	}
	c.log.Debug("a message through the API", "path", r.URL.Path, "to", d.To, "type", d.Type, "admin", r.admin)
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	return deliver(ctx, a, d.To, m)
}

func (c *Console) send(r *call) (any, error) {
	return c.post(r, func(ctx context.Context, a *agent.Agent, to string, m *agent.Message) (any, error) {
		receipt, err := a.Send(ctx, to, m)
		if err != nil {
			return nil, err
		}
		return object{"id": receipt.ID()}, receipt.Wait(ctx)
	})
}

func (c *Console) notify(r *call) (any, error) {
	return c.post(r, func(ctx context.Context, a *agent.Agent, to string, m *agent.Message) (any, error) {
		return object{}, a.Notify(ctx, to, m)
	})
}

func (c *Console) request(r *call) (any, error) {
	return c.post(r, func(ctx context.Context, a *agent.Agent, to string, m *agent.Message) (any, error) {
		reply, err := a.Request(ctx, to, m)
		if err != nil {
			return nil, err
		}
		return view.NewMessage(reply), nil
	})
}
