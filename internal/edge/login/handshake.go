package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/session"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxQueuedLogins bounds the queue of handshakes to about a second's work.
	maxQueuedLogins = 4096
	// confirmWithin is how long the server keeps a session for which no Pulse has arrived yet.
	confirmWithin = 30 * time.Second
)

// A loginRequest is a login that waits for handshakeLoop.
type loginRequest struct {
	id    uint64
	login *wire.Login
	path  socket.Path
}

// onLogin queues a login for handshakeLoop, or drops it if the queue is full.
func (s *Server) onLogin(d wire.Datagram, path socket.Path) dropReason {
	request := new(wire.Login)
	if wire.UnmarshalPadded(d.Body, request) != nil {
		return dropMalformed
	}
	if request.Try > 1 {
		s.metrics.retried[loginstate.LoggingIn].Inc()
	}
	select {
	case s.loginQueue <- loginRequest{id: d.ID, login: request, path: path}:
		return served
	default:
		return dropBusy
	}
}

// handshakeLoop answers queued logins until ctx ends. Several run at once.
func (s *Server) handshakeLoop(ctx context.Context) {
	for {
		select {
		case req := <-s.loginQueue:
			if answer, reason := s.handshake(time.Now(), req); answer != nil {
				s.send(answer, req.path)
			} else {
				s.metrics.dropped[reason].Inc()
			}
		case <-ctx.Done():
			return
		}
	}
}

// handshake returns the answer to a login or, if that is nil, the reason for dropping the login.
// The cheapest checks come first. Only the holder of a valid token uses up the login rate.
func (s *Server) handshake(now time.Time, req loginRequest) ([]byte, dropReason) {
	if answer, exists := s.sessions.earlierAnswer(req.id); exists {
		return answer, dropReplayed
	}
	tok, err := s.key.Open(req.login.Claims)
	if errors.Is(err, token.ErrForeign) {
		return s.refuse(req, wire.RefusalReason_REFUSAL_REASON_FOREIGN, err), served
	}
	if err != nil {
		return s.refuse(req, wire.RefusalReason_REFUSAL_REASON_ALTERED, err), served
	}
	var key noise.Ephemeral
	rand.Read(key[:])
	responder, err := noise.Respond(req.id, tok, key, req.login.Handshake)
	if err != nil {
		return s.refuse(req, wire.RefusalReason_REFUSAL_REASON_ALTERED, errWrongSecret), served
	}
	var intent wire.LoginIntent
	if wire.UnmarshalPadded(responder.Payload, &intent) != nil {
		return nil, dropMalformed
	}
	code, refusal := s.checkToken(now, tok)
	if !s.allowHandshake(now, refusal == nil) {
		return nil, dropLoginRate
	}
	if refusal == nil && !s.sessions.reserve(s.settings.MaxSessions) {
		code, refusal = wire.RefusalReason_REFUSAL_REASON_FULL, errFull
	}

	result := &wire.LoginResult{Refusal: code}
	granted := refusal == nil
	if granted {
		defer s.sessions.release()
		result = s.grantLogin(req.path)
	} else {
		s.recordRefusal(tok.Claims.Name, req.path, code, refusal)
	}
	answer, channel, err := responder.Finish(wire.AppendPadded(nil, result, 0))
	if err != nil {
		return nil, dropForged
	}
	if !granted {
		return answer, served
	}
	state := &sessionState{
		row:     &session.Session{Name: tok.Name(intent.Instance), ID: req.id, Since: now},
		channel: channel,
		answer:  answer,
		issued:  tok.Claims.Issued,
		expires: tok.Claims.Expires,
	}
	return s.sessions.addUnconfirmed(state, now.Add(confirmWithin)), dropReplayed
}

// allowHandshake applies the rate limit for valid tokens, or the one for expired and revoked tokens.
func (s *Server) allowHandshake(now time.Time, valid bool) bool {
	if !valid {
		return s.refusalRate.AllowN(now, 1)
	}
	if s.loginRate.AllowN(now, 1) {
		return true
	}
	s.loginRateLog.Do(func() {
		s.log.Warn("logins come faster than the limit, and their terminals will try again; raise login.rate, or add a login server",
			"limit", s.settings.Rate)
	})
	return false
}

var (
	errWrongSecret = errors.New("the token's secret does not go with its claims")
	errFull        = errors.New("the login server is full; add one, or raise login.max-sessions")
)

// checkToken returns a refusal if a token, whose secret the terminal has proved, is expired or revoked.
func (s *Server) checkToken(now time.Time, tok *token.Token) (wire.RefusalReason, error) {
	if err := tok.CheckExpiry(now); err != nil {
		return wire.RefusalReason_REFUSAL_REASON_EXPIRED, err
	}
	if !token.IsTerminal(tok.Claims) {
		return wire.RefusalReason_REFUSAL_REASON_ALTERED, errNoTerminal
	}
	if err := s.sessions.revoked.Check(tok.Claims.Name, tok.Claims.Issued); err != nil {
		return wire.RefusalReason_REFUSAL_REASON_REVOKED, err
	}
	return wire.RefusalReason_REFUSAL_REASON_UNSPECIFIED, nil
}

// grantLogin returns what a terminal is told when its login succeeds.
func (s *Server) grantLogin(path socket.Path) *wire.LoginResult {
	result := &wire.LoginResult{
		Public:             wire.AppendAddress(nil, path.Remote),
		HeartbeatMillis:    uint32(s.settings.Heartbeat.Milliseconds()),
		MaxHeartbeatMillis: uint32(s.settings.maxInterval().Milliseconds()),
		SecondPort:         uint32(s.ports.second),
	}
	if other, ok := s.secondAddressFor(path); ok {
		result.Other = wire.AppendAddress(nil, other.first)
		result.OtherSecondPort = uint32(other.secondPort)
		result.OtherLagMillis = uint32(other.lag.Milliseconds())
	}
	// The balancer's ranking is up to a second old. Rotating it keeps a burst of logins from all
	// going to one gateway.
	gateways := s.cluster.Load().GetGateways()
	turn := int(s.turn.Add(1) % uint64(max(len(gateways), 1)))
	space := wire.MinRequestSize - noise.AnswerOverhead - proto.Size(result) // the answer must not outgrow the request
	result.Gateways = serverpb.FitStrings(slices.Concat(gateways[turn:], gateways[:turn]), space)
	return result
}

// refuse returns the unencrypted refusal of a login that has not proved its token.
// The name that such a login claims may be anybody's.
func (s *Server) refuse(req loginRequest, code wire.RefusalReason, cause error) []byte {
	var claims wire.Claims
	_ = proto.Unmarshal(req.login.Claims, &claims) // addRefusal checks the name
	s.recordRefusal(claims.Name, req.path, code, cause)
	return serverpb.NewRefusal(req.id, code)
}

// recordRefusal counts and logs a refused login, and queues it for the gateway.
func (s *Server) recordRefusal(name string, path socket.Path, code wire.RefusalReason, cause error) {
	s.metrics.refusals[code].Inc()
	s.refusalLog.Do(func() {
		s.log.Warn("login refused", "name", fmt.Sprintf("%.128s", name), "from", path.Remote, "reason", cause)
	})
	s.sessions.changeLog.addRefusal(name, fmt.Sprintf("login from %v: %v", path.Remote, cause))
}

var errNoTerminal = errors.New("an enrolment token, or one with a role, has no login session; connect to a gateway without one")
