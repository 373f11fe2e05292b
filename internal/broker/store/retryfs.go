package store

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"
)

const (
	retryInterval = 100 * time.Millisecond
	// compactionPause is how long no compaction starts after one has run out of space.
	compactionPause = 10 * time.Second
	// Pebble labels the tables that a compaction writes, and those that it flushes from memory, with these.
	compactionCategory vfs.DiskWriteCategory = "pebble-compaction"
	flushCategory      vfs.DiskWriteCategory = "pebble-memtable-flush"
)

// shortages are the errors that end once somebody frees disk space or file descriptors.
var shortages = []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE}

func isShortage(err error) bool {
	return slices.ContainsFunc(shortages, func(shortage syscall.Errno) bool { return errors.Is(err, shortage) })
}

// A retryFS is a file system that retries an operation until a shortage of disk space or of file
// descriptors is over. If Pebble saw such an error while writing its log, it would end the process.
// Elsewhere it would retry without a pause. A failed sync is never retried, because the data that
// it was to save may be gone.
type retryFS struct {
	vfs.FS
	log        *slog.Logger
	inService  atomic.Bool               // false while the store opens or closes, which should fail rather than wait
	waitingFor atomic.Pointer[error]     // the shortage that an operation is waiting out
	resumeAt   atomic.Pointer[time.Time] // when compactions may start again
	pauseNext  atomic.Bool               // sleep before creating the next table
	warnings   rate.Sometimes
}

func newRetryFS(fs vfs.FS, log *slog.Logger) *retryFS {
	return &retryFS{FS: fs, log: log, warnings: rate.Sometimes{Interval: time.Minute}}
}

// shortage returns the shortage that the store is waiting out, or nil.
func (fs *retryFS) shortage() error { return loadError(&fs.waitingFor) }

// loadError returns the error that p points to, or nil.
func loadError(p *atomic.Pointer[error]) error {
	if err := p.Load(); err != nil {
		return *err
	}
	return nil
}

// retry calls try until it returns anything but a shortage, or until the store closes.
func (fs *retryFS) retry(try func() error) error {
	for {
		err := try()
		if err == nil || !isShortage(err) || !fs.inService.Load() {
			return err
		}
		cause := fmt.Errorf("the gateway's store is waiting (%w); free some disk space, or raise the limit on open files", err)
		fs.waitingFor.Store(&cause)
		fs.warnings.Do(func() { fs.log.Error("persistent messages are held up", "cause", cause) })
		time.Sleep(retryInterval)
		fs.waitingFor.CompareAndSwap(&cause, nil)
	}
}

func (fs *retryFS) open(open func() (vfs.File, error)) (file vfs.File, err error) {
	err = fs.retry(func() (err error) {
		file, err = open()
		return err
	})
	return file, err
}

func (fs *retryFS) openToWrite(open func() (vfs.File, error)) (vfs.File, error) {
	file, err := fs.open(open)
	if err != nil {
		return nil, err
	}
	return retryFile{File: file, fs: fs}, nil
}

func (fs *retryFS) Unwrap() vfs.FS { return fs.FS }

func (fs *retryFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.Open(name, options...) })
}

func (fs *retryFS) OpenDir(name string) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.OpenDir(name) })
}

func (fs *retryFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	create := func() (vfs.File, error) { return fs.FS.Create(name, category) }
	if (category == flushCategory || category == compactionCategory) && fs.pauseNext.Swap(false) {
		time.Sleep(retryInterval)
	}
	if category != compactionCategory {
		return fs.openToWrite(create)
	}
	for fs.compactionsPaused() {
		time.Sleep(retryInterval)
	}
	file, err := fs.open(create)
	if err != nil {
		return nil, err
	}
	return compactionFile{File: file, fs: fs}, nil
}

func (fs *retryFS) compactionsPaused() bool {
	resumeAt := fs.resumeAt.Load()
	return resumeAt != nil && time.Now().Before(*resumeAt) && fs.inService.Load()
}

func (fs *retryFS) Rename(from, to string) error {
	return fs.retry(func() error { return fs.FS.Rename(from, to) })
}

// ReuseForWrite retries the rename and the opening separately, because a rename that succeeded cannot be repeated.
func (fs *retryFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := fs.Rename(from, to); err != nil {
		return nil, err
	}
	return fs.openToWrite(func() (vfs.File, error) { return fs.OpenReadWrite(to, category) })
}

// A retryFile retries its writes.
type retryFile struct {
	vfs.File
	fs *retryFS
}

func (f retryFile) Write(p []byte) (written int, err error) {
	err = f.fs.retry(func() error {
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}

// A compactionFile is the output of a compaction, and does not retry. It may itself have taken the
// last of the space. Failing gives that space back, so that acknowledgements can be written and free more.
type compactionFile struct {
	vfs.File
	fs *retryFS
}

func (f compactionFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	if err != nil && isShortage(err) {
		f.fs.resumeAt.Store(new(time.Now().Add(compactionPause)))
	}
	return n, err
}
