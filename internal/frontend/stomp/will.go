package stomp

import (
	"cmp"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

// readWill returns the will in a CONNECT frame, or nil if it has none.
func readWill(f *frame.Frame) (*broker.Message, *wire.Failure) {
	const destination, body = "mooring.will-destination", "mooring.will-body"
	headers := typedHeaders{Frame: f}
	content := &wire.Content{
		Body:     []byte(f.Get(body)),
		BodyKind: wire.BodyKind_BODY_KIND_TEXT,
		Retain:   headers.flag("mooring.will-retain", false),
		Delay:    headers.number("mooring.will-delay", 0),
	}
	if f.Get(destination) == "" && len(content.Body) == 0 && !content.Retain && content.Delay == 0 {
		return nil, headers.failure
	}
	to, failure := names{}.parse(destination, f.Get(destination))
	return &broker.Message{To: to, Content: content}, cmp.Or(failure, headers.failure)
}
