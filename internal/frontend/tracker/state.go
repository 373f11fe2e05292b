package tracker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/fleet/geofence"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxDetails limits the bytes of a tracker's last details, and likewise of its readings, since both stay in memory.
	maxDetails = 4 << 10
	// maxUnknown is how many things that were not understood a tracker's state names.
	maxUnknown     = 8
	maxUnknownText = 120
	// alarmMemory is how long an alarm counts as still active without a report. A tracker that returns after longer with the
	// same alarm may have raised it anew, and one event too many is better than one too few.
	alarmMemory = time.Hour
)

// A state is what the gateway knows of a tracker. It lasts from one connection to the next.
type state struct {
	updated time.Time
	edges   edges
	partial bool // The stored state could not be read.

	place    device.Position // without its Details
	placed   newest          // the times of the place, or zero if it has none
	details  []byte          // of the place, as JSON
	readings map[string]json.RawMessage
	ignition device.Ignition
	unknown  []string // the latest last

	sos int64 // when it last raised an SOS. Only its partition knows whether that is acknowledged.
}

// restoreState is the inverse of state.update. stored may be nil.
func restoreState(now time.Time, stored *registrypb.TrackerUpdate) state {
	shown, memory := stored.GetState(), stored.GetMemory()
	s := state{details: bytes.Clone(shown.GetDetails()), unknown: shown.GetUnknown(), sos: shown.GetSos()}
	s.updated = time.UnixMilli(stored.GetTime())
	if shown.GetPosition() != nil {
		s.place = fromWire(shown.Position)
		s.placed = newest{time: s.place.Time, received: time.UnixMilli(shown.Received)}
		s.edges.newest = s.placed
	}
	if shown != nil && shown.Ignition != nil {
		s.ignition = device.IgnitionOf(*shown.Ignition)
	}
	// What cannot be read counts as unknown, which raises no false event.
	_ = json.Unmarshal(shown.GetReadings(), &s.readings)
	if s.edges.fences.UnmarshalBinary(memory.GetFences()) != nil {
		s.edges.fences = geofence.State{}
	}
	s.edges.recent = memory.GetRecent()
	if now.Sub(s.updated) < alarmMemory {
		s.edges.alarms = device.AlarmState{Active: device.Alarms(memory.GetAlarms()), OtherCode: memory.GetOtherCode()}
	}
	return s
}

// update returns the state as the tracker's partition takes it.
func (s *state) update(tracker string) *registrypb.TrackerUpdate {
	shown := &wire.Tracker{
		Details: bytes.Clone(s.details), Ignition: ignitionToWire(s.ignition), Fences: s.edges.fences.Inside(),
		Unknown: slices.Clone(s.unknown), Sos: s.sos,
	}
	if !s.placed.received.IsZero() {
		shown.Position = new(wire.Position)
		toWire(&s.place, shown.Position)
		shown.Received = s.placed.received.UnixMilli()
	}
	if len(s.readings) > 0 {
		shown.Readings, _ = json.Marshal(s.readings) // Each value has been unmarshalled.
	}
	memory := &registrypb.TrackerMemory{Alarms: uint64(s.edges.alarms.Active), OtherCode: s.edges.alarms.OtherCode, Recent: s.edges.recent}
	memory.Fences, _ = s.edges.fences.AppendBinary(nil) // It cannot fail.
	return &registrypb.TrackerUpdate{Name: tracker, Time: s.updated.UnixMilli(), State: shown, Memory: memory, Partial: s.partial}
}

// touch marks the state as changed. Its time never goes back, since the partition would take it for outdated.
func (s *state) touch(now time.Time) {
	if now.After(s.updated) {
		s.updated = now
	}
}

// complete gives a partial state what it lacks from the stored one.
func (s *state) complete(stored state) {
	s.partial = false
	s.touch(stored.updated)
	s.edges.fences = stored.edges.fences
	s.ignition = cmp.Or(s.ignition, stored.ignition)
	if stored.readings != nil {
		maps.Copy(stored.readings, s.readings)
		s.readings = stored.readings
	}
	if s.placed.received.IsZero() {
		s.place = stored.place
		s.placed = stored.placed
		s.details = stored.details
	}
}

// apply takes in a report, and its details as JSON.
func (s *state) apply(r *device.Report, details []byte) {
	s.touch(r.Received)
	if !r.Absent && s.placed.isLate(r) {
		return
	}
	s.ignition = cmp.Or(r.Ignition, s.ignition)
	if len(details) > maxDetails {
		s.noteUnknown("details of over 4 KiB, which are only in the message")
		details = nil
	}
	if r.Absent || !hasPlace(&r.Position) {
		s.mergeReadings(string(details)) // The copy lets the caller keep its buffer on the stack.
		return
	}
	s.place = r.Position
	s.place.Details = nil
	s.placed = newest{time: r.Time, received: r.Received}
	s.details = append(s.details[:0], details...)
}

// hasPlace is false for what trackers send while they have never had a fix.
func hasPlace(p *device.Position) bool { return !p.Absent && (p.Lat != 0 || p.Lon != 0) }

// mergeReadings keeps the latest value of each reading, since different frames have different ones.
func (s *state) mergeReadings(details string) {
	var latest map[string]json.RawMessage
	if json.Unmarshal([]byte(details), &latest) != nil || len(latest) == 0 {
		return
	}
	size := len(details)
	for key, value := range s.readings {
		if latest[key] == nil {
			size += len(key) + len(value)
		}
	}
	if s.readings == nil || size > maxDetails {
		s.readings = latest
	} else {
		maps.Copy(s.readings, latest)
	}
}

// noteUnknown names something that was not understood, and reports whether that is new.
func (s *state) noteUnknown(what string) bool {
	what = validText(what[:min(len(what), maxUnknownText)])
	if slices.Contains(s.unknown, what) {
		return false
	}
	s.unknown = append(slices.Clip(s.unknown[max(len(s.unknown)+1-maxUnknown, 0):]), what)
	return true
}
