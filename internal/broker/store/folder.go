package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mooring/mooring/internal/broker/queue"
)

// Format is the version of the keys and records in a store. It is written in a file
// beside Pebble's own, so that it can be read before anything is opened.
//
// Each format only adds to the one before, so opening a store of an earlier one changes only that file.
const Format = queue.Format

const formatFile = "FORMAT"

// checkFormat reports whether dir has held a store before, and refuses one from a later release.
func checkFormat(fs vfs.FS, dir string) (used bool, err error) {
	text, found, err := readFile(fs, dir, formatFile)
	if !found {
		return false, err
	}
	format, err := strconv.Atoi(strings.TrimSpace(text))
	switch {
	case err != nil || format < 1:
		return false, fmt.Errorf("its %s file holds %q, not a version; restore a back-up", formatFile, text)
	case format > Format:
		return false, fmt.Errorf("it has format %d, and this release reads up to %d; run the newer release that wrote it",
			format, Format)
	}
	return true, nil
}

// holdsData reports whether dir has files that only a store in use makes.
func holdsData(fs vfs.FS, dir string) bool {
	names, _ := fs.List(dir) // Pebble lists the folder too, and reports any failure.
	return slices.ContainsFunc(names, func(name string) bool { return name == commitCountFile || strings.HasSuffix(name, ".sst") })
}

func writeFormat(fs vfs.FS, dir string) error {
	return writeFile(fs, dir, formatFile, fmt.Sprintln(Format))
}

// readFile returns the start of a file that writeFile made. If the file does not exist, it returns false and no error.
func readFile(fs vfs.FS, dir, name string) (text string, ok bool, err error) {
	file, err := fs.Open(fs.PathJoin(dir, name))
	if errors.Is(err, os.ErrNotExist) {
		return "", false, nil
	} else if err != nil {
		return "", false, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 256))
	return string(start), err == nil, err
}

// writeFile writes a small file atomically, so that it survives a crash.
func writeFile(fs vfs.FS, dir, name, text string) error {
	path := fs.PathJoin(dir, name)
	file, err := fs.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.WriteString(file, text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return errors.Join(fs.Rename(path+".new", path), syncDir(fs, dir))
}

// makeDir creates a private folder and its parents, so that they survive a crash.
func makeDir(fs vfs.FS, dir string) error {
	if _, err := fs.Stat(dir); err == nil {
		return nil
	}
	parent := fs.PathDir(dir)
	if parent != dir {
		if err := makeDir(fs, parent); err != nil {
			return err
		}
	}
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(fs, parent)
}

func syncDir(fs vfs.FS, dir string) error {
	file, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Backup copies the running store into the folder "backups" beside it, and returns the
// copy's path. It is quick, because the copy shares the large files by hard links.
func (s *Store) Backup() (string, error) {
	fs := s.options.FS
	if err := s.CheckSpace(); err != nil {
		return "", err
	}
	backups := fs.PathJoin(fs.PathDir(s.options.Dir), "backups")
	if err := makeDir(fs, backups); err != nil {
		return "", err
	}
	dir := fs.PathJoin(backups, time.Now().UTC().Format("20060102T150405.000Z"))
	commits := s.commits.syncedText()
	if err := s.db.Checkpoint(dir, pebble.WithFlushedWAL()); err != nil {
		return "", err
	}
	return dir, errors.Join(writeFile(fs, dir, commitCountFile, commits), writeFormat(fs, dir))
}
