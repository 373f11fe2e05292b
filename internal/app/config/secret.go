package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// CreateSecret writes text to a new file that only its owner can read. The file appears atomically.
// If the file exists already, CreateSecret leaves it alone and returns fs.ErrExist.
func CreateSecret(path, text string) error {
	if _, err := os.Lstat(path); err == nil { // checked first, because the folder may be read-only
		return fs.ErrExist
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return writeSecret(path, text, func(temp string) error { return os.Link(temp, path) })
}

// ReplaceSecret atomically replaces the content of a file that holds a secret. The file keeps its owner, its group
// and their permissions, so that a server can still read it. All other users lose their access.
func ReplaceSecret(path, text string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	original, err := os.Stat(path)
	if err != nil {
		return err
	}
	return writeSecret(path, text, func(temp string) error {
		if err := errors.Join(os.Chmod(temp, original.Mode().Perm()&0o770), copyOwner(temp, original)); err != nil {
			return err
		}
		return os.Rename(temp, path)
	})
}

// writeSecret writes text to a private temporary file in the folder of path, and calls install to give that file its name.
func writeSecret(path, text string, install func(temp string) error) error {
	folder := filepath.Dir(path)
	temp, err := os.CreateTemp(folder, ".secret-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = fmt.Fprintln(temp, text)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := install(temp.Name()); err != nil {
		return err
	}
	// Sync the folder too, so that the new name survives a power cut: tokens will soon depend on this secret.
	if dir, err := os.Open(folder); err == nil {
		_ = dir.Sync() // Windows cannot sync a folder
		dir.Close()
	}
	return nil
}

// Exposed returns a warning for each file of secrets that every user of this machine can read or write.
// This is not an error, because secrets mounted into a container often have such a mode, which cannot be changed.
func (s Settings) Exposed() (warnings []string) {
	paths := []string{s.TokenFile, s.Certificate.KeyFile, s.Cluster.CertKeyFile, s.Cluster.CredentialsFile}
	if s.Key == "" {
		paths = append(paths, s.KeyPath())
	}
	for _, declared := range s.Queues.Declare {
		paths = append(paths, declared.WebhookSecretFile)
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && isWorldAccessible(info) {
			warnings = append(warnings, fmt.Sprintf("%s holds a secret and is open to every user (mode %04o); "+
				"chmod 600 it, or mount it with mode 0400 or 0440", path, info.Mode().Perm()))
		}
	}
	return warnings
}

// isWorldAccessible reports whether every user may read or write a regular file.
// It is always false on Windows, where a file's mode does not reflect its access list.
func isWorldAccessible(info fs.FileInfo) bool {
	return runtime.GOOS != "windows" && info.Mode().IsRegular() && info.Mode().Perm()&0o006 != 0
}
