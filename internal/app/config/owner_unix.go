//go:build unix

package config

import (
	"io/fs"
	"os"
	"syscall"
)

func keepOwner(path string, was fs.FileInfo) error {
	owner := was.Sys().(*syscall.Stat_t)
	return os.Chown(path, int(owner.Uid), int(owner.Gid))
}
