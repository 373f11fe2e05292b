//go:build linux

package faults

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// This file starts and stops the ordinary load, and watches the service that it gets.

func (s *labCluster) startLoad() {
	self, err := os.Executable()
	rig.Check(s, err)
	cmd := s.command(s.server, "load", self)
	cmd.Env = append(cmd.Env, loadVariable+"="+s.key.Text(), earlierVariable+"="+os.Getenv(earlierVariable))
	cmd.Env = append(cmd.Env, mqttVariable+"="+strings.Join(s.mqttAddresses(), ","))
	input, err := cmd.StdinPipe()
	rig.Check(s, err)
	output, err := cmd.StdoutPipe()
	rig.Check(s, err)
	rig.Check(s, cmd.Start())
	var reader sync.WaitGroup
	reader.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			var e Event
			if json.Unmarshal(lines.Bytes(), &e) == nil { // the last line may be cut short
				s.noteOfLoad(e)
			}
		}
	})
	s.stopSending = input.Close
	s.Cleanup(func() {
		_ = cmd.Process.Kill()
		reader.Wait()
		_ = cmd.Wait()
	})
}

// awaitService returns how long it takes until every lane has carried a message that is yet to be sent.
func (s *labCluster) awaitService() time.Duration {
	s.Helper()
	began := time.Now()
	if stalled := await(func() []string { return s.stalled(began) }); len(stalled) > 0 {
		s.Fatalf("still no service after %v: %q", stepTimeout, stalled)
	}
	return time.Since(began).Round(100 * time.Millisecond)
}

func (s *labCluster) awaitServiceWithin(limit time.Duration) {
	s.Helper()
	if took := s.awaitService(); took > limit {
		s.Errorf("service stalled for %v, and the limit is %v", took, limit)
	}
}

// awaitAnswers ends the run unless every call so far is answered. It must come before the
// next fault, since an Agent that loses its connection repeats its calls and so hides a dropped one.
func (s *labCluster) awaitAnswers() {
	s.Helper()
	began := time.Now()
	if !eventually(stepTimeout, func() bool { return len(s.unanswered(began)) == 0 }) {
		calls := s.unanswered(began)
		s.Fatalf("%v, and %d more", Violation{Promise: Unanswered, Event: calls[0]}, len(calls)-1)
	}
}

// watchBystanders fails the test if a lane of the ordinary load stalls for longer than
// serviceLimit, or one of its sends is refused, before stop is called.
func (s *labCluster) watchBystanders() (stop func()) {
	began, refusedBefore := time.Now(), s.refusalsOfLoad()
	ctx, cancel := context.WithCancel(s.Context())
	var longest time.Duration
	var watcher sync.WaitGroup
	watcher.Go(func() {
		every(ctx, func(int) { longest = max(longest, min(time.Since(s.oldestLane()), time.Since(began))) })
	})
	return func() {
		cancel()
		watcher.Wait()
		refused := s.refusalsOfLoad() - refusedBefore
		s.logf("the ordinary load was at most %v behind, and had %d sends refused", longest.Round(time.Millisecond), refused)
		if longest > serviceLimit || refused > 0 {
			s.Errorf("other clients have hurt the ordinary load, which may be %v behind and have no send refused", serviceLimit)
		}
	}
}

// finish stops the senders, lets the queues drain, and returns the history. It reports
// whether every send has had its receipt.
func (s *labCluster) finish() ([]Event, bool) {
	rig.Check(s, s.stopSending())
	eventually(stepTimeout, func() bool {
		_, finished := s.snapshot()
		return finished
	})
	for before := -1; ; time.Sleep(3 * time.Second) { // longer than the first waits before a redelivery
		events, finished := s.snapshot()
		if len(events) == before {
			return events, finished
		}
		before = len(events)
	}
}
