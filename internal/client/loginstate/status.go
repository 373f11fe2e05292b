package loginstate

import (
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/edge/nat"
)

// A State is a stage of the login session.
type State int

// The states, in the order in which a terminal passes through them.
const (
	Offline State = iota
	Locating
	LoggingIn
	DetectingFirewall
	DetectingNAT
	Heartbeating
)

func (s State) String() string {
	return [...]string{"offline", "locating", "logging-in", "detecting-firewall", "detecting-nat", "heartbeating"}[s]
}

// MarshalText implements encoding.TextMarshaler.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// LoggedIn reports whether a terminal in this state has a session.
func (s State) LoggedIn() bool { return s >= DetectingFirewall }

// Status is what an application may know of its terminal. It is comparable.
type Status struct {
	State       State
	LoginServer string // as the balancer named it; set from LoggingIn on

	// These are set while the terminal is logged in.
	Local     netip.AddrPort // the address of the socket that login and peer traffic share
	Public    netip.AddrPort // the same socket's address as the login server sees it
	RTT       time.Duration  // the latest round trip to the login server
	Heartbeat time.Duration  // the heartbeat interval in use

	NAT nat.Verdict // complete once Classified

	// Refusal is the last refusal that could not be authenticated; nil once logged in.
	Refusal error
	// Unreachable says why locating has not succeeded, and names the address tried; nil in other states.
	Unreachable error
}

// Classified reports whether NAT detection has finished.
func (s Status) Classified() bool { return s.State == Heartbeating || s.NAT.Kind == nat.UDPBlocked }
