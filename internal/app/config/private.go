package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// ReplaceSecret gives a file new text, whole or not at all. The file keeps its owner and
// what its group may do, so that its server can still read it, and is closed to all others.
func ReplaceSecret(path, text string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	was, err := os.Stat(path)
	if err != nil {
		return err
	}
	return writeSecret(path, text, func(draft string) error {
		if err := errors.Join(os.Chmod(draft, was.Mode().Perm()&0o770), keepOwner(draft, was)); err != nil {
			return err
		}
		return os.Rename(draft, path)
	})
}

// writeSecret writes a private draft beside path, for place to give it that name.
func writeSecret(path, text string, place func(draft string) error) error {
	folder := filepath.Dir(path)
	draft, err := os.CreateTemp(folder, ".secret-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = fmt.Fprintln(draft, text)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := place(draft.Name()); err != nil {
		return err
	}
	// Others will rely on the secret, so its name must survive a power cut too.
	if dir, err := os.Open(folder); err == nil {
		_ = dir.Sync() // Windows cannot sync a folder
		dir.Close()
	}
	return nil
}

// Exposed returns a warning for each file of secrets that every user of this machine can read or
// write. It is no refusal, since a container's secret mount is often so and cannot be changed.
func (s Settings) Exposed() (warnings []string) {
	paths := []string{s.TokenFile, s.Certificate.KeyFile, s.Cluster.CertKeyFile, s.Cluster.CredentialsFile}
	if s.Key == "" {
		paths = append(paths, s.KeyPath())
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && isOpen(info) {
			warnings = append(warnings, fmt.Sprintf("%s holds a secret and is open to every user (mode %04o); chmod 600 it, or mount it with mode 0400 or 0440", path, info.Mode().Perm()))
		}
	}
	return warnings
}

// isOpen says no on Windows, whose access lists do not show in a mode.
func isOpen(info fs.FileInfo) bool {
	return runtime.GOOS != "windows" && info.Mode().IsRegular() && info.Mode().Perm()&0o006 != 0
}
