package config

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// Local says how this machine reaches a running `mooring up`. It lies in the
// data folder, so that commands beside it need no flags, whatever it bound.
type Local struct {
	Balancer string `json:"balancer"`
	Gateway  string `json:"gateway"`
	HTTP     string `json:"http"`
	Console  string `json:"console,omitempty"` // a URL
	NoTLS    bool   `json:"no_tls,omitempty"`
	// Devices holds the first listener of each protocol.
	Devices map[string]string `json:"devices,omitempty"`
}

func (s Settings) localPath() string { return filepath.Join(s.Data, "up.json") }

// WriteLocal leaves l in the data folder until withdraw is called.
func (s Settings) WriteLocal(l Local) (withdraw func() error, err error) {
	content, err := json.Marshal(l)
	if err != nil {
		return nil, err
	}
	withdraw = func() error { return os.RemoveAll(s.localPath()) }
	return withdraw, os.WriteFile(s.localPath(), append(content, '\n'), 0o600)
}

// ReadLocal returns what WriteLocal left, if it is there.
func (s Settings) ReadLocal() (l Local, ok bool) {
	content, err := os.ReadFile(s.localPath())
	return l, err == nil && json.Unmarshal(content, &l) == nil
}
