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

// serverFullDelay is how long a terminal waits, after a full server has refused it, before it
// asks the balancer for another.
const serverFullDelay = 2 * time.Second

// login holds the data of the state LoggingIn.
type login struct {
	token     *token.Token // the one that the handshake uses; SetToken may replace Config.Token meanwhile
	handshake *noise.Initiator
}

// startLogin begins a handshake with the login server that the balancer has named.
func (m *Machine) startLogin(now time.Time, server string) {
	m.reset()
	// The filtering test needs a socket that has sent to nobody but the login server. That
	// rules out the socket that asked the balancer, which may run on the server's second address.
	m.main = m.allocateSocket()
	m.status.LoginServer = server
	m.status.Unreachable = nil
	m.enter(LoggingIn, now)

	var key noise.Ephemeral
	_, _ = m.keys.Read(key[:]) // never fails
	intent := wire.AppendPadded(nil, &wire.LoginIntent{Instance: m.cfg.Instance}, 0)
	m.login.token = m.cfg.Token
	var err error
	m.login.handshake, err = noise.Initiate(m.nonce, m.cfg.Token, key, intent)
	if err != nil {
		m.stopRefused(now, fmt.Errorf("%w: %w", token.ErrMalformed, err))
	}
}

func (m *Machine) tickLogin(now time.Time) {
	switch {
	case m.try(now):
		request := &wire.Login{Try: uint32(m.timer.Tries()), Claims: m.login.token.Public, Handshake: m.login.handshake.First}
		data := wire.NewDatagram(wire.DatagramLogin, m.nonce, request, wire.MinRequestSize)
		m.send(Datagram{Socket: m.main, Host: m.status.LoginServer, Data: data})
	case m.timedOut(now):
		m.startLocating(now)
	}
}

// onLoginAnswer completes the handshake. An answer that decrypts is authentic, and either
// grants a session or refuses one.
func (m *Machine) onLoginAnswer(now time.Time, path socket.Path, d wire.Datagram) bool {
	payload, channel, err := m.login.handshake.Finish(d.Body)
	if err != nil {
		return false
	}
	var result wire.LoginResult
	err = wire.UnmarshalPadded(payload, &result)
	switch {
	case err != nil || result.Refusal == wire.RefusalReason_REFUSAL_REASON_FULL:
		m.startLocating(now.Add(m.jittered(serverFullDelay)))
	case result.Refusal == wire.RefusalReason_REFUSAL_REASON_EXPIRED && m.login.token != m.cfg.Token:
		m.startLocating(now) // the token has been renewed since the handshake began
	case result.Refusal != wire.RefusalReason_REFUSAL_REASON_UNSPECIFIED:
		m.stopRefused(now, m.refusalError(result.Refusal))
	default:
		m.login = login{}
		m.failedServer = ""
		m.session = session{channel: channel, server: path.Remote, granted: &result}
		m.status.Refusal = nil
		m.status.Local = path.Local
		m.status.Public = wire.ParseAddress(result.Public)
		m.learnGateways(result.Gateways)
		m.chooseHeartbeat()
		m.startDetection(now)
	}
	return true
}

// stopRefused goes offline after a refusal that a retry cannot cure.
func (m *Machine) stopRefused(now time.Time, cause error) {
	m.work.Refused = fmt.Errorf("%w by %s: %w", ErrRefused, m.status.LoginServer, cause)
	m.SetOnline(now, false)
}

// onRefusal records an unauthenticated refusal in Status, and the machine keeps trying.
// Anyone could have sent the datagram, so it must not be able to stop a terminal.
func (m *Machine) onRefusal(path socket.Path, d wire.Datagram) bool {
	var refusal wire.Refusal
	if wire.UnmarshalPadded(d.Body, &refusal) != nil {
		return false
	}
	m.markUDPWorking()
	server := cmp.Or(m.status.LoginServer, path.Remote.String())
	setIfChanged(&m.status.Refusal, fmt.Errorf("refused by %s: %w", server, m.refusalError(refusal.Reason)))
	return true
}

// refusalError turns a server's reason for a refusal into an error that names the remedy.
func (m *Machine) refusalError(reason wire.RefusalReason) error {
	claims := m.cfg.Token.Claims
	switch reason {
	case wire.RefusalReason_REFUSAL_REASON_VERSION:
		return fmt.Errorf("it does not speak protocol version %d; upgrade the older side", wire.Version)
	case wire.RefusalReason_REFUSAL_REASON_FOREIGN:
		return fmt.Errorf("%w: it was made with key %08x; check the server's address, or issue a token from this cluster's key",
			token.ErrForeign, claims.KeyId)
	case wire.RefusalReason_REFUSAL_REASON_ALTERED:
		return errors.New("the token's secret does not go with its claims; copy the whole line again")
	case wire.RefusalReason_REFUSAL_REASON_EXPIRED:
		return cmp.Or(m.cfg.Token.CheckExpiry(time.UnixMilli(claims.Expires)), token.ErrExpired)
	case wire.RefusalReason_REFUSAL_REASON_REVOKED:
		return fmt.Errorf("%w; issue a new one with `mooring token`", token.ErrRevoked)
	}
	return fmt.Errorf("reason %v; see the server's log", reason)
}
