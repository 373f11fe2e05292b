package tracker

import (
	"slices"
	"time"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/fleet/geofence"
	"github.com/mooring/mooring/pkg/device"
)

// Wherever a new alarm cannot be told from an old one, the rules here raise an event too many, and not one too few.

const (
	// resendWindow is how long the same frame counts as a retransmission. Some trackers put the time
	// of their last fix into a frame, and no serial, so a second SOS can have the bytes of the first.
	resendWindow = 2 * time.Minute
	// maxRecentAlarms covers the longest batch of any built-in protocol.
	maxRecentAlarms = 256
	// maxBacklogWait is how long after a report older ones count as late. After that, the tracker's clock must have been set back.
	maxBacklogWait = time.Hour
)

// newest is the times of a tracker's newest report: by its own clock, and by the gateway's.
type newest struct{ time, received time.Time }

// isLate reports whether a report is older, as those are that a tracker has saved while it had no coverage.
func (n newest) isLate(r *device.Report) bool {
	older := !r.Time.IsZero() && r.Time.Before(n.time)
	believable := n.time.Sub(r.Received) <= geofence.ClockTolerance
	return older && believable && r.Received.Sub(n.received) < maxBacklogWait
}

// edges are what events depend on. They move on only once the events are stored, so that a refused one is raised again.
type edges struct {
	alarms device.AlarmState
	fences geofence.State
	newest newest
	recent []*registrypb.RecentAlarm // never changed, only replaced

	// Late reports say nothing about the present, so their alarms are followed apart.
	lateAlarms   device.AlarmState
	lateReceived time.Time
}

// raise returns the events of some reports, and the edges after them. Without fences, it raises only alarms.
func (e edges) raise(reports []device.Report, fences *geofence.Selection) (events []event, _ edges) {
	for i := range reports {
		r := &reports[i]
		for alarm := range e.raiseAlarms(r).Each() {
			events = append(events, event{report: r, alarm: alarm})
		}
		if r.Absent {
			continue
		}
		var crossings []geofence.Crossing
		fix := geofence.Fix{Time: r.Time, Received: r.Received, Lat: r.Lat, Lon: r.Lon, Valid: r.Valid}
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
	return events, e
}

// raiseAlarms returns the alarms of a report that are new.
func (e *edges) raiseAlarms(r *device.Report) (raised device.Alarms) {
	var ended device.Alarms
	if e.newest.isLate(r) {
		if r.Received.Sub(e.lateReceived) > resendWindow {
			e.lateAlarms = device.AlarmState{}
		}
		e.lateReceived = r.Received
		raised, e.lateAlarms = e.lateAlarms.Apply(r.Position)
	} else {
		if !r.Time.IsZero() {
			e.newest = newest{time: r.Time, received: r.Received}
		}
		ended = r.Lasting &^ r.Alarms
		e.lateAlarms.Active &^= ended // The next that looks late may be a new one, with the time of the last fix.
		raised, e.alarms = e.alarms.Apply(r.Position)
	}
	e.forgetRecent(r.Received, ended)

	// A tracker that has missed its answer sends the same frame again. Without a time, the same frame may as well be a new alarm.
	if raised == 0 || r.Time.IsZero() {
		return raised
	}
	if slices.ContainsFunc(e.recent, func(a *registrypb.RecentAlarm) bool { return a.Id == r.ID }) {
		return 0
	}
	kept := e.recent[max(len(e.recent)+1-maxRecentAlarms, 0):]
	e.recent = append(slices.Clip(kept), &registrypb.RecentAlarm{Id: r.ID, Received: r.Received.UnixMilli(), Alarms: uint64(raised)})
	return raised
}

// forgetRecent drops the reports that can no longer be retransmitted: the old ones, and those whose alarm a later frame has shown to be over.
func (e *edges) forgetRecent(now time.Time, ended device.Alarms) {
	isOver := func(a *registrypb.RecentAlarm) bool {
		age := now.UnixMilli() - a.Received
		return age > resendWindow.Milliseconds() || age > 0 && device.Alarms(a.Alarms)&ended != 0
	}
	if slices.ContainsFunc(e.recent, isOver) {
		e.recent = slices.DeleteFunc(slices.Clone(e.recent), isOver)
	}
}
