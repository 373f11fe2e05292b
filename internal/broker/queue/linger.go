package queue

import "time"

// maxLinger bounds the wait, however slow the store.
const maxLinger = 4 * time.Millisecond

// A linger has a turn wait for the senders that the last one answered. They come back
// in a burst, and if its first few had a commit to themselves, the rest would wait
// for two. It lasts at most as long as that second commit would.
type linger struct {
	calls  int // that the turn expects
	until  time.Time
	timer  *time.Timer
	waited time.Duration // in this turn
}

func (l *linger) expect(calls int, commit time.Duration) {
	l.calls, l.until = calls, time.Now().Add(min(commit, maxLinger))
}

// nextCall returns the call that is to follow the turn's first n, or nil if there is none.
func (e *Engine) nextCall(n int) func() {
	if call := e.calls.Take(); call != nil {
		return call
	}
	l := &e.linger
	if n >= l.calls || !e.turn.sync {
		return nil
	}
	began := time.Now()
	wait := l.until.Sub(began)
	if wait <= 0 {
		return nil
	}
	l.timer.Reset(wait)
	defer func() {
		l.timer.Stop()
		l.waited += time.Since(began)
	}()
	for e.calls.Len() == 0 {
		select {
		case <-e.calls.Ready:
		case <-l.timer.C:
			return nil
		}
	}
	return e.calls.Take()
}
