package store

import (
	"cmp"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Exists reports whether dir holds a store, or what is left of one.
func Exists(dir string) bool {
	used, err := checkFormat(vfs.Default, dir)
	return used || err != nil || holdsData(vfs.Default, dir)
}

// OpenToRead opens a store that exists, even if a move has begun, and changes none of its files. Commits fail.
// It takes no lock, so a gateway may be using the store. Opening or reading then fails if that gateway
// deletes a file that is needed, and can be tried again.
func OpenToRead(options Options) (*Store, error) {
	options.moving = true
	options.readOnly = true
	options.FS = unlockedFS{FS: cmp.Or(options.FS, vfs.Default)}
	return Open(options)
}

// An unlockedFS grants every lock without taking it.
type unlockedFS struct{ vfs.FS }

func (unlockedFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }
