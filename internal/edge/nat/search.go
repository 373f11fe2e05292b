package nat

import "time"

// A Search looks for the longest heartbeat interval that keeps a NAT mapping alive. It doubles the
// interval until a trial fails, and then bisects. The caller tries each candidate on a spare
// mapping, so that the mapping in use is never at risk.
type Search struct {
	usual, floor, ceiling time.Duration

	good      time.Duration // the longest candidate that the mapping survived, or 0
	bad       time.Duration // the shortest candidate that it did not survive, or 0
	candidate time.Duration // the interval to try next; 0 once the search has finished
}

// NewSearch starts at the usual heartbeat, and stays between floor and ceiling.
func NewSearch(usual, floor, ceiling time.Duration) Search {
	return Search{usual: usual, floor: min(floor, usual), ceiling: max(ceiling, usual), candidate: usual}
}

// Heartbeat returns the interval to use now. That is the longest one that has passed a trial.
// Without any, it is the usual interval, or the floor once the usual interval has failed.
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
// has finished. It exceeds the candidate by an eighth, to allow for heartbeats that come late.
func (s *Search) Silence() time.Duration { return s.candidate + s.candidate/8 }

// Record takes the outcome of a trial, and picks the next candidate.
func (s *Search) Record(survived bool) {
	if survived {
		s.good = s.candidate
	} else {
		s.bad = s.candidate
		if s.good >= s.bad {
			s.good = 0 // an interval that passed before has failed, so the path has changed
		}
	}
	switch low := s.Heartbeat(); {
	case s.bad == 0 && low < s.ceiling:
		s.candidate = min(2*low, s.ceiling)
	case s.good == 0 && s.bad > s.usual:
		s.candidate = s.usual
	case s.bad-low > low/4: // bisect until the bounds are within a quarter of each other
		s.candidate = (low + s.bad) / 2
	default:
		s.candidate = 0
	}
}

// Reopen restarts a finished search. It tries the current interval again, and then longer ones.
func (s *Search) Reopen() {
	s.good = s.Heartbeat()
	s.candidate = s.good
	s.bad = 0
}

// Fixed reports whether the limits leave nothing to search for.
func (s *Search) Fixed() bool { return s.floor == s.ceiling }
