package broker

import (
	"sync"
	"time"
)

// alarms are the guests that wait for a time. The Monitor's tick is their one timer.
type alarms struct {
	mu sync.Mutex
	at map[*Guest]time.Time
}

func (a *alarms) set(guest *Guest, at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.at == nil {
		a.at = make(map[*Guest]time.Time)
	}
	a.at[guest] = at
	if at.IsZero() {
		delete(a.at, guest)
	}
}

func (a *alarms) ring(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for guest, at := range a.at {
		if !now.Before(at) {
			guest.call(false)
		}
	}
}
