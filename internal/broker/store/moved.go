package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// movedFile names the move that has begun to copy a store into a cluster. A gateway
// that used the store after that would deliver the same messages as the cluster.
const movedFile = "MOVED"

// OpenToMove opens a store that exists, also if a move has begun.
func OpenToMove(options Options) (*Store, error) {
	if used, err := checkFormat(vfs.Default, options.Dir); err == nil && !used {
		return nil, fmt.Errorf("there is no store in %s; give the gateway's data folder as --data", options.Dir)
	}
	options.moving = true
	return Open(options)
}

// Move returns what BeginMove was given, or "".
func (s *Store) Move() (string, error) {
	move, err := readFile(s.options.FS, s.options.Dir, movedFile)
	if errors.Is(err, os.ErrNotExist) {
		return "", nil
	}
	return move, err
}

// BeginMove has Open refuse the store from now on.
func (s *Store) BeginMove(move string) error {
	return writeFile(s.options.FS, s.options.Dir, movedFile, move)
}

func (s *Store) checkMove() error {
	move, err := s.Move()
	if move != "" && !s.options.moving {
		return fmt.Errorf("`mooring migrate` has moved it into a cluster, or begun to; set cluster.nats, or delete its file %s to use it as it was before the move", movedFile)
	}
	return err
}

// Moved reports whether a move of the store in dir has begun.
func Moved(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, movedFile))
	return err == nil
}
