package presence

import (
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// leftBridged is shown for a tracker whose positions a bridge reports. It never has a connection.
const leftBridged = "it is connected to another server, for which a bridge reports"

// SetTracker replaces what a tracker has last reported, as of a time. The Table keeps the state, which must not change afterwards.
func (table *Table) SetTracker(at time.Time, client string, state *wire.Tracker) {
	table.mu.Lock()
	defer table.mu.Unlock()
	t := table.findOrCreate(client)
	if t == nil {
		return
	}
	t.tracker = state
	t.trackerTime = at.UnixMilli()
	if !t.wasEverOnline() {
		t.lastSeen = at.UnixMilli()
		t.left = leftBridged
		table.bridged[t] = true
	}
	if hasOpenSOS(state) {
		table.openSOS[t] = true
	} else {
		delete(table.openSOS, t)
	}
}

// Tracker returns what a tracker has last reported, or nil, and when in Unix milliseconds. The caller must not change it.
func (table *Table) Tracker(client string) (*wire.Tracker, int64) {
	table.mu.Lock()
	defer table.mu.Unlock()
	if t := table.find(client); t != nil {
		return t.tracker, t.trackerTime
	}
	return nil, 0
}

func hasOpenSOS(state *wire.Tracker) bool { return state.GetSos() > state.GetSosAcknowledged() }

// OpenSOS returns how many trackers have an SOS that nobody has acknowledged.
func (table *Table) OpenSOS() int {
	table.mu.Lock()
	defer table.mu.Unlock()
	return len(table.openSOS)
}

// trackerField returns the value of one of the identifiers that are for trackers, or nil.
func trackerField(state *wire.Tracker, identifier string) any {
	place := state.GetPosition()
	switch {
	case identifier == "ignition" && state != nil && state.Ignition != nil:
		return *state.Ignition
	case place == nil:
		return nil
	case identifier == "lat":
		return place.Lat
	case identifier == "lon":
		return place.Lon
	case identifier == "speed":
		return place.Speed
	}
	return nil
}
