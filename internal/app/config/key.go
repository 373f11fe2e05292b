package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/text"
)

const maxKeyFileSize = 4 << 10

// ErrNoKey means that the settings give no cluster key, and that the key file does not exist.
var ErrNoKey = errors.New("there is no cluster key")

// KeyPath returns the path of the cluster key's file. The file is not used if the setting key holds the key itself.
func (s Settings) KeyPath() string { return cmp.Or(s.KeyFile, filepath.Join(s.Data, "cluster.key")) }

// MakesKey reports whether a process with these tiers creates the cluster key when there is none.
// It never does if the user named a key file, because a missing file is then more likely a typing mistake.
func (s Settings) MakesKey(tiers Tiers) bool { return tiers == All && s.Key == "" && s.KeyFile == "" }

// ClusterKey reads the key that the settings give or name.
func (s Settings) ClusterKey() (*token.Key, error) {
	line, source := s.Key, "key"
	if s.Key != "" && s.KeyFile != "" {
		return nil, errors.New("key: both key and key-file are set; keep one")
	}
	if token.Redact(s.KeyFile) != s.KeyFile {
		return nil, errors.New("key-file: is a secret, not a file's name; pass the key itself in MOORING_KEY")
	}
	if s.Key == "" {
		var err error
		source = "key-file: " + s.KeyPath()
		line, err = text.ReadFile(s.KeyPath(), maxKeyFileSize)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("key-file: %w at %s; point --data or --key-file at your cluster's key, set MOORING_KEY, "+
				"or start a new cluster with `mooring keygen --out %[2]s`", ErrNoKey, s.KeyPath())
		} else if err != nil {
			return nil, fmt.Errorf("key-file: %w; name a file that this user can read", err)
		}
	}
	key, err := token.ParseKey(line)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return key, nil
}

// CreateKey is CreateSecret for a new cluster key.
func CreateKey(path string) (*token.Key, error) {
	key := token.NewKey()
	if err := CreateSecret(path, key.Text()); err != nil {
		return nil, err
	}
	return key, nil
}
