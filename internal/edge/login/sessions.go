package login

import (
	"container/heap"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/session"
)

// A sessionState is the part of a login session that every Pulse touches. The part that seldom
// changes is its row in the session.Table.
//
// A session is unconfirmed from the handshake until its first Pulse, which proves that the
// login was no replay. Only confirmed sessions are in the table and are reported to the gateway.
type sessionState struct {
	row      *session.Session
	channel  *noise.Channel
	answer   []byte       // the answer to the login, in case it must be sent again; nil once confirmed
	path     socket.Path  // the addresses of the latest Pulse from the terminal's main socket
	latest   uint64       // the counter of that Pulse
	sidePath *socket.Path // the addresses of the latest MARK Pulse, which comes from the terminal's side socket
	totals   totals

	// The token's times, in Unix milliseconds.
	issued  int64
	expires int64 // 0 for never

	// These times are milliseconds of uptime, so that setting the clock does not affect them.
	lastHeard int64 // when the last authentic datagram arrived
	deadline  int64 // when the session ends, unless another Pulse arrives
	check     int64 // when expiryLoop next looks at the session; the heap's key, and never after deadline

	index int // the position in the heap
}

func (state *sessionState) confirmed() bool { return state.answer == nil }

// An endReason says why a session ended: as a metric's label, and as text for the gateway.
type endReason struct{ label, text string }

var (
	endLogout   = endReason{"logout", "logged out"}
	endSilence  = endReason{"timeout", "its heartbeats stopped"}
	endReplaced = endReason{"replaced", "replaced by a newer login"}
	endToken    = endReason{"token_expired", "its token expired"}
	endRevoked  = endReason{"token_revoked", "its token was revoked"}
	endShutdown = endReason{"shutdown", "its login server stopped"}

	endReasons = []endReason{endLogout, endSilence, endReplaced, endToken, endRevoked, endShutdown}
)

// sessions holds every session, confirmed or not. A method that does not lock mu itself expects
// its caller to hold it.
type sessions struct {
	began     time.Time // when uptime was zero
	metrics   *metrics
	changeLog *changeLog
	revoked   revocation.List // as learned from the gateway

	mu       sync.Mutex
	byID     map[uint64]*sessionState
	table    *session.Table // the confirmed sessions, by name
	total    int            // the number of rows in table
	reserved int            // places held for handshakes under way
	due      expiryHeap
	serial   uint64 // of the latest login
	proxy    proxyWatch
}

func newSessions(m *metrics, log *slog.Logger) *sessions {
	return &sessions{
		began:     time.Now(),
		metrics:   m,
		changeLog: newChangeLog(),
		byID:      make(map[uint64]*sessionState),
		table:     session.NewTable(),
		proxy:     newProxyWatch(m.proxied, log),
	}
}

func (ss *sessions) uptime(at time.Time) int64 { return at.Sub(ss.began).Milliseconds() }

// count returns the number of confirmed sessions.
func (ss *sessions) count() int {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.total
}

// reserve holds one of the places for a handshake until release is called. It fails if sessions,
// confirmed or not, and other handshakes have taken them all.
func (ss *sessions) reserve(places int) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	free := len(ss.byID)+ss.reserved < places
	if free {
		ss.reserved++
	}
	return free
}

func (ss *sessions) release() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.reserved--
}

// earlierAnswer reports whether a session has the id. If that session is unconfirmed, it also
// returns the answer to its login, which the terminal may not have received.
func (ss *sessions) earlierAnswer(id uint64) (answer []byte, exists bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if state := ss.byID[id]; state != nil {
		return state.answer, true
	}
	return nil, false
}

// addUnconfirmed keeps a new session until the deadline, and returns the answer to send.
// If a repeat of the same login was handled first, that session stays and its answer is returned.
func (ss *sessions) addUnconfirmed(state *sessionState, deadline time.Time) []byte {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if first := ss.byID[state.row.ID]; first != nil {
		return first.answer
	}
	ss.serial++
	state.row.Serial = ss.serial
	state.deadline = ss.uptime(deadline)
	state.check = state.deadline
	ss.byID[state.row.ID] = state
	heap.Push(&ss.due, state)
	return state.answer
}

// restart returns a snapshot of all confirmed sessions, and empties the change log in the same
// step, so that the log holds exactly the changes made after the snapshot.
func (ss *sessions) restart() iter.Seq[*session.Session] {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.changeLog.restart()
	return ss.table.Snapshot()
}

// confirm puts a session in the table, in place of any older session of the same name. It fails
// if a newer session has the name, or if the token has been revoked since the login.
func (ss *sessions) confirm(state *sessionState, path socket.Path) bool {
	if ss.isRevoked(state) {
		return false
	}
	if old := ss.table.Get(state.row.Name); old != nil {
		if old.Serial > state.row.Serial {
			return false
		}
		// The gateway hears of the new session before the end of the old, so the name never seems offline.
		defer ss.end(ss.byID[old.ID], endReplaced)
	}
	state.answer = nil
	state.path = path
	state.row.Public = path.Remote
	ss.metrics.logins.Inc()
	ss.putRow(state.row)
	return true
}

// replaceRow gives a confirmed session a new row.
func (ss *sessions) replaceRow(state *sessionState, row session.Session) {
	ss.countRow(state.row, -1)
	state.row = &row
	ss.putRow(state.row)
}

// putRow writes a row to the table, and queues the change for the gateway.
func (ss *sessions) putRow(row *session.Session) {
	ss.table.Put(row)
	ss.countRow(row, +1)
	ss.changeLog.add(change{row: row})
}

// end removes a session. If it was confirmed, the change is queued for the gateway.
func (ss *sessions) end(state *sessionState, reason endReason) {
	delete(ss.byID, state.row.ID)
	heap.Remove(&ss.due, state.index)
	if state.confirmed() {
		ss.table.Remove(state.row)
		ss.countRow(state.row, -1)
		lastHeard := ss.began.Add(time.Duration(state.lastHeard) * time.Millisecond)
		ss.changeLog.add(change{row: state.row, ended: reason.text, lastHeard: lastHeard})
		ss.metrics.logouts.WithLabelValues(reason.label).Inc()
	}
}

// countRow adds a row to the counts and gauges (n = +1), or takes it out of them (n = -1).
func (ss *sessions) countRow(row *session.Session, n int) {
	ss.total += n
	ss.metrics.sessions[row.Kind].Add(float64(n))
	ss.proxy.add(row.Public.Addr(), n)
}

// removeAll forgets all sessions at once, and returns the confirmed ones.
func (ss *sessions) removeAll() []*sessionState {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	confirmed := make([]*sessionState, 0, ss.total)
	for _, state := range ss.due {
		if state.confirmed() {
			confirmed = append(confirmed, state)
			ss.countRow(state.row, -1)
		}
	}
	ss.metrics.logouts.WithLabelValues(endShutdown.label).Add(float64(len(confirmed)))
	clear(ss.byID)
	ss.due = nil
	ss.table = session.NewTable()
	return confirmed
}
