package loginstate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Step says when one state's request is sent and repeated.
type Step struct {
	Waits []time.Duration `mapstructure:"waits" help:"The wait before each try; the last repeats."`
	Tries int             `mapstructure:"tries" help:"The most tries."`
}

// A Schedule says when a terminal sends. A zero field means its default.
type Schedule struct {
	Locating          Step `mapstructure:"locating" help:"Asking the balancer for a login server; it never gives up."`
	LoggingIn         Step `mapstructure:"logging-in" help:"Asking the login server for a session."`
	DetectingFirewall Step `mapstructure:"detecting-firewall" help:"Probes that are answered from another port and address."`
	DetectingNAT      Step `mapstructure:"detecting-nat" help:"Probes to another port and address."`
	Heartbeating      Step `mapstructure:"heartbeating" help:"Repeats of an unanswered heartbeat; its waits start at the second try."`

	Heartbeat    time.Duration `mapstructure:"heartbeat" help:"Time between heartbeats; 0 takes the login server's."`
	MinHeartbeat time.Duration `mapstructure:"min-heartbeat" help:"The fastest heartbeat, for a NAT that forgets quickly."`
	MaxHeartbeat time.Duration `mapstructure:"max-heartbeat" help:"If set, slow down as far as this where the NAT allows, to save battery and data."`
	Recheck      time.Duration `mapstructure:"recheck" help:"Time between checks that the heartbeat still fits the path."`
	TCPAfter     time.Duration `mapstructure:"tcp-after" help:"UDP silence after which the balancer is asked for gateways over TCP."`
	Jitter       float64       `mapstructure:"jitter" help:"Waits are shortened at random by up to this share; negative for none."`
}

// DefaultSchedule returns the defaults.
func DefaultSchedule() Schedule {
	const s = time.Second
	slow := []time.Duration{0, 2 * s, 4 * s, 4 * s, 8 * s}
	return Schedule{
		Locating:          Step{Waits: slices.Clone(slow)},
		LoggingIn:         Step{Waits: slices.Clone(slow), Tries: 10},
		DetectingFirewall: Step{Waits: []time.Duration{0, s / 2, s, 2 * s, 4 * s, 8 * s}, Tries: 5},
		DetectingNAT:      Step{Waits: slices.Clone(slow), Tries: 5},
		Heartbeating:      Step{Waits: []time.Duration{s, 2 * s, 4 * s}, Tries: 4},
		MinHeartbeat:      2 * s,
		Recheck:           5 * time.Minute,
		TCPAfter:          s,
		Jitter:            0.2,
	}
}

// minWait keeps a schedule from flooding a server.
const minWait = 10 * time.Millisecond

// Validate reports every field that cannot be used.
func (s Schedule) Validate() error {
	var errs []error
	for state := Locating; state <= Heartbeating; state++ {
		step := s.step(state)
		if n := len(step.Waits); n > 0 && (slices.Min(step.Waits) < 0 || step.Waits[n-1] < minWait) {
			errs = append(errs, fmt.Errorf(
				"terminal.%s.waits is %v: none may be negative, and the last, which repeats, must be at least %v",
				state, step.Waits, minWait))
		}
		if step.Tries < 0 {
			errs = append(errs, fmt.Errorf("terminal.%s.tries is %d: give a positive number, or 0 for the default",
				state, step.Tries))
		}
	}
	check := func(key string, d time.Duration) {
		if d != 0 && d < minWait {
			errs = append(errs, fmt.Errorf("terminal.%s is %v: give at least %v, or 0 for the default", key, d, minWait))
		}
	}
	check("heartbeat", s.Heartbeat)
	check("min-heartbeat", s.MinHeartbeat)
	check("max-heartbeat", s.MaxHeartbeat)
	check("recheck", s.Recheck)
	check("tcp-after", s.TCPAfter)
	if !(s.Jitter < 1) { // written so that NaN fails too
		errs = append(errs, fmt.Errorf("terminal.jitter is %v: give a share below 1", s.Jitter))
	}
	return errors.Join(errs...)
}

func (s *Schedule) step(state State) *Step {
	return [...]*Step{
		Locating: &s.Locating, LoggingIn: &s.LoggingIn, DetectingFirewall: &s.DetectingFirewall,
		DetectingNAT: &s.DetectingNAT, Heartbeating: &s.Heartbeating,
	}[state]
}

// withDefaults returns the schedule as the machine uses it. Zero fields get their defaults, and
// Heartbeating gets a wait of zero before the first try, which its setting leaves out.
func (s Schedule) withDefaults() Schedule {
	d := DefaultSchedule()
	for state := Locating; state <= Heartbeating; state++ {
		step, usual := s.step(state), d.step(state)
		if len(step.Waits) == 0 {
			step.Waits = usual.Waits
		}
		step.Tries = cmp.Or(step.Tries, usual.Tries)
	}
	s.Heartbeating.Waits = append([]time.Duration{0}, s.Heartbeating.Waits...)
	s.MinHeartbeat = cmp.Or(s.MinHeartbeat, d.MinHeartbeat)
	s.Recheck = cmp.Or(s.Recheck, d.Recheck)
	s.TCPAfter = cmp.Or(s.TCPAfter, d.TCPAfter)
	s.Jitter = max(cmp.Or(s.Jitter, d.Jitter), 0)
	return s
}
