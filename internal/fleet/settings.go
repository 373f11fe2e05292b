package fleet

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/label"
)

const (
	minHistoryBytes = 1 << 20
	maxGroupKeys    = 8
)

// Settings are the section "fleet". In a cluster, its limits are for all gateways together.
type Settings struct {
	MaxRegistered   int           `mapstructure:"max-registered" help:"Names that the registry may hold."`
	MaxUnregistered int           `mapstructure:"max-unregistered" help:"Names that nobody has registered, beyond which those that have been offline longest are forgotten."`
	ForgetAfter     time.Duration `mapstructure:"forget-after" help:"How long a name that nobody has registered may be offline before it is forgotten, unless it holds mail; 0 for no limit."`
	HistoryAge      time.Duration `mapstructure:"history-age" help:"How long history is kept."`
	HistoryBytes    int64         `mapstructure:"history-bytes" help:"Bytes that history may take: half for positions, a quarter for the audit trail, and the rest for presence and events. 0 turns it off, and deletes what there is."`
	Audit           []string      `mapstructure:"audit" help:"Patterns of token names whose commands to terminals go into the audit trail, as those of admins and operators always do."`
	Groups          []string      `mapstructure:"groups" help:"Keys of labels for each of whose values the metrics count the terminals, and those online."`
}

// DefaultSettings returns the defaults.
func DefaultSettings() Settings {
	return Settings{
		MaxRegistered:   1_000_000,
		MaxUnregistered: 1_000_000,
		ForgetAfter:     90 * 24 * time.Hour,
		HistoryAge:      90 * 24 * time.Hour,
		HistoryBytes:    1 << 30,
		Groups:          []string{"site"},
	}
}

// Validate reports every setting that is out of range.
func (s Settings) Validate() error {
	var errs []error
	check := func(ok bool, key, remedy string) {
		if !ok {
			errs = append(errs, fmt.Errorf("fleet.%s: is out of range; %s", key, remedy))
		}
	}
	check(s.MaxRegistered > 0, "max-registered", "give at least 1")
	check(s.MaxUnregistered > 0, "max-unregistered", "give at least 1")
	check(s.ForgetAfter == 0 || s.ForgetAfter >= time.Second, "forget-after", "give at least 1s, or 0 for no limit")
	check(s.HistoryAge >= time.Second, "history-age", "give at least 1s")
	check(s.HistoryBytes == 0 || s.HistoryBytes >= minHistoryBytes, "history-bytes", "give at least 1MiB, or 0 for no history")
	check(len(s.Groups) <= maxGroupKeys, "groups", fmt.Sprint("give at most ", maxGroupKeys, " keys"))
	for _, pattern := range s.Audit {
		if err := name.CheckPattern(pattern); err != nil {
			errs = append(errs, fmt.Errorf("fleet.audit: %w", err))
		}
	}
	for _, key := range s.Groups {
		if err := label.CheckKey(strings.ToLower(key)); err != nil {
			errs = append(errs, fmt.Errorf("fleet.groups: %w", err))
		}
	}
	return errors.Join(errs...)
}
