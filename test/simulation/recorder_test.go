package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mooring/mooring/test/faults"
)

const (
	timeFormat = "15:04:05.000"
	// maxFailures bounds a report, since one cause can fail many times.
	maxFailures = 20
)

// A recorder collects all that happens in one run. It holds no channel and no timer,
// so it can be read from outside the run's bubble.
type recorder struct {
	mu       sync.Mutex
	history  []faults.Event
	faults   []string
	failures []string
	log      bytes.Buffer // the faults, and what the gateways and Agents logged
	counts   counts
}

func newRecorder() *recorder { return &recorder{counts: make(counts)} }

func (r *recorder) record(e faults.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e.Time = time.Now()
	r.history = append(r.history, e)
	switch {
	case e.What == faults.Kept:
		r.counts[sawReceipt]++
	case e.Certain:
		r.counts[sawCertainRefusal]++
	case e.Redelivered:
		r.counts[sawRedelivery]++
	}
}

// events returns the history so far. It is only ever appended to, so it needs no copy.
func (r *recorder) events() []faults.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.history)
}

func (r *recorder) recordFault(began time.Time, kind, target string, length time.Duration) {
	text := fmt.Sprintf("%s: %s, for %v", kind, target, length.Round(time.Millisecond))
	r.logf("FAULT %s", text)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = append(r.faults, began.Format(timeFormat)+" "+text)
	r.counts[kind]++
}

func (r *recorder) count(what string, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[what] += n
}

// failf fails the run, which goes on.
func (r *recorder) failf(format string, args ...any) {
	r.logf("FAILURE "+format, args...)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.failures) < maxFailures {
		r.failures = append(r.failures, fmt.Sprintf(format, args...))
	}
}

// failOn fails the run with the first few violations of each promise.
func (r *recorder) failOn(violations []faults.Violation) {
	totals := make(map[string]int)
	for _, v := range violations {
		totals[v.Promise]++
		if totals[v.Promise] <= 3 {
			r.failf("%v", v)
		}
	}
	if len(violations) > 0 {
		r.failf("violations in all: %v", totals)
	}
}

func (r *recorder) failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.failures) > 0
}

func (r *recorder) logf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintln(&r.log, time.Now().Format(timeFormat), fmt.Sprintf(format, args...))
}

// logger returns the logger of one process. It falls silent when alive ends.
func (r *recorder) logger(alive context.Context, process string) *slog.Logger {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(processLog{r, alive, process}, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
}

type processLog struct {
	recorder *recorder
	alive    context.Context
	process  string
}

func (l processLog) Write(line []byte) (int, error) {
	if l.alive.Err() == nil {
		l.recorder.logf("%s %s", l.process, bytes.TrimSpace(line))
	}
	return len(line), nil
}

// report describes the run's failures and its faults.
func (r *recorder) report() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprintf("  %s\nits faults:\n  %s", strings.Join(r.failures, "\n  "), strings.Join(r.faults, "\n  "))
}

// save writes the log and the history into a folder.
func (r *recorder) save(dir string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var history bytes.Buffer
	encoder := json.NewEncoder(&history)
	for _, e := range r.history {
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	return errors.Join(
		os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "log.txt"), r.log.Bytes(), 0o600),
		os.WriteFile(filepath.Join(dir, "history.jsonl"), history.Bytes(), 0o600),
	)
}
