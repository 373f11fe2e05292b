package config

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// Local holds the addresses of a running `mooring up`. The server writes it to the data folder, so that
// client commands which use the same folder need no flags, whichever ports the server has bound.
type Local struct {
	Balancer string `json:"balancer"`
	Gateway  string `json:"gateway"`
	HTTP     string `json:"http"`
	Console  string `json:"console,omitempty"` // a URL
	NoTLS    bool   `json:"no_tls,omitempty"`
	// Devices maps each tracker.Listener's Name to the address of the first listener with that name.
	Devices map[string]string `json:"devices,omitempty"`
}

func (s Settings) localPath() string { return filepath.Join(s.Data, "up.json") }

// WriteLocal saves l in the data folder. The server calls remove when it stops.
func (s Settings) WriteLocal(l Local) (remove func() error, err error) {
	content, err := json.Marshal(l)
	if err != nil {
		return nil, err
	}
	remove = func() error { return os.RemoveAll(s.localPath()) }
	return remove, os.WriteFile(s.localPath(), append(content, '\n'), 0o600)
}

// ReadLocal returns what WriteLocal saved, and whether there is such a file.
func (s Settings) ReadLocal() (l Local, ok bool) {
	content, err := os.ReadFile(s.localPath())
	return l, err == nil && json.Unmarshal(content, &l) == nil
}
