//go:build linux

package faults

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// A recording collects the history of a run, and keeps at hand what the run asks of it on the way.
type recording struct {
	mu       sync.Mutex
	history  []Event
	open     map[callID]Event     // the calls that have no answer yet
	latest   map[string]time.Time // by lane: when the latest message to arrive was sent
	refusals int                  // of the ordinary load's sends
	finished bool
}

type callID struct {
	sender, flow string
	n            int
}

// newRecording returns one that is saved to a file when the test ends.
func newRecording(t *testing.T, path string) *recording {
	r := &recording{open: make(map[callID]Event), latest: make(map[string]time.Time)}
	t.Cleanup(func() {
		file, err := os.Create(path)
		rig.Check(t, err)
		defer file.Close()
		buffer := bufio.NewWriter(file)
		lines := json.NewEncoder(buffer)
		for _, e := range r.history {
			rig.Check(t, lines.Encode(e))
		}
		rig.Check(t, buffer.Flush())
	})
	return r
}

func (r *recording) note(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history = append(r.history, e)
	switch id := (callID{e.Sender, e.Flow, e.N}); e.What {
	case Called:
		r.open[id] = e
	case Kept, Refused, Answered:
		delete(r.open, id)
	}
}

// noteOfLoad is note for an Event of the ordinary load, by which service is measured.
func (r *recording) noteOfLoad(e Event) {
	r.note(e)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case e.What == finished:
		r.finished = true
	case e.What == Refused:
		r.refusals++
	case !e.Sent.IsZero():
		lane := e.Sender + " → " + e.Flow + " → " + e.Places[0]
		if e.Sent.After(r.latest[lane]) {
			r.latest[lane] = e.Sent
		}
	}
}

// snapshot returns the history so far, and whether the ordinary load has finished sending.
func (r *recording) snapshot() (history []Event, finished bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.history), r.finished
}

// unanswered returns the calls from before the given time that have no answer.
func (r *recording) unanswered(before time.Time) (calls []Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.open {
		if e.Time.Before(before) {
			calls = append(calls, e)
		}
	}
	return calls
}

func (r *recording) refusalsOfLoad() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refusals
}

// stalled returns the lanes through which nothing has come that was sent after the given time.
func (r *recording) stalled(since time.Time) (stalled []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for lane, sent := range r.latest {
		if !sent.After(since) {
			stalled = append(stalled, lane)
		}
	}
	if unused := lanes() - len(r.latest); unused > 0 {
		stalled = append(stalled, fmt.Sprint(unused, " that have carried nothing yet"))
	}
	return stalled
}

// oldestLane returns when the latest message was sent in the lane that is furthest behind.
func (r *recording) oldestLane() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	oldest := time.Now()
	for _, sent := range r.latest {
		if sent.Before(oldest) {
			oldest = sent
		}
	}
	return oldest
}
