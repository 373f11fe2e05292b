package login

import (
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// applyRevocations merges the page of revocations in a receipt. If more pages follow, it has
// reportLoop fetch the next at once. After the last, it ends the sessions of revoked tokens.
func (s *Server) applyRevocations(page *wire.Revocations) {
	s.revocationCursor = page.GetNext()
	if s.sessions.revoked.Merge(page.GetRevocations()...) {
		s.unapplied = true
	}
	if page.GetMore() {
		s.sessions.changeLog.wake.Notify()
	} else if s.unapplied {
		s.unapplied = false
		for _, state := range s.sessions.endRevoked() {
			s.sendFarewell(state, 0)
		}
	}
}

// endRevoked ends and returns the confirmed sessions whose tokens are revoked.
// An unconfirmed session is checked when it is confirmed.
func (ss *sessions) endRevoked() (ended []*sessionState) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, state := range ss.byID {
		if state.confirmed() && ss.isRevoked(state) {
			ss.end(state, endRevoked)
			ended = append(ended, state)
		}
	}
	return ended
}

func (ss *sessions) isRevoked(state *sessionState) bool {
	return ss.revoked.Check(name.Base(state.row.Name), state.issued) != nil
}
