package balancer

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Settings is the section "balancer".
type Settings struct {
	Port           int           `mapstructure:"port" help:"The balancer's port, for UDP and TCP; 0 picks a free one."`
	Silence        time.Duration `mapstructure:"silence" help:"A server that has not reported for this long gets no new terminals."`
	MaxConnections int           `mapstructure:"max-connections" help:"The most TCP connections at once; more are closed."`
}

// DefaultSettings returns the defaults.
func DefaultSettings() Settings {
	return Settings{Port: 7400, Silence: 4 * reportEvery, MaxConnections: 1024}
}

// Validate reports every setting that cannot be used.
func (s Settings) Validate() error {
	var errs []error
	if s.Port < 0 || s.Port > math.MaxUint16 {
		errs = append(errs, fmt.Errorf("balancer.port is %d: give a port from 1 to 65535, or 0 for a free one", s.Port))
	}
	if s.Silence < 2*reportEvery {
		errs = append(errs, fmt.Errorf("balancer.silence is %v: servers report every %v, so give at least %v",
			s.Silence, reportEvery, 2*reportEvery))
	}
	if s.MaxConnections < 1 {
		errs = append(errs, fmt.Errorf("balancer.max-connections is %d: give at least 1", s.MaxConnections))
	}
	return errors.Join(errs...)
}
