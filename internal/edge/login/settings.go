package login

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Settings is the section "login".
type Settings struct {
	Port         int           `mapstructure:"port" help:"The UDP port for logins, heartbeats and STUN; 0 picks a free one."`
	SecondPort   int           `mapstructure:"second-port" help:"The UDP port for NAT tests; 0 means the one after login.port."`
	Heartbeat    time.Duration `mapstructure:"heartbeat" help:"The time between heartbeats that terminals are given."`
	MaxHeartbeat time.Duration `mapstructure:"max-heartbeat" help:"The slowest heartbeat allowed to a terminal that saves battery."`
	Expiry       time.Duration `mapstructure:"expiry" help:"A session ends when its heartbeat is overdue by this long."`
	MaxSessions  int           `mapstructure:"max-sessions" help:"The most sessions; further terminals are sent to another server."`
	Rate         int           `mapstructure:"rate" help:"The most logins a second; the rest are dropped, and their terminals retry. Expired and revoked tokens share a tenth as many refusals."`
	STUNRate     int           `mapstructure:"stun-rate" help:"The most STUN answers a second to one source; 0 turns STUN off."`
}

// DefaultSettings returns the defaults.
func DefaultSettings() Settings {
	return Settings{
		Port:         3478,
		Heartbeat:    16 * time.Second,
		MaxHeartbeat: 10 * time.Minute,
		Expiry:       15 * time.Second,
		MaxSessions:  1_000_000,
		Rate:         5000,
		STUNRate:     50,
	}
}

// Validate reports every setting that cannot be used.
func (s Settings) Validate() error {
	var errs []error
	check := func(ok bool, key string, value any, remedy string) {
		if !ok {
			errs = append(errs, fmt.Errorf("login.%s is %v: %s", key, value, remedy))
		}
	}
	duration := func(key string, d time.Duration) {
		check(d >= 50*time.Millisecond && d <= 24*time.Hour, key, d, "give a time from 50ms to 24h")
	}
	check(s.Port >= 0 && s.Port <= math.MaxUint16, "port", s.Port, "give a port from 1 to 65535, or 0 for a free one")
	check(s.SecondPort >= 0 && s.SecondPort <= math.MaxUint16 && (s.SecondPort == 0 || s.SecondPort != s.Port),
		"second-port", s.SecondPort, "give a port from 1 to 65535 other than login.port, or 0 for the one after it")
	check(s.SecondPort != 0 || s.Port != math.MaxUint16, "second-port", s.SecondPort, "no port follows 65535, so give one")
	duration("heartbeat", s.Heartbeat)
	duration("max-heartbeat", s.MaxHeartbeat)
	duration("expiry", s.Expiry)
	check(s.MaxSessions > 0, "max-sessions", s.MaxSessions, "give at least 1")
	check(s.Rate > 0, "rate", s.Rate, "give at least 1")
	check(s.STUNRate >= 0, "stun-rate", s.STUNRate, "give a positive number, or 0 to turn STUN off")
	return errors.Join(errs...)
}

// maxInterval returns the longest time between Pulses that a terminal may announce.
func (s Settings) maxInterval() time.Duration { return max(s.MaxHeartbeat, s.Heartbeat) }

const (
	// baseBudget is the memory that the process needs without any sessions.
	baseBudget = 256 << 20
	// sessionBudget is the memory of a session with the longest name, plus its share of garbage.
	sessionBudget = 1536
)

// MemoryBudget returns how many bytes a process that runs only a login server needs for MaxSessions.
func MemoryBudget(s Settings) int64 {
	return baseBudget + sessionBudget*min(int64(s.MaxSessions), 1<<40) // the cap prevents an overflow
}
