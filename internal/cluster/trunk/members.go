package trunk

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/common/await"
)

// Members is a gateway's failure detector. It records which other gateways exist and for how long each
// has been silent. A gateway counts as silent while any of its open trunks is, because calls on a
// trunk that is stuck would otherwise wait for ever. A hello does not count as a sign of life, because
// a gateway that can no longer receive may still send hellos.
//
// The zero value is ready to use.
type Members struct {
	mu   sync.Mutex
	byID map[string]*member
}

// A member is a remote gateway to which some Set has a trunk, or is opening one. Members.mu guards it.
type member struct {
	timer       *time.Timer
	memberships map[string]*membership // by the subject of the Set
}

// A membership is one Set's registration for a member.
type membership struct {
	members *Members
	member  *member
	timeout time.Duration
	beats   await.Signal // notified at each beat
	open    atomic.Bool  // Something has arrived on the Set's trunk.
	expired atomic.Bool  // The member has been silent for longer than timeout.
	// silence is a time.Duration. It grows by one beat at a time and is not read from a clock,
	// so a process that was paused or starved does not conclude that all the others are dead.
	silence atomic.Int64
}

// heard notes that a message has arrived on this Set's trunk.
func (m *membership) heard() {
	m.silence.Store(0)
	m.open.Store(true)
}

// late reports whether the member has been silent for two fifths of the timeout.
func (m *membership) late() bool {
	m.members.mu.Lock()
	defer m.members.mu.Unlock()
	return m.expired.Load() || m.silentFor() >= m.timeout*2/5
}

// silentFor returns the member's silence. Another Set's trunk that never opens does not
// count, or it would end this Set's trunk again and again. The caller holds Members.mu.
func (m *membership) silentFor() (longest time.Duration) {
	for _, other := range m.member.memberships {
		if other == m || other.open.Load() {
			longest = max(longest, time.Duration(other.silence.Load()))
		}
	}
	return longest
}

// join registers a Set for a remote gateway, until leave. It returns nil if that Set is registered already.
func (ms *Members) join(id string, set *Config) *membership {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byID == nil {
		ms.byID = make(map[string]*member)
	}
	m := ms.byID[id]
	if m == nil {
		m = &member{memberships: make(map[string]*membership)}
		m.timer = time.AfterFunc(set.Beat, func() { ms.tick(m, set.Beat) })
		ms.byID[id] = m
	}
	if m.memberships[set.Subject] != nil {
		return nil
	}
	m.memberships[set.Subject] = &membership{members: ms, member: m, timeout: set.Timeout, beats: await.NewSignal()}
	return m.memberships[set.Subject]
}

// leave undoes join. A member is forgotten when its last Set leaves.
func (ms *Members) leave(id, subject string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := ms.byID[id]
	delete(m.memberships, subject)
	if len(m.memberships) == 0 {
		m.timer.Stop()
		delete(ms.byID, id)
	}
}

func (ms *Members) tick(m *member, beat time.Duration) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, membership := range m.memberships {
		membership.silence.Add(int64(beat))
	}
	for _, membership := range m.memberships {
		membership.expired.Store(membership.silentFor() > membership.timeout)
		membership.beats.Notify()
	}
	if len(m.memberships) > 0 {
		m.timer.Reset(beat)
	}
}

// list returns the IDs of the members that a Set is registered for.
func (ms *Members) list(subject string) (ids []string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for id, m := range ms.byID {
		if m.memberships[subject] != nil {
			ids = append(ids, id)
		}
	}
	return ids
}
