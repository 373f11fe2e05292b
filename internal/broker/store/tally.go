package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble takes a log or a manifest that is missing, cut short or altered near its end for
// one that a crash interrupted, and opens without the commits that were there. So each commit
// adds one to a sum inside the store, and a file beside it says what the sum must at least be.
const (
	tallyKey  = "c"
	tallyFile = "COMMITS"
)

// A tally counts a store's commits, and makes them one at a time.
type tally struct {
	mu           sync.Mutex
	file         vfs.File
	made, synced uint64
}

// tallyText has one length, so that it can be written over in place.
func tallyText(commits uint64) string { return fmt.Sprintf("%020d\n", commits) }

// checkTally refuses a store that has lost commits. It only reads: a Pebble that may write
// deletes the files that a damaged manifest no longer names.
func checkTally(dir string, options *pebble.Options) error {
	text, err := readFile(options.FS, dir, tallyFile)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	want, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return fmt.Errorf("its file %s holds %q, not a number; restore a back-up, or delete that file to go on unchecked", tallyFile, text)
	}
	options = options.Clone()
	options.ReadOnly = true
	db, err := pebble.Open(dir, options)
	if err != nil {
		return cannotOpen(err)
	}
	found, err := sumOf(db)
	if err := errors.Join(err, db.Close()); err != nil {
		return cannotOpen(err)
	}
	if found < want {
		return fmt.Errorf("it is damaged: %d of its %d commits are lost; restore a back-up, or copy the folder and delete its file %s to go on with what is left",
			want-found, want, tallyFile)
	}
	return nil
}

func sumOf(db *pebble.DB) (uint64, error) {
	value, closer, err := db.Get([]byte(tallyKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer closer.Close()
	var total sum
	err = total.MergeNewer(value)
	return uint64(total), err
}

// openTally goes on from what db has, all of which its opening has synced.
func openTally(fs vfs.FS, dir string, db *pebble.DB) (*tally, error) {
	commits, err := sumOf(db)
	if err != nil {
		return nil, cannotOpen(err)
	}
	if err := writeFile(fs, dir, tallyFile, tallyText(commits)); err != nil {
		return nil, err
	}
	file, err := fs.OpenReadWrite(fs.PathJoin(dir, tallyFile), vfs.WriteCategoryUnspecified)
	return &tally{file: file, made: commits, synced: commits}, err
}

func (t *tally) commit(batch *pebble.Batch, options *pebble.WriteOptions) error {
	if err := batch.Merge([]byte(tallyKey), []byte{1}, nil); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := batch.Commit(options); err != nil {
		return err
	}
	t.made++
	if options.Sync {
		t.synced = t.made
		// An earlier number is true too, so this needs no fsync, and may fail.
		_, _ = t.file.WriteAt([]byte(tallyText(t.synced)), 0)
	}
	return nil
}

// text returns the file for a copy of the store that is made after the call.
func (t *tally) text() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return tallyText(t.synced)
}

func (t *tally) close() error { return errors.Join(t.file.Sync(), t.file.Close()) }

// A sum is the value of the one key that is merged: a varint.
type sum uint64

var summer = &pebble.Merger{Name: "mooring.sum", Merge: func(_, value []byte) (pebble.ValueMerger, error) {
	s := new(sum)
	return s, s.MergeNewer(value)
}}

func (s *sum) MergeNewer(value []byte) error {
	n, size := binary.Uvarint(value)
	if size <= 0 {
		return errors.New("its count of commits is unreadable")
	}
	*s += sum(n)
	return nil
}

func (s *sum) MergeOlder(value []byte) error { return s.MergeNewer(value) }

func (s *sum) Finish(bool) ([]byte, io.Closer, error) {
	return binary.AppendUvarint(nil, uint64(*s)), nil, nil
}
