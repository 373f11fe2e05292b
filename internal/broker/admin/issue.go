package admin

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

// issue makes a token for an admin who does not have the cluster key.
func (s Service) issue(c call) *wire.Failure {
	held, issued, failure := s.readIssue(c)
	if failure != nil {
		return failure
	}
	claims := issued.Claims
	return c.await(func() (proto.Message, *wire.Failure) {
		if token.IsTerminal(claims) && !claims.Shared && !claims.Admin {
			failure := s.checkRoomFor(claims.Name)
			if failure == nil {
				failure = s.Broker.Directory().Take(claims.Name, nil)
			}
			if failure != nil {
				return nil, failure
			}
		}
		c.Audit("issued", claims.Name, "a token; "+describeClaims(claims))
		return seal(held, issued.Text())
	})
}

// readIssue decodes and checks a wire.IssueQuery. It returns the caller's own token, and one with the wanted claims.
func (s Service) readIssue(c call) (held, issued *token.Token, _ *wire.Failure) {
	query := new(wire.IssueQuery)
	if failure := cmp.Or(c.needAdmin(), c.Client.CheckToken(time.Now()), c.decode(query)); failure != nil {
		return nil, nil, failure
	}
	held, failure := s.openHeld(c, query.Claims)
	if failure != nil {
		return nil, nil, failure
	}
	wanted := new(wire.Claims)
	if err := wire.Decode(query.Wanted, wanted); err != nil {
		return nil, nil, wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	if wanted.Server || wanted.Temporary || wanted.OnBehalfOf != "" {
		return nil, nil, wire.Fail(wire.Code_CODE_FORBIDDEN, "only the cluster key makes the tokens of servers and tools; leave those claims out")
	}
	key := s.Broker.Auth().Key
	err := s.checkTokenName(wanted.Name)
	if err == nil {
		issued, err = key.Issue(wanted, s.issueTime(wanted.Name))
	}
	if err == nil {
		_, err = key.Open(issued.Public) // It refuses the claims that this release does not know.
	}
	if err != nil {
		return nil, nil, wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	return held, issued, nil
}

// checkTokenName says why a name cannot have a token or another credential, if so.
func (s Service) checkTokenName(holder string) error {
	if s.Broker.Auth().IsDevice(holder) {
		return fmt.Errorf("%.140q belongs to a device protocol, whose devices have no token; register it with `mooring fleet set`", holder)
	}
	return checkTerminalName(holder)
}

// issueTime returns the time of issue for a new credential. That is now, unless the name's revocation is dated now or later.
func (s Service) issueTime(holder string) time.Time {
	return time.UnixMilli(max(time.Now().UnixMilli(), s.Broker.Auth().Revoked.Until(holder)+1))
}

// openHeld returns the token that the caller has by now, given its public part. A renewal may have replaced the one that it connected with.
func (s Service) openHeld(c call, public []byte) (*token.Token, *wire.Failure) {
	claims := c.Client.Claims()
	held, err := s.Broker.Auth().Key.Open(public)
	if err != nil || held.Claims.Name != claims.Name || held.Claims.Issued != claims.Issued {
		return nil, wire.Fail(wire.Code_CODE_INVALID, "the answer is encrypted for the connection's own token; send that token's claims")
	}
	return held, nil
}

// seal returns the reply that carries a new credential. It is encrypted, since the connection may not be.
func seal(held *token.Token, credential string) (proto.Message, *wire.Failure) {
	sealed, err := held.SealText(credential)
	if err != nil {
		return nil, wire.Fail(wire.Code_CODE_HANDLER, "%v", err)
	}
	return &wire.Issued{Sealed: sealed}, nil
}

// describeClaims says for the audit trail what a credential allows.
func describeClaims(claims *wire.Claims) string {
	var parts []string
	if role := token.RoleName(claims); role != "" {
		parts = append(parts, "role "+role)
	}
	if claims.Bridge {
		parts = append(parts, "bridge")
	}
	add := func(what string, patterns []string) {
		if len(patterns) > 0 {
			parts = append(parts, what+" "+strings.Join(patterns, ", "))
		}
	}
	add("scope", claims.Scope)
	add("enrol", claims.Enrolment.GetNames())
	add("send", claims.Send)
	add("receive", claims.Receive)
	if claims.Expires != 0 {
		parts = append(parts, "until "+time.UnixMilli(claims.Expires).UTC().Format(time.RFC3339))
	}
	return cmp.Or(strings.Join(parts, "; "), "all ordinary destinations")
}
