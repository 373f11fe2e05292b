package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// If Pebble's log or manifest is missing, truncated or altered near its end, Pebble assumes that a crash
// interrupted it, and opens without the commits that were there. To detect that loss, each commit adds
// one to a count inside the store, and a file beside the store says what the count must at least be.
const (
	commitCountKey  = "c"
	commitCountFile = "COMMITS"
)

// A commitCounter counts a store's commits, and makes them one at a time.
type commitCounter struct {
	mu           sync.Mutex
	file         vfs.File
	made, synced uint64
}

// formatCommitCount pads to a fixed length, so that the file can be overwritten in place.
func formatCommitCount(commits uint64) string { return fmt.Sprintf("%020d\n", commits) }

// checkCommitCount refuses a store that has lost commits. It opens the store read-only, because
// otherwise Pebble deletes the files that a damaged manifest no longer names.
func checkCommitCount(dir string, options *pebble.Options) error {
	text, found, err := readFile(options.FS, dir, commitCountFile)
	if !found {
		return err
	}
	want, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return fmt.Errorf("its file %s holds %q, not a number; restore a back-up, or delete that file to go on unchecked",
			commitCountFile, text)
	}
	options = options.Clone()
	options.ReadOnly = true
	db, err := pebble.Open(dir, options)
	if err != nil {
		return cannotOpen(err)
	}
	have, err := readCommitCount(db)
	if err := errors.Join(err, db.Close()); err != nil {
		return cannotOpen(err)
	}
	if have < want {
		return fmt.Errorf("it is damaged: %d of its %d commits are lost; "+
			"restore a back-up, or copy the folder and delete its file %s to go on with what is left",
			want-have, want, commitCountFile)
	}
	return nil
}

func readCommitCount(db *pebble.DB) (uint64, error) {
	value, err := get(db, []byte(commitCountKey))
	if value == nil {
		return 0, err
	}
	var total sum
	err = total.MergeNewer(value)
	return uint64(total), err
}

// openCommitCounter continues from the count in db. Opening db has synced all of those commits.
func openCommitCounter(fs vfs.FS, dir string, db *pebble.DB) (*commitCounter, error) {
	commits, err := readCommitCount(db)
	if err != nil {
		return nil, cannotOpen(err)
	}
	if err := writeFile(fs, dir, commitCountFile, formatCommitCount(commits)); err != nil {
		return nil, err
	}
	file, err := fs.OpenReadWrite(fs.PathJoin(dir, commitCountFile), vfs.WriteCategoryUnspecified)
	return &commitCounter{file: file, made: commits, synced: commits}, err
}

// commit commits a batch that also increments the count.
func (c *commitCounter) commit(batch *pebble.Batch, options *pebble.WriteOptions) error {
	if err := batch.Merge([]byte(commitCountKey), []byte{1}, nil); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := batch.Commit(options); err != nil {
		return err
	}
	c.made++
	if options.Sync {
		c.synced = c.made
		// The file is only a lower bound, so this write needs no fsync, and may fail.
		_, _ = c.file.WriteAt([]byte(formatCommitCount(c.synced)), 0)
	}
	return nil
}

// syncedText returns the content of the file for a copy of the store that is made after the call.
func (c *commitCounter) syncedText() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return formatCommitCount(c.synced)
}

func (c *commitCounter) close() error { return errors.Join(c.file.Sync(), c.file.Close()) }

// A sum is the value of commitCountKey, a varint. Pebble merges the values of that key by adding them.
type sum uint64

var sumMerger = &pebble.Merger{Name: "mooring.sum", Merge: func(_, value []byte) (pebble.ValueMerger, error) {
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
