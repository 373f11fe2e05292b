package console

import (
	"net/http"
	"sync"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

// The limits on calls in progress. Together they leave room among the HTTP server's 256 connections.
const (
	maxCalls        = 128
	maxCallsOfAdmin = 64
	maxCallsOfRole  = 16

	maxStreams       = 64
	maxStreamsOfName = 8

	// An import or an export holds the whole fleet in memory.
	maxTransfers       = 8
	maxTransfersOfName = 2
)

// slots counts the calls of one kind that are in progress, in all and for each caller.
type slots struct {
	what  string // for errors
	limit int

	mu     sync.Mutex
	total  int
	byName map[string]int
}

func newSlots(what string, limit int) *slots {
	return &slots{what: what, limit: limit, byName: make(map[string]int)}
}

// take counts one more call of a caller who may have share of them, until release is called.
func (s *slots) take(caller string, share int) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.byName[caller] >= share:
		return nil, newAPIError(http.StatusTooManyRequests, "busy",
			"%q has %d %s in progress, which is the limit for one name; try again when some have ended", caller, share, s.what)
	case s.total >= s.limit:
		return nil, newAPIError(http.StatusTooManyRequests, "busy", "%d %s are in progress; try again when some have ended", s.limit, s.what)
	}
	s.total++
	s.byName[caller]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.total--
		s.byName[caller]--
		if s.byName[caller] == 0 {
			delete(s.byName, caller)
		}
	}, nil
}

// takeSlot counts a call against its limits, until release is called.
func (c *Console) takeSlot(route route, caller *wire.Claims) (release func(), err error) {
	switch {
	case route.class == streamCall:
		return c.streams.take(token.Actor(caller), maxStreamsOfName)
	case route.class == transferCall:
		return c.transfers.take(token.Actor(caller), maxTransfersOfName)
	case caller.Admin:
		return c.calls.take(token.Actor(caller), maxCallsOfAdmin)
	}
	return c.calls.take(token.Actor(caller), maxCallsOfRole)
}
