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
)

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

// tracks holds each vehicle's latest position.
type tracks struct {
	subscription *agent.Subscription

	mu      sync.Mutex
	latest  map[string]position
	version int64 // of the last change
	full    bool
}

func follow(ctx context.Context, a *agent.Agent) (_ *tracks, err error) {
	// Versions start from the clock, so that a cursor from an earlier run misses nothing.
	t := &tracks{latest: make(map[string]position), version: time.Now().UnixMicro()}
	t.subscription, err = a.Subscribe(ctx, name.Positions, agent.SubscribeOptions{Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		var p position
		err := json.Unmarshal(m.Body, &p)
		if err == nil {
			t.take(p)
		}
		return nil, err
	}})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *tracks) take(p position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	last, known := t.latest[p.Terminal]
	switch {
	case !known && len(t.latest) == maxVehicles:
		t.full = true
		return
	case p.Time != 0 && p.Time < last.Time && last.Time <= p.Received:
		return // from the backlog of a stretch without coverage
	case !p.Valid && p.Lat == 0 && p.Lon == 0: // it has no idea where it is
		p.Lat, p.Lon = last.Lat, last.Lon
		if !known {
			return
		}
	}
	t.version++
	p.version = t.version
	t.latest[p.Terminal] = p
}

func (t *tracks) since(version int64) (changed []position, cursor int64, full bool) {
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

func (c *Console) positions(r *call) (any, error) {
	since, err := r.number("since", 0, 0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	t, err := c.line.watch(r.Context())
	if err != nil {
		return nil, err
	}
	changed, cursor, full := t.since(since)
	slices.SortFunc(changed, func(a, b position) int { return cmp.Compare(a.Terminal, b.Terminal) })
	s := c.options.Settings
	return object{"positions": changed, "cursor": cursor, "full": full, "tiles": s.Tiles, "tiles_credit": s.TilesCredit}, nil
}
