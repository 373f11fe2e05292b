package tracker

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/geofence"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	eventType = "event"
	// maxLastAlarms is how many alarms of one batch are recognised when they come again.
	maxLastAlarms = 16
)

// An event is one alarm, or one crossing of a geofence.
type event struct {
	report *device.Report
	alarm  device.Alarms // a single one
	fence  string        // the geofence, if the gateway has raised it and not the tracker
}

// raise returns the events of some reports, and the edges after them.
func (e edges) raise(reports []device.Report, fences *geofence.Selection) (events []event, _ edges) {
	var alarmIDs []string
	for i := range reports {
		r := &reports[i]
		var raised device.Alarms
		raised, e.alarms = e.alarms.Apply(r.Position)
		// A tracker that has missed its answer sends the same frame again. Without a time, the same frame may also be a new alarm.
		if raised != 0 && !r.Time.IsZero() {
			alarmIDs = append(alarmIDs, r.ID)
			if slices.Contains(e.lastAlarms, r.ID) {
				raised = 0
			}
		}
		for alarm := range raised.Each() {
			events = append(events, event{report: r, alarm: alarm})
		}
		if r.Absent {
			continue
		}
		var crossings []geofence.Crossing
		fix := geofence.Fix{Time: r.Time, Lat: r.Lat, Lon: r.Lon, Valid: r.Valid, Received: r.Received}
		if r.Time.IsZero() {
			fix.Time = r.Received
		}
		e.fences, crossings = fences.Update(e.fences, fix)
		for _, crossing := range crossings {
			alarm := device.FenceExit
			if crossing.Entered {
				alarm = device.FenceEnter
			}
			events = append(events, event{report: r, alarm: alarm, fence: crossing.Fence})
		}
	}
	if len(alarmIDs) > 0 {
		e.lastAlarms = alarmIDs[max(len(alarmIDs)-maxLastAlarms, 0):]
	}
	return events, e
}

// message returns the event as it is published on name.Events. Its properties and its body have the same fields.
func (e event) message() (*queue.Message, *wire.Failure) {
	r := e.report
	fields := map[string]any{"terminal": r.Terminal, "protocol": r.Protocol, "event": e.alarm.String(), "received": r.Received.UnixMilli()}
	if !r.Time.IsZero() {
		fields["time"] = r.Time.UnixMilli()
	}
	if hasPlace(&r.Position) {
		fields["lat"] = r.Lat
		fields["lon"] = r.Lon
		fields["speed"] = r.Speed
		fields["valid"] = r.Valid
	}
	if e.alarm == device.Other {
		fields["code"] = r.OtherCode
	}
	if e.fence != "" {
		fields["fence"] = e.fence
	}
	body, _ := json.Marshal(fields) // The position is possible, so all its numbers are finite.
	return newMessage(r.Terminal, name.Events, r.ID+"/"+e.alarm.String()+e.fence, eventType, body, fields, r.Received)
}

// record returns the event as history has it.
func (e event) record() *wire.HistoryRecord {
	r := e.report
	record := &wire.HistoryRecord{
		Name: r.Terminal, Kind: wire.HistoryKind_HISTORY_KIND_EVENT, Time: r.Received.UnixMilli(), Type: e.alarm.String(), Detail: e.fence,
	}
	if e.alarm == device.Other {
		record.Detail = strconv.FormatInt(r.OtherCode, 10)
	}
	if hasPlace(&r.Position) {
		record.Position = new(wire.Position)
		toWire(&r.Position, record.Position)
	}
	return record
}

// newMessage returns a text message that the gateway publishes about a tracker, in that tracker's name and group.
func newMessage(tracker, topic, id, messageType string, body []byte, properties map[string]any, now time.Time) (*queue.Message, *wire.Failure) {
	start := codec.Content{Type: messageType, Body: body, Kind: wire.BodyKind_BODY_KIND_TEXT}
	content := start.Append(nil)
	for key, value := range properties {
		content = codec.AppendProperty(content, key, value)
	}
	return queue.NewMessage(tracker, topic, id, codec.AppendGroup(content, tracker), now)
}
