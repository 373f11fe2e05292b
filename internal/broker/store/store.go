// Package store is the gateway's embedded store, on Pebble.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mooring/mooring/internal/broker/queue"
)

// Pebble holds up to memTables tables of memTableSize bytes in memory. When all are full, commits wait for a flush.
const (
	memTables    = 4
	memTableSize = 8 << 20
)

// Options say where a store lives.
type Options struct {
	Dir     string
	Reserve int64 // free bytes below which Room says no
	Logger  *slog.Logger
	FS      vfs.FS // nil for the operating system's
	// StallAfter is how long an operation may wait for the disk before the store is unhealthy; 0 for 10 s.
	StallAfter time.Duration

	scratch, moving, readOnly bool
}

// A Store implements queue.Store in one folder, which it locks.
type Store struct {
	options  Options
	files    *patientFS
	db       *pebble.DB
	lock     *pebble.Lock
	waste    waste
	tally    *tally // nil in a Scratch
	watchdog *watchdog
	gauge    *spaceGauge

	writes       sync.WaitGroup // those that are in Pebble, whether or not their callers still wait
	stop         context.CancelFunc
	workers      sync.WaitGroup // the reclaimer and the gauge
	stopWatchdog func()         // returns once it has stopped
}

// Open opens the store in options.Dir, or makes one there.
func Open(options Options) (*Store, error) {
	options.FS = cmp.Or(options.FS, vfs.Default)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.StallAfter = cmp.Or(options.StallAfter, defaultStallAfter)
	files := newPatientFS(options.FS, options.Logger)
	options.FS = files
	s := &Store{options: options, files: files, watchdog: newWatchdog(options, files)}
	s.gauge = newSpaceGauge(s.readFreeSpace)
	if err := s.open(); err != nil {
		return nil, fmt.Errorf("store %s: %w", options.Dir, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	files.life.Store(&ctx)
	s.gauge.measure()
	s.workers.Go(func() { s.reclaim(ctx) })
	s.workers.Go(func() { s.gauge.run(ctx) })
	s.startWatchdog()
	return s, nil
}

func (s *Store) startWatchdog() {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.watchdog.run(ctx) })
	s.stopWatchdog = func() {
		stop()
		running.Wait()
	}
}

func (s *Store) open() (err error) {
	fs, dir := s.options.FS, s.options.Dir
	if err := makeDir(fs, dir); err != nil {
		return err
	}
	s.lock, err = pebble.LockDirectory(dir, fs)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w; run as the folder's owner", err)
	} else if err != nil {
		return fmt.Errorf("it is locked (%w); stop the other gateway that uses it, or give this one its own data folder", err)
	}
	defer func() {
		if err != nil {
			s.lock.Close()
		}
	}()
	used, err := checkFormat(fs, dir)
	if err != nil {
		return err
	}
	if err := s.checkMove(); err != nil {
		return err
	}
	options := &pebble.Options{
		FS: fs, Lock: s.lock, Logger: logger{s.options.Logger, s.files},
		ErrorIfNotExists:   used || holdsData(fs, dir), // lost files must not read as an empty store
		EventListener:      &pebble.EventListener{DataCorruption: s.noteDamage, BackgroundError: s.watchdog.noteBackgroundError},
		ReadOnly:           s.options.readOnly,
		Merger:             summer,
		DisableWAL:         s.options.scratch,
		FormatMajorVersion: pebble.FormatWALSyncChunks,
		CacheSize:          32 << 20, MemTableSize: memTableSize, MemTableStopWritesThreshold: memTables,
		MaxOpenFiles: 128, // links must not be able to take the descriptors that it needs
	}
	options.Levels[0].BlockSize, options.Levels[0].FilterPolicy = 16<<10, bloom.FilterPolicy(10)
	options.Experimental.SpanPolicyFunc = byKind
	if err := checkTally(dir, options); err != nil {
		return err
	}
	s.db, err = pebble.Open(dir, options)
	if err != nil && s.options.scratch {
		return fmt.Errorf("it cannot be opened (%w); %s", err, scratchRemedy)
	} else if err != nil {
		return cannotOpen(err)
	}
	if s.options.readOnly {
		return nil
	}
	if !used || !s.options.scratch && !s.options.moving {
		err = writeFormat(fs, dir)
	}
	if err == nil && !s.options.scratch {
		s.tally, err = openTally(fs, dir, s.db)
	}
	if err != nil {
		s.db.Close()
	}
	return err
}

// byKind gives each kind of record, which a key's first byte names, tables of its own.
// New messages then lie beyond all older ones, and compaction moves their tables down
// whole instead of rewriting a backlog again and again.
func byKind(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	if len(start) > 0 && start[0] < 0xff {
		end = []byte{start[0] + 1}
	}
	return pebble.SpanPolicy{}, end, nil
}

// Close ends the store's work and unlocks its folder. If the disk holds that up, Close
// returns the cause, and the rest happens if the disk ever answers. All that was
// committed with sync is safe either way.
func (s *Store) Close() error {
	s.stopWatchdog()
	patience := closePatience * s.options.StallAfter
	if s.Health() != nil {
		patience = s.options.StallAfter
	}
	closed := make(chan error, 1)
	go func() { closed <- s.close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(patience):
		cause := cmp.Or(s.Health(), errors.New("its disk does not answer; check the disk and the kernel's log"))
		return fmt.Errorf("store %s: it cannot be closed: %w", s.options.Dir, cause)
	}
}

// closePatience is how many times StallAfter a healthy store has to close, since Pebble first finishes its compactions.
const closePatience = 6

func (s *Store) close() error {
	s.writes.Wait()
	s.stop()
	s.workers.Wait()
	err := s.db.Close()
	if s.tally != nil {
		err = errors.Join(err, s.tally.close())
	}
	return errors.Join(err, s.lock.Close())
}

// Get returns a key's value, or nil if it has none.
func (s *Store) Get(key []byte) ([]byte, error) {
	defer s.watchdog.end(s.watchdog.begin("a read"))
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, s.explain(err)
	}
	defer closer.Close()
	return append([]byte{}, value...), nil
}

// Scan visits the keys with a prefix, in order from start. The prefix must not end in 0xff.
func (s *Store) Scan(prefix, start []byte, visit func(key, value []byte) bool) error {
	scan := s.watchdog.begin("a read")
	defer s.watchdog.end(scan)
	end := slices.Clone(prefix)
	end[len(end)-1]++
	keys, err := s.db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: end})
	if err != nil {
		return err
	}
	for more := keys.SeekGE(start); more; {
		scan.progress()
		value, err := keys.ValueAndErr() // Close returns that too
		more = err == nil && visit(keys.Key(), value) && keys.Next()
	}
	return s.explain(keys.Close())
}

// Commit makes all the writes or none. After an error it may be either.
func (s *Store) Commit(writes []queue.Write, sync bool) error {
	batch := s.db.NewBatch()
	for _, w := range writes {
		var err error
		if w.Frees > 0 {
			s.waste.add(w.Key, w.Frees)
		}
		if w.Delete {
			err = batch.Delete(w.Key, nil)
		} else {
			err = batch.Set(w.Key, w.Value, nil)
		}
		if err != nil {
			return errors.Join(err, batch.Close())
		}
	}
	options := &pebble.WriteOptions{Sync: sync}
	return s.write(func() error {
		defer batch.Close()
		if s.tally == nil {
			return batch.Commit(options)
		}
		return s.tally.commit(batch, options)
	})
}

// write makes a call that Pebble may hold up for ever, and cannot cancel. It does
// so on another goroutine, so that the caller is freed if the store fails meanwhile.
func (s *Store) write(call func() error) error {
	if err := s.Err(); err != nil {
		return err
	}
	result := make(chan error, 1)
	s.writes.Go(func() {
		defer s.watchdog.end(s.watchdog.begin("a commit"))
		result <- call()
	})
	select {
	case err := <-result:
		return err
	case <-s.Failed():
		return s.Err()
	}
}

// logger passes Pebble's words on. Pebble cannot go on after a failed commit.
type logger struct {
	*slog.Logger
	files *patientFS
}

func (l logger) Infof(format string, args ...any) { l.Debug("store: " + fmt.Sprintf(format, args...)) }

func (l logger) Errorf(format string, args ...any) {
	for _, arg := range args {
		if err, _ := arg.(error); isShortage(err) {
			l.files.warnings.Do(func() { l.Error("the store cannot tidy its files; free some disk space", "cause", err) })
			return
		}
	}
	l.Error("store: " + fmt.Sprintf(format, args...))
}

func (l logger) Fatalf(format string, args ...any) {
	l.Error("store: " + fmt.Sprintf(format, args...))
	os.Exit(1)
}
