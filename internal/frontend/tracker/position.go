package tracker

import (
	"bytes"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const positionType = "position"

// positionMessages returns the messages of those reports that have a place. It gives each report to
// the state, with its details, so that those are marshalled only once.
//
// It encodes by hand, since building and marshalling a map of wire.Value takes some fifty allocations.
func positionMessages(reports []device.Report, s *state) ([]*queue.Message, error) {
	messages := make([]*queue.Message, 0, len(reports))
	for i := range reports {
		r := &reports[i]
		body, err := r.AppendJSON(make([]byte, 0, 512)) // This buffer stays on the stack, as does that of content.
		if err != nil {
			return nil, err
		}
		_, details, _ := bytes.Cut(body[:len(body)-1], []byte(`,"details":`)) // It is the last field.
		s.apply(r, details)
		if r.Absent {
			continue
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
		parts.message.SetContent(content)
		messages = append(messages, &parts.message)
	}
	return messages, nil
}

// positionRecords are reused, since the Recorder encodes a position at once.
var positionRecords = sync.Pool{New: func() any { return &wire.HistoryRecord{Position: new(wire.Position)} }}

// recordPositions adds published reports to their trackers' history.
func recordPositions(recorder *fleet.Recorder, reports []device.Report) {
	record := positionRecords.Get().(*wire.HistoryRecord)
	defer positionRecords.Put(record)
	for i := range reports {
		r := &reports[i]
		if r.Absent {
			continue
		}
		record.Name = r.Terminal
		record.Kind = wire.HistoryKind_HISTORY_KIND_POSITION
		record.Time = r.Received.UnixMilli()
		toWire(&r.Position, record.Position)
		recorder.Add(record)
	}
}

// toWire fills in a position as history and `mooring who` have it.
func toWire(p *device.Position, into *wire.Position) {
	*into = wire.Position{
		Lat: p.Lat, Lon: p.Lon, Speed: p.Speed, Course: int32(p.Course), Valid: p.Valid, Alarm: p.Alarm,
		Ignition: ignitionToWire(p.Ignition), Alarms: p.Alarms.Names(),
	}
	if !p.Time.IsZero() {
		into.Time = p.Time.UnixMilli()
	}
}

// fromWire is the inverse of toWire. It leaves out the alarms whose names it does not know.
func fromWire(w *wire.Position) device.Position {
	p := device.Position{Lat: w.Lat, Lon: w.Lon, Speed: w.Speed, Course: int(w.Course), Valid: w.Valid, Alarm: w.Alarm}
	if w.Time != 0 {
		p.Time = time.UnixMilli(w.Time)
	}
	if w.Ignition != nil {
		p.Ignition = device.IgnitionOf(*w.Ignition)
	}
	for _, alarm := range w.Alarms {
		p.Alarms |= device.AlarmNamed(alarm)
	}
	return p
}

// These are shared, so that a position needs no allocation for its ignition. Nothing changes them.
var ignitionOn, ignitionOff = new(true), new(false)

func ignitionToWire(ignition device.Ignition) *bool {
	switch ignition {
	case device.IgnitionOn:
		return ignitionOn
	case device.IgnitionOff:
		return ignitionOff
	default:
		return nil
	}
}
