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

// maxVehicles limits the memory of the positionCache.
const maxVehicles = 50_000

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

	version int64
}

// A positionCache holds each vehicle's latest position. Changes are numbered, so that a page can ask for only the new ones.
type positionCache struct {
	mu      sync.Mutex
	latest  map[string]position
	version int64 // of the last change
	full    bool  // a vehicle was left out because of maxVehicles
}

// subscribePositions returns a cache that a subscription to the topic of positions keeps up to date, until the Agent ends.
func subscribePositions(ctx context.Context, a *agent.Agent) (_ *positionCache, err error) {
	// Versions start from the clock, so that a page with a cursor from an earlier cache misses nothing.
	t := &positionCache{latest: make(map[string]position), version: time.Now().UnixMicro()}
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

// update records a vehicle's report, unless the cache holds a later one.
func (t *positionCache) update(p position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	last, known := t.latest[p.Terminal]
	switch {
	case !known && len(t.latest) == maxVehicles:
		t.full = true
		return
	case p.Time != 0 && p.Time < last.Time && last.Time <= p.Received:
		// The tracker is sending reports that it saved while it had no coverage. The last condition
		// keeps one report with a time in the future from blocking all that follow it.
		return
	case !p.Valid && p.Lat == 0 && p.Lon == 0: // the tracker has no fix, so keep its last known place
		p.Lat, p.Lon = last.Lat, last.Lon
		if !known {
			return
		}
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
	changed, cursor, full := t.since(since)
	slices.SortFunc(changed, func(a, b position) int { return cmp.Compare(a.Terminal, b.Terminal) })
	s := c.options.Settings
	return object{"positions": changed, "cursor": cursor, "full": full, "tiles": s.Tiles, "tiles_credit": s.TilesCredit}, nil
}
