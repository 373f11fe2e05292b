//go:build !unix

package config

import "io/fs"

// copyOwner does nothing on systems whose files have no Unix owner.
func copyOwner(string, fs.FileInfo) error { return nil }
