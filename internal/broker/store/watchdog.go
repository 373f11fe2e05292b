package store

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/common/await"
)

// defaultStallAfter is far above what a commit takes on a busy disk.
const defaultStallAfter = 10 * time.Second

// The watchdog counts ticks instead of reading a clock, so that a process
// that was paused does not wake to find its disk stalled.
const (
	// stallTicks is Options.StallAfter, in ticks.
	stallTicks = 10
	// A background error in one tick may be harmless. Errors in unhealthyTicks ticks make
	// the store unhealthy, and errors in fatalTicks ticks make it fail.
	unhealthyTicks = 2
	fatalTicks     = 3 * stallTicks
)

// exitAfter is how long the owner of a failed store has to close it. A goroutine
// that is stuck in a read cannot be freed, and would hold up the shutdown for ever.
const exitAfter = time.Minute

// A watchdog notices that the store has stopped making progress, which Pebble never
// reports: it retries a failed flush or compaction for ever, and commits wait meanwhile.
//
// A stall may pass, so it only makes the store unhealthy. Damage, and background
// errors that go on, make it fail for good.
type watchdog struct {
	tick   time.Duration
	remedy string // the advice in the error of a store that has failed
	log    pebbleLogger
	files  *retryFS
	exit   func(cause error) // ends the process

	failed    chan struct{} // closed once failure is set
	failure   atomic.Pointer[error]
	unhealthy atomic.Pointer[error] // as of the last tick
	errorLogs rate.Sometimes

	mu         sync.Mutex
	operations map[*operation]struct{}
	lastError  error // of Pebble's background work, until it has been quiet for stallTicks
	errorTicks int   // the ticks in which there has been such an error
	quietTicks int   // the ticks since the last such error
}

// An operation is a call that may wait for the disk.
type operation struct {
	name  string
	ticks atomic.Int32 // since it last made progress
}

func (o *operation) progress() { o.ticks.Store(0) }

func newWatchdog(options Options, files *retryFS) *watchdog {
	w := &watchdog{
		tick:       options.StallAfter / stallTicks,
		remedy:     "restore a back-up",
		log:        pebbleLogger{Logger: options.Logger, files: files},
		files:      files,
		failed:     make(chan struct{}),
		operations: make(map[*operation]struct{}),
		errorLogs:  rate.Sometimes{Interval: time.Minute},
	}
	if options.scratch {
		w.remedy = scratchRemedy
	}
	w.exit = func(cause error) {
		w.log.Fatalf("the gateway has not stopped since its store failed: %v", cause)
	}
	return w
}

// begin watches an operation until end is called with it.
func (w *watchdog) begin(name string) *operation {
	o := &operation{name: name}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.operations[o] = struct{}{}
	return o
}

func (w *watchdog) end(o *operation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.operations, o)
}

// onBackgroundError is called by Pebble for each flush or compaction that fails. Pebble holds its lock meanwhile.
func (w *watchdog) onBackgroundError(err error) {
	w.files.pauseNext.Store(true) // Otherwise Pebble repeats the flush or compaction as fast as it can.

	if isShortage(err) { // A shortage ends once somebody frees space, so it does not count.
		w.log.Errorf("%v", err)
		return
	}
	w.errorLogs.Do(func() { w.log.Error("the store cannot write its tables, and tries again", "cause", err) })
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lastError == nil || w.quietTicks > 0 {
		w.errorTicks++
	}
	w.lastError = err
	w.quietTicks = 0
}

// fail makes the store fail for good. Only the first cause counts.
func (w *watchdog) fail(cause error) {
	if w.failure.CompareAndSwap(nil, &cause) {
		w.log.Error("store: " + cause.Error())
		close(w.failed)
	}
}

// run checks the store at each tick until ctx ends. It ends the process unless a failed store is closed within exitAfter.
func (w *watchdog) run(ctx context.Context) {
	ticks := time.Tick(w.tick)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			w.check()
		case <-w.failed:
			if await.Sleep(ctx, exitAfter) {
				w.exit(*w.failure.Load())
			}
			return
		}
	}
}

func (w *watchdog) check() {
	fatal, problem := w.diagnose()
	switch {
	case fatal:
		w.fail(problem)
	case problem != nil:
		before := w.unhealthy.Swap(&problem)
		if before == nil {
			w.log.Error("persistent messages are held up", "cause", problem)
		}
	default:
		before := w.unhealthy.Swap(nil)
		if before != nil {
			w.log.Info("the store works again")
		}
	}
}

// diagnose counts one tick, and returns what is wrong, if anything.
func (w *watchdog) diagnose() (fatal bool, problem error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var slowest string
	var waited int32
	for o := range w.operations {
		ticks := o.ticks.Add(1)
		if ticks > waited {
			slowest, waited = o.name, ticks
		}
	}
	w.quietTicks++
	if w.quietTicks > stallTicks {
		w.lastError = nil
		w.errorTicks = 0
	}

	shortage := w.files.shortage()
	switch {
	case w.errorTicks >= unhealthyTicks:
		problem = fmt.Errorf("the gateway's store keeps failing to write its tables (%w); "+
			"repair or replace the disk, and if files are damaged, %s", w.lastError, w.remedy)
		return w.errorTicks >= fatalTicks, problem
	case waited <= stallTicks:
		return false, nil
	case shortage != nil:
		return false, shortage
	}
	return false, fmt.Errorf("the gateway's disk has stalled: %s has waited for %v; "+
		"check the disk, its free space and the kernel's log, or move the data folder to another disk",
		slowest, time.Duration(waited-1)*w.tick)
}

// Health returns an error if the store is making no progress. It does not touch the disk.
func (s *Store) Health() error { return cmp.Or(s.Err(), loadError(&s.watchdog.unhealthy)) }

// Failed is closed when the store has failed for good. Its commits then return Err,
// including those that were waiting. The owner must close the store: after a minute without
// that, the process ends.
func (s *Store) Failed() <-chan struct{} { return s.watchdog.failed }

// Err returns the cause and the remedy once the store has failed, and nil before.
func (s *Store) Err() error { return loadError(&s.watchdog.failure) }

// FailIfUnhealthy fails a store that is making no progress. A shutdown calls it, so as not to wait for that store.
func (s *Store) FailIfUnhealthy() {
	if err := s.Health(); err != nil {
		s.watchdog.fail(err)
	}
}
