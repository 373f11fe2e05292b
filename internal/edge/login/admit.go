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
	// maxApplicants bounds the queue of handshakes to what takes about a second.
	maxApplicants = 4096
	// confirmWithin is how long an answered login waits for its first sealed datagram.
	confirmWithin = 30 * time.Second
)

// An applicant is a login request that awaits its handshake.
type applicant struct {
	id      uint64
	request *wire.Login
	path    socket.Path
}

func (s *Server) onLogin(d wire.Datagram, path socket.Path) drop {
	request := new(wire.Login)
	if wire.UnmarshalPadded(d.Body, request) != nil {
		return dropMalformed
	}
	if request.Try > 1 {
		s.metrics.retried[loginstate.LoggingIn].Inc()
	}
	select {
	case s.applicants <- applicant{d.ID, request, path}:
		return served
	default:
		return dropBusy
	}
}

func (s *Server) admit(ctx context.Context) {
	for {
		select {
		case a := <-s.applicants:
			if answer, why := s.handshake(time.Now(), a); answer != nil {
				s.send(answer, a.path)
			} else {
				s.metrics.dropped[why].Inc()
			}
		case <-ctx.Done():
			return
		}
	}
}

// handshake returns the answer to a login, or else why there is none.
// The checks go from cheap to dear, and only a good token's holder can spend the login rate.
func (s *Server) handshake(now time.Time, a applicant) ([]byte, drop) {
	if answer, known := s.sessions.answerTo(a.id); known {
		return answer, dropReplayed
	}
	tok, err := s.key.Open(a.request.Claims)
	if errors.Is(err, token.ErrForeign) {
		return s.refuse(a, wire.RefusalReason_REFUSAL_REASON_FOREIGN, err), served
	} else if err != nil {
		return s.refuse(a, wire.RefusalReason_REFUSAL_REASON_ALTERED, err), served
	}
	var key noise.Ephemeral
	rand.Read(key[:])
	responder, err := noise.Respond(a.id, tok, key, a.request.Handshake)
	if err != nil {
		return s.refuse(a, wire.RefusalReason_REFUSAL_REASON_ALTERED, errWrongSecret), served
	}
	var intent wire.LoginIntent
	if wire.UnmarshalPadded(responder.Payload, &intent) != nil {
		return nil, dropMalformed
	}
	reason, why := s.standing(now, tok)
	pace := s.pace
	if why != nil {
		pace = s.voidPace
	}
	if !pace.AllowN(now, 1) {
		if why == nil {
			s.paceLog.Do(func() {
				s.log.Warn("logins come faster than the limit, and their terminals will try again; raise login.rate, or add a login server", "limit", s.settings.Rate)
			})
		}
		return nil, dropLoginRate
	}
	if why == nil && !s.sessions.reserve(s.settings.MaxSessions) {
		reason, why = wire.RefusalReason_REFUSAL_REASON_FULL, errFull
	}

	result := &wire.LoginResult{Refusal: reason}
	granted := why == nil
	if granted {
		defer s.sessions.release()
		result = s.terms(a.path)
	} else {
		s.noteRefusal(tok.Claims.Name, a.path, reason, why)
	}
	answer, channel, err := responder.Finish(wire.AppendPadded(nil, result, 0))
	if err != nil {
		return nil, dropForged
	}
	if !granted {
		return answer, served
	}
	return s.sessions.offer(&live{
		row:     &session.Session{Name: tok.Name(intent.Instance), ID: a.id, Since: now},
		channel: channel,
		answer:  answer,
		issued:  tok.Claims.Issued,
		expires: tok.Claims.Expires,
	}, now.Add(confirmWithin)), dropReplayed
}

var (
	errWrongSecret = errors.New("the token's secret does not go with its claims")
	errFull        = errors.New("the login server is full; add one, or raise login.max-sessions")
)

// standing says why a token whose secret has been proved is void, if it is.
func (s *Server) standing(now time.Time, tok *token.Token) (wire.RefusalReason, error) {
	if err := tok.CheckExpiry(now); err != nil {
		return wire.RefusalReason_REFUSAL_REASON_EXPIRED, err
	}
	if err := s.sessions.revoked.Check(tok.Claims.Name, tok.Claims.Issued); err != nil {
		return wire.RefusalReason_REFUSAL_REASON_REVOKED, err
	}
	return wire.RefusalReason_REFUSAL_REASON_UNSPECIFIED, nil
}

// terms returns what a terminal is told when its login is granted.
func (s *Server) terms(path socket.Path) *wire.LoginResult {
	result := &wire.LoginResult{
		Public:             wire.AppendAddress(nil, path.Remote),
		HeartbeatMillis:    uint32(s.settings.Heartbeat.Milliseconds()),
		MaxHeartbeatMillis: uint32(s.settings.slowest().Milliseconds()),
		SecondPort:         uint32(s.ports.second),
	}
	if other, ok := s.other(path); ok {
		result.Other, result.OtherSecondPort = wire.AppendAddress(nil, other.first), uint32(other.secondPort)
		result.OtherLagMillis = uint32(other.lag.Milliseconds())
	}
	// The balancer's order is a second old. Turning it keeps a burst off one gateway.
	gateways := s.cluster.Load().GetGateways()
	turn := int(s.turn.Add(1) % uint64(max(len(gateways), 1)))
	room := wire.MinRequestSize - noise.AnswerOverhead - proto.Size(result)
	result.Gateways = serverpb.FitStrings(slices.Concat(gateways[turn:], gateways[:turn]), room)
	return result
}

// refuse turns down a login that proves nothing, so the name that it claims may be anybody's.
func (s *Server) refuse(a applicant, reason wire.RefusalReason, why error) []byte {
	var claims wire.Claims
	_ = proto.Unmarshal(a.request.Claims, &claims) // noteRefusal checks the name
	s.noteRefusal(claims.Name, a.path, reason, why)
	return serverpb.NewRefusal(a.id, reason)
}

func (s *Server) noteRefusal(name string, path socket.Path, reason wire.RefusalReason, why error) {
	s.metrics.refusals[reason].Inc()
	s.refusalLog.Do(func() {
		s.log.Warn("login refused", "name", fmt.Sprintf("%.128s", name), "from", path.Remote, "reason", why)
	})
	s.sessions.news.refused(name, fmt.Sprintf("login from %v: %v", path.Remote, why))
}
