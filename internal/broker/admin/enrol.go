package admin

import (
	"cmp"
	"crypto/sha256"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const minSecret = 16

// enrol is the first step of an enrolment, which package fleet describes. It answers with the terminal's own token.
func (s Service) enrol(c call) *wire.Failure {
	query, claim, failure := s.readEnrolment(c)
	if failure != nil {
		return failure
	}
	held, failure := s.openHeld(c, query.Claims)
	if failure != nil {
		return failure
	}
	enrolment := c.Client.Claims()
	key := s.Broker.Auth().Key
	if _, err := key.Enrol(enrolment, query.Name, time.Now(), time.Now()); err != nil { // A name that can have no token must not be claimed.
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	claim.Issued = s.issueTime(query.Name).UnixMilli()

	return c.await(func() (proto.Message, *wire.Failure) {
		claim, failure := s.claimName(enrolment, query.Name, claim)
		if failure != nil {
			return nil, failure
		}
		own, err := key.Enrol(enrolment, query.Name, time.UnixMilli(claim.Issued), time.Now())
		if err != nil {
			return nil, wire.Fail(wire.Code_CODE_INVALID, "%v", err)
		}
		c.Audit("enrolled", query.Name, "from "+c.Client.Address())
		return seal(held, own.Text())
	})
}

// claimName stores a claim within the limits, and revokes the token of any that it supersedes.
func (s Service) claimName(enrolment *wire.Claims, terminal string, claim *registrypb.NameClaim) (*registrypb.NameClaim, *wire.Failure) {
	directory := s.Broker.Directory()
	failure := s.checkRoomFor(terminal)
	if failure == nil && enrolment.Enrolment.Limit > 0 {
		failure = directory.CheckClaim(terminal, claim) // A name that is refused must not count against the limit.
		if failure == nil {
			failure = directory.Use(enrolment, terminal)
		}
	}
	if failure != nil {
		return nil, failure
	}
	claim, failure = directory.Claim(terminal, claim)
	if failure == nil && claim.Superseded != 0 {
		failure = s.revokeUntil(terminal, claim.Superseded)
	}
	return claim, failure
}

// enrolled is the second step of an enrolment.
func (s Service) enrolled(c call) *wire.Failure {
	query, claim, failure := s.readEnrolment(c)
	if failure != nil {
		return failure
	}
	return c.await(func() (proto.Message, *wire.Failure) {
		return new(wire.EnrolmentQuery), s.Broker.Directory().Confirm(query.Name, claim)
	})
}

// readEnrolment decodes and checks the request of either step.
func (s Service) readEnrolment(c call) (*wire.EnrolmentQuery, *registrypb.NameClaim, *wire.Failure) {
	query := new(wire.EnrolmentQuery)
	if failure := cmp.Or(c.Client.CheckToken(time.Now()), c.decode(query)); failure != nil {
		return nil, nil, failure
	}
	claims := c.Client.Claims()
	var failure *wire.Failure
	switch err := s.checkTokenName(query.Name); {
	case claims.Enrolment == nil:
		failure = wire.Fail(wire.Code_CODE_FORBIDDEN, "only an enrolment token enrols; issue one with --enrol PATTERN")
	case !name.Granted(claims.Enrolment.Names, query.Name) || query.Name == claims.Name:
		failure = wire.Fail(wire.Code_CODE_FORBIDDEN, "%q may enrol only other names that match %s, and not %.140q; choose such a name",
			claims.Name, strings.Join(claims.Enrolment.Names, " or "), query.Name)
	case err != nil:
		failure = wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	case len(query.Secret) < minSecret:
		failure = wire.Fail(wire.Code_CODE_INVALID, "the secret has %d bytes; give at least %d that only this terminal knows", len(query.Secret), minSecret)
	}
	hash := sha256.Sum256(query.Secret)
	return query, &registrypb.NameClaim{SecretHash: hash[:], Lasting: query.Lasting}, failure
}
