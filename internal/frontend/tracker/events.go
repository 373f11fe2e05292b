package tracker

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const eventType = "event"

// An event is one alarm, or one crossing of a geofence.
type event struct {
	report *device.Report
	alarm  device.Alarms // a single one
	fence  string        // the geofence, if the gateway has raised it and not the tracker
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
	id := r.ID + "/" + e.alarm.String() + e.fence
	if r.Received.Sub(r.Time) > resendWindow { // The same frame may be a new alarm, which no consumer must take for a duplicate.
		id += "@" + strconv.FormatInt(r.Received.UnixMilli(), 10)
	}
	return newMessage(r.Terminal, name.Events, id, eventType, body, fields, r.Received)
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
