//go:build unix

package config

import (
	"io/fs"
	"os"
	"syscall"
)

// copyOwner gives the file at path the owner and group of the original.
func copyOwner(path string, original fs.FileInfo) error {
	owner := original.Sys().(*syscall.Stat_t)
	return os.Chown(path, int(owner.Uid), int(owner.Gid))
}
