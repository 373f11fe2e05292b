package tracker

import (
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const positionType = "position"

// positionMessages encodes by hand, since building and marshalling a map of wire.Value takes some fifty allocations.
func positionMessages(reports []device.Report) ([]*queue.Message, error) {
	messages := make([]*queue.Message, len(reports))
	for i := range reports {
		r := &reports[i]
		body, err := r.AppendJSON(make([]byte, 0, 512)) // This buffer stays on the stack, as does that of content.
		if err != nil {
			return nil, err
		}
		start := codec.Content{Type: positionType, Body: body, Kind: wire.BodyKind_BODY_KIND_TEXT}
		content := start.Append(make([]byte, 0, 1024))
		for key, value := range r.Properties {
			content = codec.AppendProperty(content, key, value)
		}
		content = codec.AppendGroup(content, r.Terminal)
		// The three structs share one allocation.
		parts := &struct {
			message  queue.Message
			envelope wire.Envelope
			headers  wire.Content
		}{
			envelope: wire.Envelope{From: r.Terminal, To: name.Positions, MessageId: r.ID, Time: r.Received.UnixMilli()},
			headers:  wire.Content{Type: positionType, BodyKind: wire.BodyKind_BODY_KIND_TEXT, Group: r.Terminal},
		}
		messages[i] = &parts.message
		parts.message = queue.Message{
			Envelope: &parts.envelope,
			Decoded:  &parts.headers,
			Property: func(wanted string) any {
				for key, value := range r.Properties {
					if key == wanted {
						return value
					}
				}
				return nil
			},
		}
		messages[i].SetContent(content)
	}
	return messages, nil
}

// recordPositions adds published reports to their trackers' history.
func recordPositions(recorder *fleet.Recorder, reports []device.Report) {
	for i := range reports {
		r := &reports[i]
		// The two structs share one allocation.
		parts := &struct {
			record   wire.HistoryRecord
			position wire.Position
		}{
			record:   wire.HistoryRecord{Name: r.Terminal, Kind: wire.HistoryKind_HISTORY_KIND_POSITION, Time: r.Received.UnixMilli()},
			position: wire.Position{Lat: r.Lat, Lon: r.Lon, Speed: r.Speed, Course: int32(r.Course), Valid: r.Valid, Alarm: r.Alarm},
		}
		if !r.Time.IsZero() {
			parts.position.Time = r.Time.UnixMilli()
		}
		parts.record.Position = &parts.position
		recorder.Add(&parts.record)
	}
}
