// Package store is the gateway's embedded key-value store, which implements queue.Store on Pebble.
//
// It adds what Pebble lacks for a server that runs unattended:
//
//   - It waits out a full disk instead of ending the process (retryfs.go), and tells the
//     queues to refuse new messages before the disk is full (freespace.go).
//   - It notices a disk that has stalled, and files that are damaged (watchdog.go).
//   - It refuses to open a store that has lost commits (commitcount.go).
//   - It gives the space of consumed messages back while the gateway is idle (reclaim.go).
//
// A single gateway has a Store. A gateway in a cluster has a Scratch instead, which holds
// only working copies of the partitions that it owns.
package store

import (
	"cmp"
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
	"github.com/mooring/mooring/internal/common/await"
)

// Pebble holds up to memTables tables of memTableSize bytes in memory. When all are full, commits wait for a flush.
const (
	memTables    = 4
	memTableSize = 8 << 20
)

// Options say where a store lives.
type Options struct {
	Dir     string
	Reserve int64 // free bytes below which CheckSpace fails
	Logger  *slog.Logger
	FS      vfs.FS // nil for the operating system's
	// StallAfter is how long an operation may wait for the disk before the store is unhealthy; 0 for 10 s.
	StallAfter time.Duration

	scratch  bool // set by OpenScratch
	moving   bool // open the store even if a migration has begun
	readOnly bool // set by OpenToRead
}

// A Store implements queue.Store in one folder, which it locks.
type Store struct {
	options  Options
	files    *retryFS
	db       *pebble.DB
	lock     *pebble.Lock
	garbage  garbage
	commits  *commitCounter // nil in a Scratch
	watchdog *watchdog
	gauge    *spaceGauge

	writes sync.WaitGroup // the writes that Pebble has not finished, whether or not their callers still wait

	stopReclaim, stopGauge, stopWatchdog func() // each returns once its goroutine has ended
}

// Open opens the store in options.Dir, or creates one there.
func Open(options Options) (*Store, error) {
	options.FS = cmp.Or(options.FS, vfs.Default)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.StallAfter = cmp.Or(options.StallAfter, defaultStallAfter)
	files := newRetryFS(options.FS, options.Logger)
	options.FS = files
	s := &Store{options: options, files: files, watchdog: newWatchdog(options, files)}
	s.gauge = &spaceGauge{read: s.readFreeSpace, wanted: await.NewSignal(), stopped: make(chan struct{})}
	if err := s.open(); err != nil {
		return nil, fmt.Errorf("store %s: %w", options.Dir, err)
	}
	files.inService.Store(true)
	s.gauge.measure()
	s.stopReclaim = await.Start(s.reclaim)
	s.stopGauge = await.Start(s.gauge.run)
	s.stopWatchdog = await.Start(s.watchdog.run)
	return s, nil
}

// open locks and checks the folder, and opens Pebble in it.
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
	options := s.pebbleOptions(used || holdsData(fs, dir))
	if err := checkCommitCount(dir, options); err != nil {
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
	upgradeFormat := !s.options.scratch && !s.options.moving
	if !used || upgradeFormat {
		err = writeFormat(fs, dir)
	}
	if err == nil && !s.options.scratch {
		s.commits, err = openCommitCounter(fs, dir, s.db)
	}
	if err != nil {
		s.db.Close()
	}
	return err
}

// pebbleOptions returns Pebble's configuration. With mustExist, Pebble does not take a folder
// whose files were lost for a new, empty store.
func (s *Store) pebbleOptions(mustExist bool) *pebble.Options {
	options := &pebble.Options{
		FS:                          s.options.FS,
		Lock:                        s.lock,
		Logger:                      s.watchdog.log,
		ErrorIfNotExists:            mustExist,
		EventListener:               &pebble.EventListener{DataCorruption: s.onCorruption, BackgroundError: s.watchdog.onBackgroundError},
		ReadOnly:                    s.options.readOnly,
		Merger:                      sumMerger,
		DisableWAL:                  s.options.scratch,
		FormatMajorVersion:          pebble.FormatWALSyncChunks,
		CacheSize:                   32 << 20,
		MemTableSize:                memTableSize,
		MemTableStopWritesThreshold: memTables,
		MaxOpenFiles:                128, // Few, so that connections cannot take the descriptors that it needs.
	}
	options.Levels[0].BlockSize = 16 << 10
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Experimental.SpanPolicyFunc = splitTablesByKind
	return options
}

// splitTablesByKind gives each kind of record, which a key's first byte names, tables of its own.
// New messages then lie beyond all older ones, and compaction moves their tables down
// whole instead of rewriting a backlog again and again.
func splitTablesByKind(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	if len(start) > 0 && start[0] < 0xff {
		end = []byte{start[0] + 1}
	}
	return pebble.SpanPolicy{}, end, nil
}

// Close ends the store's work and unlocks its folder. If the disk holds that up, Close
// returns an error, and the closing continues in the background. All that was
// committed with sync is safe either way.
func (s *Store) Close() error {
	s.stopWatchdog()
	timeout := closeTimeoutFactor * s.options.StallAfter
	if s.Health() != nil {
		timeout = s.options.StallAfter
	}
	closed := make(chan error, 1)
	go func() { closed <- s.close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(timeout):
		cause := cmp.Or(s.Health(), errors.New("its disk does not answer; check the disk and the kernel's log"))
		return fmt.Errorf("store %s: it cannot be closed: %w", s.options.Dir, cause)
	}
}

// closeTimeoutFactor is how many times StallAfter a healthy store has to close, since Pebble first finishes its compactions.
const closeTimeoutFactor = 6

func (s *Store) close() error {
	s.writes.Wait()
	s.files.inService.Store(false)
	s.stopReclaim()
	s.stopGauge()
	err := s.db.Close()
	if s.commits != nil {
		err = errors.Join(err, s.commits.close())
	}
	return errors.Join(err, s.lock.Close())
}

// Get returns a key's value, or nil if it has none.
func (s *Store) Get(key []byte) ([]byte, error) {
	defer s.watchdog.end(s.watchdog.begin("a read"))
	value, err := get(s.db, key)
	return value, s.explainReadError(err)
}

// get returns a copy of a key's value, or nil if it has none.
func get(db *pebble.DB, key []byte) ([]byte, error) {
	value, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer closer.Close()
	return append([]byte{}, value...), nil
}

// Scan visits the keys with a prefix, in order from start. The prefix must not end in 0xff.
func (s *Store) Scan(prefix, start []byte, visit func(key, value []byte) bool) error {
	scan := s.watchdog.begin("a read")
	defer s.watchdog.end(scan)
	keys, err := s.db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: prefixEnd(prefix)})
	if err != nil {
		return err
	}
	for more := keys.SeekGE(start); more; {
		scan.progress()
		value, err := keys.ValueAndErr() // keys.Close returns this error too.
		more = err == nil && visit(keys.Key(), value) && keys.Next()
	}
	return s.explainReadError(keys.Close())
}

// prefixEnd returns the first key after all those with a prefix, which must not end in 0xff.
func prefixEnd(prefix []byte) []byte {
	end := slices.Clone(prefix)
	end[len(end)-1]++
	return end
}

// These are enough for what Pebble adds to each write, and for a batch's header and the count of commits.
const (
	writeOverhead = 11
	batchOverhead = 64
)

// Commit makes all the writes or none. After an error the caller cannot know which.
func (s *Store) Commit(writes []queue.Write, sync bool) error {
	// A batch that had to grow would copy large envelopes again each time.
	size := batchOverhead
	for _, w := range writes {
		size += len(w.Key) + len(w.Value) + writeOverhead
	}
	batch := s.db.NewBatchWithSize(size)
	for _, w := range writes {
		var err error
		if w.Frees > 0 {
			s.garbage.add(w.Key, w.Frees)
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
		if s.commits == nil {
			return batch.Commit(options)
		}
		return s.commits.commit(batch, options)
	})
}

// write runs a call that Pebble may hold up for ever and that cannot be cancelled. It runs
// the call on another goroutine, so that it can return early if the store fails meanwhile.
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
