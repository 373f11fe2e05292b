package loginstate

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// fullPause is how long a terminal that met a full server waits before it asks for another.
const fullPause = 2 * time.Second

type login struct {
	token     *token.Token // which may be renewed meanwhile
	handshake *noise.Initiator
}

func (m *Machine) logIn(now time.Time, server string) {
	m.leave()
	// The filtering test needs a socket that has spoken to nobody else, not
	// even the balancer, which may share a host with the second address.
	m.main = m.newSocket()
	m.status.LoginServer, m.status.Unreachable = server, nil
	m.enter(LoggingIn, now)

	var key noise.Ephemeral
	_, _ = m.keys.Read(key[:]) // never fails
	intent := wire.AppendPadded(nil, &wire.LoginIntent{Instance: m.cfg.Instance}, 0)
	m.login.token = m.cfg.Token
	var err error
	if m.login.handshake, err = noise.Initiate(m.nonce, m.cfg.Token, key, intent); err != nil {
		m.giveUp(now, fmt.Errorf("%w: %w", token.ErrMalformed, err))
	}
}

func (m *Machine) tickLogin(now time.Time) {
	switch {
	case m.try(now):
		request := &wire.Login{Try: uint32(m.timer.Tries()), Claims: m.login.token.Public, Handshake: m.login.handshake.First}
		m.send(Datagram{Socket: m.main, Host: m.status.LoginServer, Data: wire.NewDatagram(wire.DatagramLogin, m.nonce, request, wire.MinRequestSize)})
	case m.runOut(now):
		m.locate(now)
	}
}

func (m *Machine) onLoginAnswer(now time.Time, path socket.Path, d wire.Datagram) bool {
	payload, channel, err := m.login.handshake.Finish(d.Body)
	if err != nil {
		return false
	}
	var result wire.LoginResult
	switch err := wire.UnmarshalPadded(payload, &result); {
	case err != nil || result.Refusal == wire.RefusalReason_REFUSAL_REASON_FULL:
		m.locate(now.Add(m.jittered(fullPause)))
	case result.Refusal == wire.RefusalReason_REFUSAL_REASON_EXPIRED && m.login.token != m.cfg.Token:
		m.locate(now)
	case result.Refusal != wire.RefusalReason_REFUSAL_REASON_UNSPECIFIED:
		m.giveUp(now, m.explain(result.Refusal))
	default:
		m.login, m.failed = login{}, ""
		m.session = session{channel: channel, server: path.Remote, terms: &result}
		m.status.Refusal, m.status.Local, m.status.Public = nil, path.Local, wire.ParseAddress(result.Public)
		m.learn(result.Gateways)
		m.chooseHeartbeat()
		m.detect(now)
	}
	return true
}

func (m *Machine) giveUp(now time.Time, why error) {
	m.work.Refused = fmt.Errorf("%w by %s: %w", ErrRefused, m.status.LoginServer, why)
	m.SetOnline(now, false)
}

// onRefusal only takes note: a stranger must not be able to stop a terminal.
func (m *Machine) onRefusal(path socket.Path, d wire.Datagram) bool {
	var refusal wire.Refusal
	if wire.UnmarshalPadded(d.Body, &refusal) != nil {
		return false
	}
	m.heardUDP()
	note(&m.status.Refusal, fmt.Errorf("refused by %s: %w", cmp.Or(m.status.LoginServer, path.Remote.String()), m.explain(refusal.Reason)))
	return true
}

func (m *Machine) explain(reason wire.RefusalReason) error {
	claims := m.cfg.Token.Claims
	switch reason {
	case wire.RefusalReason_REFUSAL_REASON_VERSION:
		return fmt.Errorf("it does not speak protocol version %d; upgrade the older side", wire.Version)
	case wire.RefusalReason_REFUSAL_REASON_FOREIGN:
		return fmt.Errorf("%w: it was made with key %08x; check the server's address, or issue a token from this cluster's key", token.ErrForeign, claims.KeyId)
	case wire.RefusalReason_REFUSAL_REASON_ALTERED:
		return errors.New("the token's secret does not go with its claims; copy the whole line again")
	case wire.RefusalReason_REFUSAL_REASON_EXPIRED:
		return cmp.Or(m.cfg.Token.CheckExpiry(time.UnixMilli(claims.Expires)), token.ErrExpired)
	case wire.RefusalReason_REFUSAL_REASON_REVOKED:
		return fmt.Errorf("%w; issue a new one with `mooring token`", token.ErrRevoked)
	}
	return fmt.Errorf("reason %v; see the server's log", reason)
}
