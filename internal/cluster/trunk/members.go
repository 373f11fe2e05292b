package trunk

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/common/await"
)

// Members is a gateway's failure detector. It records which other gateways exist and for how
// long each has been silent. A message on any trunk from a gateway shows that it is alive.
// A hello does not, because a gateway that can no longer receive may still send hellos.
//
// The zero value is ready to use.
type Members struct {
	mu   sync.Mutex
	byID map[string]*member
}

// A member is a remote gateway to which some Set has a trunk, or is opening one.
type member struct {
	// silence is a time.Duration. It grows by one beat at a time and is not read from a clock,
	// so a process that was paused or starved does not conclude that all the others are dead.
	silence atomic.Int64

	// These are guarded by Members.mu.
	timer *time.Timer
	beats map[string]await.Signal // one for each endpoint, by the subject of its Set
}

func (m *member) silentFor() time.Duration { return time.Duration(m.silence.Load()) }

func (m *member) heard() { m.silence.Store(0) }

// join registers a Set's endpoint for a remote gateway, and returns a Signal that rings at each
// beat until leave is called. It returns nil if that Set already has such an endpoint.
func (ms *Members) join(id, subject string, beat time.Duration) (*member, await.Signal) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byID == nil {
		ms.byID = make(map[string]*member)
	}
	m := ms.byID[id]
	if m == nil {
		m = &member{beats: make(map[string]await.Signal)}
		m.timer = time.AfterFunc(beat, func() { ms.tick(m, beat) })
		ms.byID[id] = m
	}
	if m.beats[subject] != nil {
		return nil, nil
	}
	m.beats[subject] = await.NewSignal()
	return m, m.beats[subject]
}

// leave undoes join. A member is forgotten when its last endpoint leaves.
func (ms *Members) leave(id, subject string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := ms.byID[id]
	delete(m.beats, subject)
	if len(m.beats) == 0 {
		m.timer.Stop()
		delete(ms.byID, id)
	}
}

func (ms *Members) tick(m *member, beat time.Duration) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m.silence.Add(int64(beat))
	for _, signal := range m.beats {
		signal.Notify()
	}
	if len(m.beats) > 0 {
		m.timer.Reset(beat)
	}
}

// list returns the IDs of the members for which a Set has an endpoint.
func (ms *Members) list(subject string) (ids []string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for id, m := range ms.byID {
		if m.beats[subject] != nil {
			ids = append(ids, id)
		}
	}
	return ids
}
