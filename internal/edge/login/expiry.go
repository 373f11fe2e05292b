package login

import (
	"container/heap"
	"context"
	"time"

	"github.com/mooring/mooring/internal/common/await"
)

// expiryInterval is how often expiryLoop looks for sessions that are due.
const expiryInterval = 250 * time.Millisecond

// expiryLoop ends the sessions whose heartbeats have stopped or whose tokens have expired.
func (s *Server) expiryLoop(ctx context.Context) {
	for await.Sleep(ctx, expiryInterval) {
		now := time.Now()
		for more := true; more && ctx.Err() == nil; {
			var expired *sessionState
			expired, more = s.sessions.expireOne(now)
			if expired != nil {
				s.sendFarewell(expired, 0)
			}
		}
	}
}

// extend sets a session's deadline to now plus the given time. A later deadline does not touch
// the heap, which keeps heartbeats cheap: expireOne moves the session when its old time comes up.
func (ss *sessions) extend(state *sessionState, now time.Time, by time.Duration) {
	uptime := ss.uptime(now)
	state.deadline = uptime + by.Milliseconds()
	if due := state.due(now, uptime); due < state.check {
		state.check = due
		heap.Fix(&ss.due, state.index)
	}
}

// due returns the uptime of the session's deadline or of its token's expiry, whichever is first.
// The token's expiry is converted to uptime by the clock as it stands now.
func (state *sessionState) due(now time.Time, uptime int64) int64 {
	if state.expires == 0 || !state.confirmed() {
		return state.deadline
	}
	return uptime + min(state.deadline-uptime, state.expires-now.UnixMilli())
}

// expireOne ends or reschedules the first session that is due, and reports whether there was one.
// If the session's token has expired, it returns the session so that the terminal can be told.
// It handles only one session, so that heartbeats can take the lock between calls.
func (ss *sessions) expireOne(now time.Time) (expired *sessionState, more bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	uptime := ss.uptime(now)
	if len(ss.due) == 0 || ss.due[0].check > uptime {
		return nil, false
	}
	switch state := ss.due[0]; {
	case state.due(now, uptime) > uptime:
		state.check = state.due(now, uptime)
		heap.Fix(&ss.due, 0)
	case state.confirmed() && state.expires != 0 && state.expires <= now.UnixMilli():
		ss.end(state, endToken)
		return state, true
	default:
		ss.end(state, endSilence)
	}
	return nil, true
}

// An expiryHeap orders sessions by when expiryLoop must next look at them. It implements heap.Interface.
type expiryHeap []*sessionState

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].check < h[j].check }

func (h expiryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *expiryHeap) Push(x any) {
	x.(*sessionState).index = len(*h)
	*h = append(*h, x.(*sessionState))
}

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	state := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return state
}
