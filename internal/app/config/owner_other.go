//go:build !unix

package config

import "io/fs"

func keepOwner(string, fs.FileInfo) error { return nil }
