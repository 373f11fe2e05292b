package console

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxVehicles limits the memory of the positionCache.
	maxVehicles = 50_000
	// reloadEvery is how often a positionCache that is in use reads the fleet again. That makes up for
	// reports that its subscription has missed, as it does while the Agent reconnects.
	reloadEvery = time.Minute
)

type position struct {
	Terminal string  `json:"terminal"`
	Lat      float64 `json:"lat"`
	Lon      float64 `json:"lon"`
	Speed    float64 `json:"speed"`
	Course   int     `json:"course"`
	Valid    bool    `json:"valid"`
	Alarm    int64   `json:"alarm"`
	Time     int64   `json:"time,omitempty"`
	Received int64   `json:"received"`

	Ignition *bool    `json:"ignition,omitempty"`
	Alarms   []string `json:"alarms,omitempty"`

	version int64
}

// A positionCache holds each vehicle's latest position. Changes are numbered, so that a page can ask for only the new ones.
type positionCache struct {
	agent *agent.Agent

	loading sync.Mutex // held while the fleet is read
	loaded  time.Time  // guarded by loading

	mu      sync.Mutex
	latest  map[string]position
	version int64 // of the last change
	full    bool  // a vehicle was left out because of maxVehicles
}

// subscribePositions returns a cache that a subscription to the topic of positions keeps up to date, until the Agent ends.
func subscribePositions(ctx context.Context, a *agent.Agent) (_ *positionCache, err error) {
	// Versions start from the clock, so that a page with a cursor from an earlier cache misses nothing.
	t := &positionCache{agent: a, latest: make(map[string]position), version: time.Now().UnixMicro()}
	handler := func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		var p position
		err := json.Unmarshal(m.Body, &p)
		if err == nil {
			t.update(p)
		}
		return nil, err
	}
	_, err = a.Subscribe(ctx, name.Positions, agent.SubscribeOptions{Handler: handler})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// load adds the last place that the fleet has of each tracker, unless it has done so within reloadEvery.
func (t *positionCache) load(ctx context.Context) error {
	t.loading.Lock()
	defer t.loading.Unlock()
	if time.Since(t.loaded) < reloadEvery {
		return nil
	}
	for terminal, err := range t.agent.Select(ctx, "located") {
		if err != nil {
			return err
		}
		if p := terminal.GetTracker().GetPosition(); p != nil {
			t.addStored(position{
				Terminal: terminal.Name, Lat: p.Lat, Lon: p.Lon, Speed: p.Speed, Course: int(p.Course), Valid: p.Valid, Alarm: p.Alarm,
				Time: p.Time, Received: terminal.Tracker.Received, Ignition: p.Ignition, Alarms: p.Alarms,
			})
		}
	}
	t.loaded = time.Now()
	return nil
}

// addStored records a place from the fleet. The subscription may have brought the same report already, or a later one.
func (t *positionCache) addStored(stored position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	held, known := t.latest[stored.Terminal]
	if !known || held.Received < stored.Received || held.isLateAfter(stored) {
		t.put(stored)
	}
}

// update records a vehicle's report, unless the cache holds a later one.
func (t *positionCache) update(p position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	last, known := t.latest[p.Terminal]
	switch {
	case p.isLateAfter(last):
		return
	case !p.Valid && p.Lat == 0 && p.Lon == 0: // the tracker has no fix, so keep its last known place
		p.Lat, p.Lon = last.Lat, last.Lon
		if !known {
			return
		}
	}
	t.put(p)
}

// isLateAfter reports whether p is of an earlier place than last, as when a tracker sends what it saved while it had no coverage.
// The third condition keeps one report with a time in the future from blocking all that follow it.
func (p position) isLateAfter(last position) bool {
	return p.Time != 0 && p.Time < last.Time && last.Time <= p.Received
}

// put makes p its vehicle's latest position, if there is room. The caller holds t.mu.
func (t *positionCache) put(p position) {
	if _, known := t.latest[p.Terminal]; !known && len(t.latest) == maxVehicles {
		t.full = true
		return
	}
	t.version++
	p.version = t.version
	t.latest[p.Terminal] = p
}

// since returns the positions that have changed after the given version, and the version to ask for next.
func (t *positionCache) since(version int64) (changed []position, cursor int64, full bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed = []position{}
	for _, p := range t.latest {
		if p.version > version {
			changed = append(changed, p)
		}
	}
	return changed, t.version, t.full
}

func (c *Console) positions(r *apiRequest) (any, error) {
	since, err := r.number("since", 0, 0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	// All callers with the same scope see the same positions, so they share one Agent and its cache.
	viewer, err := r.holdAgent(&wire.Claims{Name: name.Console, Role: wire.Role_ROLE_VIEWER, Scope: r.caller.Scope})
	if err != nil {
		return nil, err
	}
	t, err := viewer.watchPositions(r.Context())
	if err != nil {
		return nil, err
	}
	if err := t.load(r.Context()); err != nil {
		return nil, err
	}
	changed, cursor, full := t.since(since)
	slices.SortFunc(changed, func(a, b position) int { return cmp.Compare(a.Terminal, b.Terminal) })
	s := c.options.Settings
	return object{"positions": changed, "cursor": cursor, "full": full, "tiles": s.Tiles, "tiles_credit": s.TilesCredit}, nil
}
