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

// A live is the part of a session that every datagram touches.
type live struct {
	row     *session.Session
	channel *noise.Channel
	answer  []byte // to its login; nil once the first sealed datagram has confirmed the session
	path    socket.Path
	latest  uint64       // the highest counter that came from the main socket
	mark    *socket.Path // of the terminal's side socket
	totals  totals

	// Unix milliseconds.
	issued  int64 // the token
	expires int64 // likewise; 0 for never

	// Milliseconds of uptime, which a setting of the clock does not change.
	heard    int64 // the terminal's last authentic datagram
	deadline int64 // the session, unless the terminal is heard from
	check    int64 // its key in the heap; never after deadline
	index    int   // in the heap
}

func (l *live) confirmed() bool { return l.answer == nil }

// An ending is why a session is over.
type ending struct{ label, text string }

var (
	endLogout   = ending{"logout", "logged out"}
	endSilence  = ending{"timeout", "its heartbeats stopped"}
	endReplaced = ending{"replaced", "replaced by a newer login"}
	endToken    = ending{"token_expired", "its token expired"}
	endRevoked  = ending{"token_revoked", "its token was revoked"}
	endShutdown = ending{"shutdown", "its login server stopped"}

	endings = []ending{endLogout, endSilence, endReplaced, endToken, endRevoked, endShutdown}
)

// sessions holds every session, confirmed or not. Methods that do not take the lock expect it held.
type sessions struct {
	began   time.Time
	metrics *metrics
	news    *news
	revoked revocation.List // as the gateway has told it

	mu       sync.Mutex
	byID     map[uint64]*live
	table    *session.Table // the confirmed ones
	total    int            // of the table
	reserved int            // for handshakes under way
	due      deadlines
	serial   uint64
	proxy    proxyWatch
}

func newSessions(m *metrics, log *slog.Logger) *sessions {
	return &sessions{
		began: time.Now(), metrics: m, news: newNews(), byID: make(map[uint64]*live), table: session.NewTable(), proxy: newProxyWatch(m.proxied, log),
	}
}

func (ss *sessions) uptime(at time.Time) int64 { return at.Sub(ss.began).Milliseconds() }

// count returns the number of confirmed sessions.
func (ss *sessions) count() int {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.total
}

// reserve keeps a place for a handshake until release, unless all are taken. Unconfirmed sessions take one too.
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

// answerTo reports whether id is in use, and returns the answer to its login if that may have been lost.
func (ss *sessions) answerTo(id uint64) (answer []byte, known bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if l := ss.byID[id]; l != nil {
		return l.answer, true
	}
	return nil, false
}

// offer holds an unconfirmed session until the deadline. It returns the answer
// to send, which is the earlier one if a repeat of the login got here first.
func (ss *sessions) offer(l *live, deadline time.Time) []byte {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if first := ss.byID[l.row.ID]; first != nil {
		return first.answer
	}
	ss.serial++
	l.row.Serial, l.deadline, l.check = ss.serial, ss.uptime(deadline), ss.uptime(deadline)
	ss.byID[l.row.ID] = l
	heap.Push(&ss.due, l)
	return l.answer
}

// restart returns all sessions, and makes the news begin from that very moment.
func (ss *sessions) restart() iter.Seq[*session.Session] {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.news.restart()
	return ss.table.Snapshot()
}

// confirm makes l count, in place of any older session of its name. It fails if a newer one
// has the name, or its token has been revoked since its login.
func (ss *sessions) confirm(l *live, path socket.Path) bool {
	if ss.isRevoked(l) {
		return false
	}
	if old := ss.table.Get(l.row.Name); old != nil {
		if old.Serial > l.row.Serial {
			return false
		}
		// The end of the old one is news only after the start of the new, so the name is never offline.
		defer ss.end(ss.byID[old.ID], endReplaced)
	}
	l.answer, l.path, l.row.Public = nil, path, path.Remote
	ss.metrics.logins.Inc()
	ss.publish(l.row)
	return true
}

// revise replaces a session's row.
func (ss *sessions) revise(l *live, row session.Session) {
	ss.tally(l.row, -1)
	l.row = &row
	ss.publish(l.row)
}

func (ss *sessions) publish(row *session.Session) {
	ss.table.Put(row)
	ss.tally(row, +1)
	ss.news.add(change{row: row})
}

func (ss *sessions) end(l *live, why ending) {
	delete(ss.byID, l.row.ID)
	heap.Remove(&ss.due, l.index)
	if l.confirmed() {
		ss.table.Remove(l.row)
		ss.tally(l.row, -1)
		ss.news.add(change{row: l.row, ended: why.text, heard: ss.began.Add(time.Duration(l.heard) * time.Millisecond)})
		ss.metrics.logouts[why].Inc()
	}
}

func (ss *sessions) tally(row *session.Session, n int) {
	ss.total += n
	ss.metrics.sessions[row.Kind].Add(float64(n))
	ss.proxy.add(row.Public.Addr(), n)
}

// extend moves a session's deadline. A later one leaves the heap alone until
// the old one comes up, which keeps the heap out of the heartbeat's way.
func (ss *sessions) extend(l *live, now time.Time, by time.Duration) {
	uptime := ss.uptime(now)
	l.deadline = uptime + by.Milliseconds()
	if due := l.due(now, uptime); due < l.check {
		l.check = due
		heap.Fix(&ss.due, l.index)
	}
}

// due returns the uptime at which the session or, as the clock stands now, its token ends.
func (l *live) due(now time.Time, uptime int64) int64 {
	if l.expires == 0 || !l.confirmed() {
		return l.deadline
	}
	return uptime + min(l.deadline-uptime, l.expires-now.UnixMilli())
}

// expireOne looks at the session that is due first, and reports whether there was
// one. If its token has expired, it is returned so that its terminal can be told.
func (ss *sessions) expireOne(now time.Time) (dismissed *live, more bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	uptime := ss.uptime(now)
	if len(ss.due) == 0 || ss.due[0].check > uptime {
		return nil, false
	}
	switch l := ss.due[0]; {
	case l.due(now, uptime) > uptime:
		l.check = l.due(now, uptime)
		heap.Fix(&ss.due, 0)
	case l.confirmed() && l.expires != 0 && l.expires <= now.UnixMilli():
		ss.end(l, endToken)
		return l, true
	default:
		ss.end(l, endSilence)
	}
	return nil, true
}

// abandon forgets all sessions at once, and returns the confirmed ones.
func (ss *sessions) abandon() []*live {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	confirmed := make([]*live, 0, ss.total)
	for _, l := range ss.due {
		if l.confirmed() {
			confirmed = append(confirmed, l)
			ss.tally(l.row, -1)
		}
	}
	ss.metrics.logouts[endShutdown].Add(float64(len(confirmed)))
	clear(ss.byID)
	ss.due, ss.table = nil, session.NewTable()
	return confirmed
}

// deadlines is a heap of sessions by when they must next be looked at.
type deadlines []*live

func (d deadlines) Len() int           { return len(d) }
func (d deadlines) Less(i, j int) bool { return d[i].check < d[j].check }

func (d deadlines) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].index, d[j].index = i, j
}

func (d *deadlines) Push(x any) {
	x.(*live).index = len(*d)
	*d = append(*d, x.(*live))
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	l := (*d)[last]
	(*d)[last], *d = nil, (*d)[:last]
	return l
}
