package agent

import (
	"errors"
	"net/netip"

	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// A State is a stage of the login session. Its method LoggedIn reports whether the Agent is logged in.
type State = loginstate.State

// The states of a login session, in the order in which it passes through them.
const (
	Offline           = loginstate.Offline
	Locating          = loginstate.Locating
	LoggingIn         = loginstate.LoggingIn
	DetectingFirewall = loginstate.DetectingFirewall
	DetectingNAT      = loginstate.DetectingNAT
	Heartbeating      = loginstate.Heartbeating
)

// A Session describes the login session: the Agent's UDP session with a login server, which keeps
// its NAT mapping open and tells the cluster that it is online. It has these fields:
//
//	State
//	LoginServer    the login server's address, from the state LoggingIn on
//	Local, Public  the address of the Agent's UDP socket, on this host and as that server sees it
//	RTT            the latest round-trip time to that server
//	Heartbeat      the heartbeat interval in use
//	NAT            Kind, NAT, Firewall, Mapping and Filtering, which print as in docs/nat.md
//	Refusal        the last refusal that could not be authenticated
//	Unreachable    why no login server has been found
//
// NAT is complete once the method Classified returns true. NAT.Explain describes it in plain words.
type Session = loginstate.Status

// A Schedule holds the login session's timing: a [Step] for each [State], and the heartbeat
// intervals. It is the section "terminal" of docs/settings.md. A zero field means its default.
type Schedule = loginstate.Schedule

// A Step says when one State's request is sent and repeated. Its field Waits holds the wait
// before each try, of which the last repeats, and its field Tries is the most tries.
type Step = loginstate.Step

func (a *Agent) newLoginClient() (*loginclient.Client, error) {
	return loginclient.New(loginclient.Config{
		Server:   a.config.Server,
		Token:    a.token.Load(),
		Instance: a.instance,
		Schedule: a.config.Schedule,
		Logger:   a.log,
		OnChange: func(session Session) {
			a.onSessionChange(session)
			a.peers.onSessionChange()
			a.reportStatus()
		},
		OnPeerDatagram: a.peers.onDatagram,
		OnGateways:     a.learnGateways,
	})
}

// onSessionChange applies what the login session has found out about the network to the gateway
// connection. Heartbeats often notice a change of network sooner than TCP does.
func (a *Agent) onSessionChange(session Session) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.path
	a.path.udpBlocked = session.NAT.Kind == nat.UDPBlocked
	if session.Public.IsValid() {
		a.path.local, a.path.public = session.Local.Addr(), session.Public.Addr()
	}
	switch conn := a.conn; {
	case conn == nil:
	case a.path.udpBlocked && !before.udpBlocked:
		conn.send(wire.KindBlocked, &wire.Blocked{})
	case a.path.local != before.local && conn.localAddr() == before.local:
		conn.closeSoon.Notify() // the connection uses this host's old address, and would take three pings to time out
	case a.path.public != before.public:
		conn.send(wire.KindPing, &wire.Ping{}) // if the NAT has forgotten the connection too, this provokes a reset
	}
}

// A networkPath is what the login session last learned about the way to the servers.
type networkPath struct {
	local, public netip.Addr
	udpBlocked    bool
}

// runLoginClient keeps the login session until the Agent ends. A refused login ends the Agent.
func (a *Agent) runLoginClient() {
	err := a.login.Run(a.ctx)
	if errors.Is(err, loginclient.ErrRefused) {
		err = sentinelError{ErrRefused, err}
		a.reportLoginRefusal(err)
	}
	a.stop(err)
}

// reportLoginRefusal tells the gateway why the connection is about to end. In a cluster the gateway
// may not have heard of a revocation yet, and would otherwise record only a lost connection.
func (a *Agent) reportLoginRefusal(refusal error) {
	a.mu.Lock()
	conn := a.conn
	a.mu.Unlock()
	if conn != nil {
		frame := &wire.Close{Failure: wire.Fail(wire.Code_CODE_BYE, "its login was %v", refusal)}
		conn.out.Append(func(b []byte) []byte { return wire.AppendFrame(b, wire.KindClose, frame) })
		conn.out.FlushInline() // write it now: with Flush, the socket might close before a Sender has started
	}
}
