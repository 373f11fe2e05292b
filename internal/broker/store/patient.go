package store

import (
	"context"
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
	retryEvery = 100 * time.Millisecond
	// compactionPause follows a compaction that ran out of space.
	compactionPause = 10 * time.Second
	// compaction is Pebble's word for the files that one writes.
	compaction vfs.DiskWriteCategory = "pebble-compaction"
	// flush is its word for the tables that are written from memory.
	flush vfs.DiskWriteCategory = "pebble-memtable-flush"
)

// shortages are the errors that pass once somebody frees something.
var shortages = []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE}

func isShortage(err error) bool {
	return slices.ContainsFunc(shortages, func(shortage syscall.Errno) bool { return errors.Is(err, shortage) })
}

// A patientFS waits out a shortage of disk space or descriptors. Told of one, Pebble
// would end the process if it hit the log, and otherwise try again without a pause.
// A failed sync is not tried again: what it was to save may be gone.
type patientFS struct {
	vfs.FS
	log      *slog.Logger
	life     atomic.Pointer[context.Context] // nil while the store opens, which had better fail
	short    atomic.Pointer[error]           // why something waits
	resumeAt atomic.Pointer[time.Time]       // of compactions
	pause    atomic.Bool                     // before the next table is made
	warnings rate.Sometimes
}

func newPatientFS(fs vfs.FS, log *slog.Logger) *patientFS {
	return &patientFS{FS: fs, log: log, warnings: rate.Sometimes{Interval: time.Minute}}
}

// shortage says what the store is waiting for, if anything.
func (fs *patientFS) shortage() error {
	if why := fs.short.Load(); why != nil {
		return *why
	}
	return nil
}

// pauseNextTable keeps Pebble from repeating a failed flush or compaction as fast as it can.
func (fs *patientFS) pauseNextTable() { fs.pause.Store(true) }

func (fs *patientFS) alive() bool {
	life := fs.life.Load()
	return life != nil && (*life).Err() == nil
}

func (fs *patientFS) persist(try func() error) error {
	for {
		err := try()
		if err == nil || !isShortage(err) || !fs.alive() {
			return err
		}
		why := fmt.Errorf("the gateway's store is waiting (%w); free some disk space, or raise the limit on open files", err)
		fs.short.Store(&why)
		fs.warnings.Do(func() { fs.log.Error("kept messages are held up", "cause", why) })
		time.Sleep(retryEvery)
		fs.short.CompareAndSwap(&why, nil)
	}
}

func (fs *patientFS) open(open func() (vfs.File, error)) (file vfs.File, err error) {
	err = fs.persist(func() (err error) {
		file, err = open()
		return err
	})
	return file, err
}

func (fs *patientFS) openToWrite(open func() (vfs.File, error)) (vfs.File, error) {
	file, err := fs.open(open)
	if err != nil {
		return nil, err
	}
	return patientFile{file, fs}, nil
}

func (fs *patientFS) Unwrap() vfs.FS { return fs.FS }

func (fs *patientFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.Open(name, options...) })
}

func (fs *patientFS) OpenDir(name string) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.OpenDir(name) })
}

func (fs *patientFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	create := func() (vfs.File, error) { return fs.FS.Create(name, category) }
	if (category == flush || category == compaction) && fs.pause.Swap(false) {
		time.Sleep(retryEvery)
	}
	if category != compaction {
		return fs.openToWrite(create)
	}
	for at := fs.resumeAt.Load(); at != nil && time.Now().Before(*at) && fs.alive(); at = fs.resumeAt.Load() {
		time.Sleep(retryEvery)
	}
	file, err := fs.open(create)
	if err != nil {
		return nil, err
	}
	return compactedFile{file, fs}, nil
}

func (fs *patientFS) Rename(from, to string) error {
	return fs.persist(func() error { return fs.FS.Rename(from, to) })
}

// ReuseForWrite takes its two steps apart, since the first cannot be repeated.
func (fs *patientFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := fs.Rename(from, to); err != nil {
		return nil, err
	}
	return fs.openToWrite(func() (vfs.File, error) { return fs.OpenReadWrite(to, category) })
}

type patientFile struct {
	vfs.File
	fs *patientFS
}

func (f patientFile) Write(p []byte) (written int, err error) {
	err = f.fs.persist(func() error {
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}

// A compactedFile does not wait. It may itself have taken the last of the space,
// which the failure gives back to the acknowledgements that could free more.
type compactedFile struct {
	vfs.File
	fs *patientFS
}

func (f compactedFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	if err != nil && isShortage(err) {
		f.fs.resumeAt.Store(new(time.Now().Add(compactionPause)))
	}
	return n, err
}
