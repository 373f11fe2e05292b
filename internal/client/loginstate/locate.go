package loginstate

import (
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/retry"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// triesPerSocket is how often locating changes its socket, in case some middlebox drops
	// everything from one port.
	triesPerSocket = 5
	// UDP counts as blocked when the balancer answers over TCP, but not to this many more UDP probes.
	blockedProbes = 8
)

// blockedWaits are the waits before those probes.
var blockedWaits = []time.Duration{0, 200 * time.Millisecond}

// locating holds the data of the state Locating.
type locating struct {
	tcpAt       time.Time   // when to ask the balancer over TCP
	udpProbes   retry.Timer // paces the probes that tell blocked UDP from packet loss
	udpAnswered bool        // the balancer has answered over UDP
}

// startLocating drops any session and asks the balancer for a login server, from a new socket.
// The first try is made at the given time.
func (m *Machine) startLocating(at time.Time) {
	if m.status.LoginServer != "" {
		m.failedServer = m.status.LoginServer
	}
	m.reset()
	m.status = Status{Refusal: m.status.Refusal}
	m.main = m.allocateSocket()
	m.enter(Locating, at)
}

func (m *Machine) tickLocating(now time.Time) {
	l := &m.locating
	if m.timedOut(now) {
		m.startTimer(&m.timer, Locating, now) // locating never gives up
	}
	if m.try(now) {
		try := m.timer.Tries()
		if try > 1 && try%triesPerSocket == 1 {
			m.main = m.allocateSocket()
		}
		request := &wire.Locate{Try: uint32(try), Failed: m.failedServer}
		m.askBalancer(wire.NewDatagram(wire.DatagramLocate, m.nonce, request, wire.MinRequestSize))
		needsTCP := m.gateways == nil || !m.suspectsUDPBlocked()
		if needsTCP && l.tcpAt.IsZero() {
			l.tcpAt = now.Add(m.cfg.Schedule.TCPAfter)
		}
	}
	if reached(l.tcpAt, now) {
		l.tcpAt = time.Time{}
		m.work.AskOverTCP = true
	}
	if l.udpProbes.Try(now) {
		m.askBalancer(wire.NewDatagram(wire.DatagramReflect, m.nonce, nil, wire.EchoSize))
	}
	if l.udpProbes.RunOut(now) {
		l.udpProbes.Stop()
		m.status.NAT = nat.Verdict{Kind: nat.UDPBlocked}
		setIfChanged(&m.status.Unreachable, fmt.Errorf("the balancer at %s answers over TCP but not over UDP", m.cfg.Balancer))
	}
}

func (m *Machine) askBalancer(request []byte) {
	m.send(Datagram{Socket: m.main, Host: m.cfg.Balancer, Data: request})
}

// AnsweredOverTCP handles the outcome of Work.AskOverTCP. If TCP works while UDP has been
// silent, the machine starts the probes that find out whether UDP is blocked.
func (m *Machine) AnsweredOverTCP(now time.Time, gateways []string, err error) {
	if m.status.State != Locating {
		return
	}
	if err != nil {
		setIfChanged(&m.status.Unreachable, err)
		return
	}
	m.learnGateways(gateways)
	if l := &m.locating; !l.udpAnswered && !m.suspectsUDPBlocked() {
		l.udpProbes.Waits = blockedWaits
		l.udpProbes.Reset(now, blockedProbes)
	}
}

// suspectsUDPBlocked reports whether the balancer has answered over TCP, and not since over UDP.
func (m *Machine) suspectsUDPBlocked() bool {
	return !m.locating.udpProbes.Next().IsZero() || m.status.NAT.Kind == nat.UDPBlocked
}

// markUDPWorking records that an answer has arrived over UDP, which is therefore not blocked.
func (m *Machine) markUDPWorking() {
	m.locating.udpAnswered = true
	m.locating.udpProbes.Stop()
	if m.status.NAT.Kind == nat.UDPBlocked {
		m.status.NAT = nat.Verdict{}
		m.status.Unreachable = nil
	}
}

// onLocated handles the balancer's answer. If that names no login server, locating goes on.
func (m *Machine) onLocated(now time.Time, d wire.Datagram) bool {
	var located wire.Located
	if wire.UnmarshalPadded(d.Body, &located) != nil {
		return false
	}
	m.markUDPWorking()
	m.locating.tcpAt = time.Time{}
	m.learnGateways(located.Gateways)
	if isAddress(located.Login) {
		m.startLogin(now, located.Login)
	} else {
		err := fmt.Errorf("the balancer at %s knows no login server that takes new terminals", m.cfg.Balancer)
		setIfChanged(&m.status.Unreachable, err)
	}
	return true
}
