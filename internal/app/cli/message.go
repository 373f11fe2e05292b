package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

// A messageResult is a message as --json prints it.
type messageResult console.MessageView

func newMessageResult(m *agent.Message) messageResult {
	return messageResult(console.NewMessageView(m))
}

// bodyText returns the body as text. For a binary body it gives only the size.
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
	if dead := r.DeadLetter; dead != nil {
		note(true, "%s after %s at %s", dead.Cause, plural(dead.Deliveries, "attempt"), dead.Time.Format(time.RFC3339))
		note(dead.Reason != "", "reason %q", dead.Reason)
	}
	note(r.Retained, "retained")
	note(r.Deliveries == 0 && r.Due.After(time.Now()), "id %s, due %s", r.ID, r.Due.Format(time.RFC3339))
	note(r.Group != "" && !name.IsServerTopic(r.To), "group %s", r.Group)
	note(r.Type != "", "type %s", r.Type)
	if r.Priority != nil {
		note(*r.Priority != console.DefaultPriority, "priority %d", *r.Priority)
	}
	for _, key := range slices.Sorted(maps.Keys(r.Properties)) {
		note(r.Properties[key] != nil, "%s=%#v", key, r.Properties[key])
		note(r.Properties[key] == nil, "%s=null", key)
	}
	head := r.From + " -> " + r.To
	if notes != nil {
		head += " [" + strings.Join(notes, ", ") + "]"
	}
	return head + ": " + r.bodyText()
}

// message prints a message that was received or browsed.
func (o *output) message(m *agent.Message) error {
	r := newMessageResult(m)
	if o.json {
		return o.object(r)
	}
	if m.Missed > 0 {
		o.notice("missed %s of %s, dropped because the subscription was full", plural(m.Missed, "message"), m.To)
	}
	return o.result(nil, r.String())
}
