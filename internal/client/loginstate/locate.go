package loginstate

import (
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/retry"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// triesPerSocket bounds how long a port that some middlebox swallows stays in use.
	triesPerSocket = 5
	// UDP is called blocked when TCP is answered and this many further probes are not.
	blockedProbes = 8
)

var blockedWaits = []time.Duration{0, 200 * time.Millisecond}

type locating struct {
	askAt time.Time   // when to ask over TCP
	check retry.Timer // of the probes that tell blocked UDP from loss
	heard bool        // the balancer has answered over UDP
}

// locate starts over on a new socket, with the first try at the given time.
func (m *Machine) locate(at time.Time) {
	if m.status.LoginServer != "" {
		m.failed = m.status.LoginServer
	}
	m.leave()
	m.status = Status{Refusal: m.status.Refusal}
	m.main = m.newSocket()
	m.enter(Locating, at)
}

func (m *Machine) tickLocating(now time.Time) {
	l := &m.locating
	if m.runOut(now) {
		m.start(&m.timer, Locating, now)
	}
	if m.try(now) {
		try := m.timer.Tries()
		if try > 1 && try%triesPerSocket == 1 {
			m.main = m.newSocket()
		}
		m.askBalancer(wire.NewDatagram(wire.DatagramLocate, m.nonce, &wire.Locate{Try: uint32(try), Failed: m.failed}, wire.MinRequestSize))
		if l.askAt.IsZero() && (m.gateways == nil || !m.suspectsBlock()) {
			l.askAt = now.Add(m.cfg.Schedule.TCPAfter)
		}
	}
	if reached(l.askAt, now) {
		l.askAt, m.work.AskOverTCP = time.Time{}, true
	}
	if l.check.Try(now) {
		m.askBalancer(wire.NewDatagram(wire.DatagramReflect, m.nonce, nil, wire.EchoSize))
	}
	if l.check.RunOut(now) {
		l.check.Stop()
		m.status.NAT = nat.Verdict{Kind: nat.UDPBlocked}
		note(&m.status.Unreachable, fmt.Errorf("the balancer at %s answers over TCP but not over UDP", m.cfg.Balancer))
	}
}

func (m *Machine) askBalancer(request []byte) {
	m.send(Datagram{Socket: m.main, Host: m.cfg.Balancer, Data: request})
}

// AnsweredOverTCP takes the outcome of Work.AskOverTCP.
func (m *Machine) AnsweredOverTCP(now time.Time, gateways []string, err error) {
	if m.status.State != Locating {
		return
	}
	if err != nil {
		note(&m.status.Unreachable, err)
		return
	}
	m.learn(gateways)
	if l := &m.locating; !l.heard && !m.suspectsBlock() {
		l.check.Waits = blockedWaits
		l.check.Reset(now, blockedProbes)
	}
}

// suspectsBlock reports whether TCP has been answered since UDP last was.
func (m *Machine) suspectsBlock() bool {
	return !m.locating.check.Next().IsZero() || m.status.NAT.Kind == nat.UDPBlocked
}

func (m *Machine) heardUDP() {
	m.locating.heard = true
	m.locating.check.Stop()
	if m.status.NAT.Kind == nat.UDPBlocked {
		m.status.NAT, m.status.Unreachable = nat.Verdict{}, nil
	}
}

func (m *Machine) onLocated(now time.Time, d wire.Datagram) bool {
	var located wire.Located
	if wire.UnmarshalPadded(d.Body, &located) != nil {
		return false
	}
	m.heardUDP()
	m.locating.askAt = time.Time{}
	m.learn(located.Gateways)
	if isAddress(located.Login) {
		m.logIn(now, located.Login)
	} else {
		note(&m.status.Unreachable, fmt.Errorf("the balancer at %s knows no login server that takes newcomers", m.cfg.Balancer))
	}
	return true
}
