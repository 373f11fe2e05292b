package agent

import (
	"errors"
	"net/netip"

	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// A State is a stage of the login session. Its method LoggedIn reports whether there is one.
type State = loginstate.State

// The states of a login session, in the order that it takes them.
const (
	Offline           = loginstate.Offline
	Locating          = loginstate.Locating
	LoggingIn         = loginstate.LoggingIn
	DetectingFirewall = loginstate.DetectingFirewall
	DetectingNAT      = loginstate.DetectingNAT
	Heartbeating      = loginstate.Heartbeating
)

// A Session describes the login session. It has these fields:
//
//	State
//	LoginServer    as the balancer named it, from LoggingIn on
//	Local, Public  the addresses of the Agent's UDP socket, here and as that server sees it
//	RTT            the latest round trip
//	Heartbeat      the interval in use
//	NAT            Kind, NAT, Firewall, Mapping and Filtering, which print as in docs/nat.md
//	Refusal        the last refusal that could not be authenticated
//	Unreachable    why locating has not succeeded
//
// NAT is complete once the method Classified says so, and NAT.Explain puts it in plain words.
type Session = loginstate.Status

// A Schedule is the section "terminal" of docs/settings.md: a [Step] for each State, and the
// heartbeat's intervals. Zero fields mean the defaults.
type Schedule = loginstate.Schedule

// A Step holds one State's Waits, one before each try with the last repeating, and its most Tries.
type Step = loginstate.Step

func (a *Agent) newUplink() (*loginclient.Uplink, error) {
	return loginclient.New(loginclient.Config{
		Server: a.config.Server, Token: a.token.Load(), Instance: a.instance, Schedule: a.config.Schedule, Logger: a.log,
		OnChange: func(session Session) {
			a.onSessionChange(session)
			a.peers.onSessionChange()
			a.report()
		},
		OnPeerDatagram: a.peers.onDatagram,
		OnGateways:     a.learnGateways,
	})
}

// onSessionChange lets the link profit from what the session has found out.
func (a *Agent) onSessionChange(session Session) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.path
	a.path.blocked = session.NAT.Kind == nat.UDPBlocked
	if session.Public.IsValid() {
		a.path.local, a.path.public = session.Local.Addr(), session.Public.Addr()
	}
	switch l := a.link; {
	case l == nil:
	case a.path.blocked && !before.blocked:
		l.send(wire.KindBlocked, &wire.Blocked{})
	case a.path.local != before.local && l.localAddr() == before.local:
		l.ending.Notify() // this host has a new address, and the link would take three pings to notice
	case a.path.public != before.public:
		l.send(wire.KindPing, &wire.Ping{}) // if the NAT has forgotten the link too, this draws a reset
	}
}

// A path is the latest that a session has learnt of the way to the servers.
type path struct {
	local, public netip.Addr
	blocked       bool
}

func (a *Agent) runUplink() {
	err := a.uplink.Run(a.ctx)
	if errors.Is(err, loginclient.ErrRefused) {
		err = sorted{ErrRefused, err}
		a.explainRefusal(err)
	}
	a.stop(err)
}

// explainRefusal tells the gateway why the link is about to end. In a cluster the gateway
// may not have heard of a revocation yet, and would record only a lost connection.
func (a *Agent) explainRefusal(refusal error) {
	a.mu.Lock()
	l := a.link
	a.mu.Unlock()
	if l != nil {
		frame := &wire.Close{Failure: wire.Fail(wire.Code_CODE_BYE, "its login was %v", refusal)}
		l.out.Append(func(b []byte) []byte { return wire.AppendFrame(b, wire.KindClose, frame) })
		l.out.Push() // and not Flush, since the socket may be closed before a Sender has started
	}
}
