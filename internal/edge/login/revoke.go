package login

import (
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A following is how far the herald has read a gateway's revocations.
type following struct {
	next    *wire.RevocationCursor
	unswept bool // some have yet to be held against the sessions
}

// learn takes the page of revocations in a receipt. After the last, it ends the sessions that they cover.
func (s *Server) learn(page *wire.Revocations) {
	f := &s.following
	f.next, f.unswept = page.GetNext(), s.sessions.revoked.Merge(page.GetRevocations()...) || f.unswept
	if page.GetMore() {
		s.sessions.news.wake.Notify()
	} else if f.unswept {
		f.unswept = false
		for _, l := range s.sessions.endRevoked() {
			s.dismiss(l, 0)
		}
	}
}

// endRevoked returns the sessions that it has ended. Unconfirmed ones are checked when they are confirmed.
func (ss *sessions) endRevoked() (ended []*live) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, l := range ss.byID {
		if l.confirmed() && ss.isRevoked(l) {
			ss.end(l, endRevoked)
			ended = append(ended, l)
		}
	}
	return ended
}

func (ss *sessions) isRevoked(l *live) bool {
	return ss.revoked.Check(name.Base(l.row.Name), l.issued) != nil
}
