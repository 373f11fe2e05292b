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

	place    device.Position // without its Details
	received time.Time       // of the place, or zero if it has none
	details  []byte          // of the place, as JSON
	readings map[string]json.RawMessage
	ignition device.Ignition
	unknown  []string // the latest last

	sos, sosAcknowledged int64
}

// edges are what events depend on. They move on only once the events are stored, so that a refused one is raised again.
type edges struct {
	alarms device.AlarmState
	fences geofence.State
	// lastAlarms are the ids of the reports that last raised alarms, by which their retransmission is recognised.
	lastAlarms []string
}

// restoreState is the inverse of state.update. stored may be nil.
func restoreState(now time.Time, stored *registrypb.TrackerUpdate) state {
	shown, memory := stored.GetState(), stored.GetMemory()
	s := state{details: bytes.Clone(shown.GetDetails()), unknown: shown.GetUnknown(), sos: shown.GetSos(), sosAcknowledged: shown.GetSosAcknowledged()}
	s.updated = time.UnixMilli(stored.GetTime())
	if shown.GetPosition() != nil {
		s.place = fromWire(shown.Position)
		s.received = time.UnixMilli(shown.Received)
	}
	if shown != nil && shown.Ignition != nil {
		s.ignition = device.IgnitionOf(*shown.Ignition)
	}
	// What cannot be read counts as unknown, which raises no false event.
	_ = json.Unmarshal(shown.GetReadings(), &s.readings)
	if s.edges.fences.UnmarshalBinary(memory.GetFences()) != nil {
		s.edges.fences = geofence.State{}
	}
	s.edges.lastAlarms = memory.GetLastAlarms()
	if now.Sub(s.updated) < alarmMemory {
		s.edges.alarms = device.AlarmState{Active: device.Alarms(memory.GetAlarms()), OtherCode: memory.GetOtherCode()}
	}
	return s
}

// update returns the state as the tracker's partition takes it.
func (s *state) update(tracker string) *registrypb.TrackerUpdate {
	shown := &wire.Tracker{
		Details: bytes.Clone(s.details), Ignition: ignitionToWire(s.ignition), Fences: s.edges.fences.Inside(),
		Unknown: slices.Clone(s.unknown), Sos: s.sos, SosAcknowledged: s.sosAcknowledged,
	}
	if !s.received.IsZero() {
		shown.Position = new(wire.Position)
		toWire(&s.place, shown.Position)
		shown.Received = s.received.UnixMilli()
	}
	if len(s.readings) > 0 {
		shown.Readings, _ = json.Marshal(s.readings) // Each value has been unmarshalled.
	}
	memory := &registrypb.TrackerMemory{Alarms: uint64(s.edges.alarms.Active), OtherCode: s.edges.alarms.OtherCode, LastAlarms: s.edges.lastAlarms}
	memory.Fences, _ = s.edges.fences.AppendBinary(nil) // It cannot fail.
	return &registrypb.TrackerUpdate{Name: tracker, Time: s.updated.UnixMilli(), State: shown, Memory: memory}
}

// apply takes in a report, and its details as JSON.
func (s *state) apply(r *device.Report, details []byte) {
	s.updated = r.Received
	if !r.Absent && s.isLate(r) {
		return
	}
	s.ignition = cmp.Or(r.Ignition, s.ignition)
	if len(details) > maxDetails {
		s.noteUnknown("details of over 4 KiB, which are only in the message")
		details = nil
	}
	if r.Absent || !hasPlace(&r.Position) {
		s.mergeReadings(details)
		return
	}
	s.place = r.Position
	s.place.Details = nil
	s.received = r.Received
	s.details = append(s.details[:0], details...)
}

// isLate reports whether a position is older than the last place, as those are that a tracker has saved while it had no coverage.
// A place with a time in the future must not keep out all that follow it.
func (s *state) isLate(r *device.Report) bool {
	return !r.Time.IsZero() && r.Time.Before(s.place.Time) && !s.place.Time.After(r.Received)
}

// hasPlace is false for what trackers send while they have never had a fix.
func hasPlace(p *device.Position) bool { return !p.Absent && (p.Lat != 0 || p.Lon != 0) }

// mergeReadings keeps the latest value of each reading, since different frames have different ones.
func (s *state) mergeReadings(details []byte) {
	var latest map[string]json.RawMessage
	if json.Unmarshal(details, &latest) != nil || len(latest) == 0 {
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
