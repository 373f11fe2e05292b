package nat

import "time"

// A Search looks for the longest heartbeat that a path remembers. The caller
// tries each candidate on a spare mapping, so that the one in use is never at risk.
type Search struct {
	usual, floor, ceiling time.Duration

	good      time.Duration // the longest candidate that survived, or 0
	bad       time.Duration // the shortest that did not, or 0
	candidate time.Duration // 0 once settled
}

// NewSearch starts at the usual heartbeat, and stays between floor and ceiling.
func NewSearch(usual, floor, ceiling time.Duration) Search {
	return Search{usual: usual, floor: min(floor, usual), ceiling: max(ceiling, usual), candidate: usual}
}

// Heartbeat returns the interval to use now: one that survived, or else the
// usual one until that is in doubt, and then the floor.
func (s *Search) Heartbeat() time.Duration {
	switch {
	case s.good > 0:
		return s.good
	case s.bad == 0 || s.bad > s.usual:
		return s.usual
	}
	return s.floor
}

// Silence returns how long the next trial must leave a mapping idle, or 0 once the search
// has settled. It exceeds the candidate by an eighth, for heartbeats that come late.
func (s *Search) Silence() time.Duration { return s.candidate + s.candidate/8 }

// Record takes the outcome of a trial.
func (s *Search) Record(survived bool) {
	if survived {
		s.good = s.candidate
	} else if s.bad = s.candidate; s.good >= s.bad {
		s.good = 0 // the path has changed
	}
	switch low := s.Heartbeat(); {
	case s.bad == 0 && low < s.ceiling:
		s.candidate = min(2*low, s.ceiling)
	case s.good == 0 && s.bad > s.usual:
		s.candidate = s.usual
	case s.bad-low > low/4:
		s.candidate = (low + s.bad) / 2
	default:
		s.candidate = 0
	}
}

// Reopen puts the present heartbeat to the test again, and then longer ones.
func (s *Search) Reopen() { s.candidate, s.good, s.bad = s.Heartbeat(), s.Heartbeat(), 0 }

// Fixed reports whether the limits leave nothing to search for.
func (s *Search) Fixed() bool { return s.floor == s.ceiling }
