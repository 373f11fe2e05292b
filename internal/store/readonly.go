package store

import (
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Exists reports whether dir holds a store, or what is left of one.
func Exists(dir string) bool {
	used, err := checkFormat(vfs.Default, dir)
	return used || err != nil || holdsData(vfs.Default, dir)
}

// OpenToRead opens a store that exists, also if a move has begun, and changes none of its files. Commits fail.
func OpenToRead(options Options) (*Store, error) {
	options.moving, options.readOnly = true, true
	return Open(options)
}
