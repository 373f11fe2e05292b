package store

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// movedFile exists once `mooring migrate` has begun to move a store into a cluster, and holds the
// move's id. A gateway that used the store after that would deliver the same messages as the cluster.
const movedFile = "MOVED"

// OpenToMove opens a store that exists, even if a move has begun.
func OpenToMove(options Options) (*Store, error) {
	used, err := checkFormat(vfs.Default, options.Dir)
	if err == nil && !used {
		return nil, fmt.Errorf("there is no store in %s; give the gateway's data folder as --data", options.Dir)
	}
	options.moving = true
	return Open(options)
}

// Move returns the id that BeginMove was given, or "" if no move has begun.
func (s *Store) Move() (string, error) {
	move, _, err := readFile(s.options.FS, s.options.Dir, movedFile)
	return move, err
}

// BeginMove records a move's id. From then on Open refuses the store.
func (s *Store) BeginMove(move string) error {
	return writeFile(s.options.FS, s.options.Dir, movedFile, move)
}

func (s *Store) checkMove() error {
	move, err := s.Move()
	if move != "" && !s.options.moving {
		return fmt.Errorf("`mooring migrate` has moved it into a cluster, or begun to; "+
			"set cluster.nats, or delete its file %s to use it as it was before the move", movedFile)
	}
	return err
}

// Moved reports whether a move of the store in dir has begun.
func Moved(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, movedFile))
	return err == nil
}
